"""What a path in a project says about its file."""

import re

_C = {"c", "h"}
# With modules, CUDA and Arduino. `.inc` is left out, as assembly, PHP and makefiles have it too.
_CPP_SOURCES = {"cc", "cpp", "cxx", "c++", "cp", "ixx", "cppm", "ccm", "cxxm", "c++m", "mpp", "cu", "ino"}
_CPP = _CPP_SOURCES | {"hh", "hpp", "hxx", "h++", "inl", "ipp", "tcc", "tpp", "txx", "cuh"}

_AUXILIARY_WORD = (
    r"(?:unit_?|self_?|lib|g)?tests?|tst|test_?(?:suites?|code)|fuzz(?:ers?|ing)?|(?:oss|lib)_?fuzz(?:er)?"
)
# A file named `testing` may be the product's own support for its users' tests, as in Vim.
_AUXILIARY_FOLDER = re.compile(
    rf"(?:^|_)(?:{_AUXILIARY_WORD}|testing|examples?)(?:_|$)"
    r"|^(?:samples?|demos?|regress(?:ion)?|testdir|googletest|torture)$"
)
_AUXILIARY_FILE = re.compile(rf"(?:^|_)(?:{_AUXILIARY_WORD})\d*(?:_|$)|^examples?\d*(?:_|$)")


def language_of(path: str) -> str | None:
    """`c`, `c++`, or None for any other file. A `.h` file counts as C until its text shows otherwise."""
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    if not dot:
        return None
    if suffix in ("C", "H") or suffix.lower() in _CPP:
        return "c++"
    return "c" if suffix in _C else None


def may_be_table(path: str) -> bool:
    """Whether a macro may turn its rows into functions. Scripts, manuals and lists of exports have this suffix too."""
    return path.endswith(".def")


def language_to_link(path: str) -> str | None:
    """Calls are also sought in tables."""
    return language_of(path) or ("c" if may_be_table(path) else None)


def is_header(path: str) -> bool:
    """Whether the file is made to be included, and not to be compiled."""
    return (suffix := path.rpartition(".")[2].lower()) != "c" and suffix not in _CPP_SOURCES


def is_auxiliary(path: str) -> bool:
    """Whether the file belongs to a test, a fuzzer or an example. Whole words decide: `attest.c` is none."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", path.rpartition(".")[0] or path).lower()
    *folders, stem = words.split("/")
    return any(map(_AUXILIARY_FOLDER.search, folders)) or bool(_AUXILIARY_FILE.search(stem))
