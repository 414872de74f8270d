"""Names that usually mean the system's libraries, even where a project has something of the same name."""

from vuleval.languages.c.words import words

HEADERS = frozenset(
    f"{name}.h"
    for name in words("""
    assert byteswap complex ctype dirent dlfcn elf endian err errno error fcntl features fenv float fnmatch getopt glob
    grp iconv in inet inttypes io ioctl limits locale malloc math memory mman netdb param poll process pthread pwd
    queue regex resource sched search select semaphore setjmp signal socket stat stdarg stdatomic stdbool stddef stdint
    stdio stdlib string strings syslog termios threads time types uio un unistd utime wait wchar wctype windows
    """)
)

# ISO C, and the common part of POSIX, BSD and GNU.
FUNCTIONS = words("""
    abort abs accept access acos alarm aligned_alloc alloca asctime asin asprintf assert atan atan2 atexit atof atoi
    atol atoll basename bcmp bcopy bind bsearch bzero calloc cbrt ceil chdir chmod chown clearerr clock clock_gettime
    close closedir closelog connect cos cosh creat ctime daemon difftime dirname div dlclose dlerror dlopen dlsym dup
    dup2 erf err error errx execl execv execve execvp exit _exit exp explicit_bzero fabs fchmod fchown fclose fcntl
    fdopen feof ferror fflush ffs fgetc fgetpos fgets fileno flock floor fmax fmin fmod fnmatch fopen fork fprintf
    fputc fputs fread free freeaddrinfo freopen frexp fscanf fseek fseeko fsetpos fstat fsync ftell ftello ftruncate
    fwrite gai_strerror getaddrinfo getc getchar getcwd getdelim getegid getenv geteuid getgid getgrgid getgrnam
    gethostbyaddr gethostbyname gethostname getline getnameinfo getopt getopt_long getpagesize getpass getpeername
    getpid getpwnam getpwuid getrandom gets getservbyname getservbyport getservent getsockname getsockopt gettimeofday
    getuid glob gmtime gmtime_r htonl htons hypot iconv iconv_close iconv_open index inet_addr inet_aton inet_ntoa
    inet_ntop inet_pton ioctl isalnum isalpha isascii isatty isblank iscntrl isdigit isgraph isinf islower isnan
    isprint ispunct isspace isupper isxdigit kill labs ldexp lfind link listen localtime localtime_r log log10 log2
    longjmp lrint lround lseek lstat malloc mblen mbrtowc mbstowcs mbtowc memchr memcmp memcpy memmem memmove memrchr
    memset mkdir mkdtemp mkstemp mktemp mktime mmap modf munmap nanosleep ntohl ntohs open opendir openlog pause pclose
    perror pipe poll popen posix_memalign pow pread printf pthread_cond_broadcast pthread_cond_destroy
    pthread_cond_init pthread_cond_signal pthread_cond_wait pthread_create pthread_join pthread_mutex_destroy
    pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock pthread_once pthread_self putc putchar putenv puts
    pwrite qsort raise rand random read readdir readlink readv realloc reallocarray realpath recv recvfrom recvmsg
    regcomp regerror regexec regfree remove rename rewind rindex rint rmdir round scandir scanf select send sendmsg
    sendto setbuf setenv setgid setjmp setlocale setsockopt setuid setvbuf shutdown sigaction signal sin sinh sleep
    snprintf socket socketpair sprintf sqrt srand srandom sscanf stat stpcpy strcasecmp strcasestr strcat strchr strcmp
    strcoll strcpy strcspn strdup strerror strerror_r strftime strlcat strlcpy strlen strncasecmp strncat strncmp
    strncpy strndup strnlen strpbrk strptime strrchr strsep strspn strstr strtod strtof strtok strtok_r strtol strtoll
    strtoul strtoull symlink sync sysconf syslog system tan tanh tempnam time timegm times tmpfile tmpnam tolower
    toupper trunc truncate tzset umask uname ungetc unlink unsetenv usleep utime utimes vasprintf vfprintf vprintf
    vsnprintf vsprintf vsyslog wait waitpid warn warnx wcrtomb wcscmp wcscpy wcslen wcstombs wctomb wcwidth write
    writev
""")
REPORTING = words("err error errx warn warnx")

# Methods of the C++ library's strings, containers, streams, pointers and locks.
METHODS = words("""
    append assign at back bad begin c_str capacity cbegin cend clear close compare contains copy count data detach
    emplace emplace_back empty end eof erase exchange fail fill find find_first_not_of find_first_of find_last_not_of
    find_last_of first flags flush front gcount get getline good has_value ignore insert is_open join length load lock
    lower_bound max_size merge name notify_all notify_one open peek pop pop_back pop_front precision push push_back
    push_front put rbegin rdbuf read release remove rend replace reserve reset resize reverse rfind seekg seekp set
    setf size sort splice store str string substr swap tellg tellp test top try_lock unique unlock upper_bound value
    wait what width write
""")

# Functions of `std` that take any number as it is.
FOR_NUMBERS = words("clamp gcd lcm max min to_string to_wstring")
COMMON = FUNCTIONS | METHODS | FOR_NUMBERS
