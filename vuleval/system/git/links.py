"""Reads a link to a commit's page, and gives the address at which git clones its repository."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vuleval.system.git.remotes import is_remote, normalise_repo, without_credentials

_HASH = r"(?P<revision>[0-9a-f]{4,64})"
_LONG_HASH = r"(?P<revision>[0-9a-f]{7,64})"
_COMMIT_PATHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<repo>.+?)/(?:-/)?(?:pulls?|pull-requests)/\d+/(?:commits?|files|changes)/{_HASH}(?:\.patch|\.diff)?/?",
        rf"(?P<repo>.+?)/(?:-/)?(?:commit(?:s|diff|diff_plain)?|changeset)/{_HASH}(?:\.patch|\.diff|/.*)?",
        rf"(?P<repo>.+?\.git)/patch/{_HASH}/?",
        # Gitiles. A path after a plain hash is a file as it was then.
        rf"(?P<repo>.+?)/\+(?:diff|show)?/{_HASH}(?:\^!?(?:/.*)?|/)?",
        # SourceForge, and then Pagure.
        rf"(?P<repo>/[pu]/.+?)/ci/{_LONG_HASH}/?",
        rf"(?P<repo>.+?)/c/{_LONG_HASH}(?:\.patch|\.diff)?/?",
        r"(?P<repo>/[^/]+/.+?)/(?:-/)?commit/(?P<revision>[\w.-]+?)(?:\.patch|\.diff)?/?",
    )
]
# Gitea's views of a file or a history at a commit, and Gerrit's changes, whose numbers look like hashes.
_NO_COMMIT = re.compile(r"(?:/[^/]+){2}/(?:src|raw|blame|media|commits)/commit/[^/]+.*|(?:/\w+)?/c/.+/\+/\d+(?:/.*)?")
_QUERY_PATH = re.compile(r"(?P<repo>.+?)/(?:(?:commit|patch|diff|rawdiff)(?:/.*)?|(?:-/)?merge_requests/\d+/diffs)")
_GITWEB_ACTIONS = ("commit", "commitdiff", "commitdiff_plain", "patch")
# A viewer's script lies beside the repositories that it shows.
_VIEWER = re.compile(r"(?:/cgi-bin)?(?:/gitweb(?=/)|/\w+\.cgi(?=/))+|/plugins/gitiles(?=/)")
# The short forms that the kernel's own advisories and mails use.
_KERNEL_LINK = re.compile(rf"(?i)/(?:linus|(?P<tip>tip)|(?P<owner>[\w-]+)(?P<tree>/[\w.-]+)?/c)/{_HASH}/?")
_KERNEL = "git.kernel.org/pub/scm/linux/kernel/git"
# Where pages and clones have different addresses: the start of the one, and of the other. The first that fits holds.
_SERVED = (
    (r"git\.kernel\.org/(?:cgit/|pub/scm/)?", "git.kernel.org/pub/scm/"),
    (r"(?:\w+\.)?git\.(?:savannah|sv)\.((?:non)?gnu)\.org/(?:c?git/)?", r"git.savannah.\1.org/git/"),
    (r"git\.postgresql\.org/pg$", "git.postgresql.org/git/postgresql"),
    (r"(?:www\.)?(sourceware|gcc\.gnu|git\.(?:postgresql|musl-libc|videolan))\.org/(?:c?git/)?", r"\1.org/git/"),
    (r"xenbits\.(xen|xenproject)\.org/", r"xenbits.\1.org/git-http/"),
    (r"cgit\.freedesktop\.org/", "https://gitlab.freedesktop.org/"),
    (r"cgit\.(freebsd\.org|ghostscript\.com)/", r"git.\1/"),
    (r"(git\.(?:gnupg|infradead)\.org)/", r"git://\1/"),
    (r"code\.qt\.io/cgit/", "code.qt.io/"),
    (r"gitweb\.gentoo\.org/", "anongit.gentoo.org/git/"),
    (r"(w1\.fi)/cgit/|(repo\.or\.cz)/w/", r"\1\2/"),
    (r"(?:www\.)?(?:sourceforge|sf)\.net/(?=[pu]/)", "https://git.code.sf.net/"),
    (r"(pagure\.io|src\.fedoraproject\.org|git\.centos\.org)/fork/", r"\1/forks/"),
    (r"api\.github\.com/repos/", "github.com/"),
    # Bitbucket on a host of one's own.
    (r"(.+)/projects/([^/]+)/repos/(?=[^/]+$)", r"\1/scm/\2/"),
)


def _commit_in(path: str, query: dict[str, str]) -> tuple[str, str] | None:
    if query.get("h") and query.get("a", "commit") in _GITWEB_ACTIONS and (query.get("p") or "a" in query):
        return f"{path.rstrip('/')}/{query.get('p', '')}", query["h"]
    if (revision := query.get("id") or query.get("commit_id")) and (found := _QUERY_PATH.fullmatch(path)):
        return found["repo"], revision
    for pattern in () if _NO_COMMIT.fullmatch(path) else _COMMIT_PATHS:
        if found := pattern.fullmatch(path):
            return found["repo"], found["revision"]
    return None


def _clone_address(host: str, path: str) -> str:
    # On a forge, a project may well be called gitweb.
    address = host + (path if re.match(r"(?:www\.)?git(?:hub|lab)\.", host) else _VIEWER.sub("", path, count=1))
    for shown, served in _SERVED:
        if found := re.match(shown, address):
            return found.expand(served) + address[found.end() :]
    return address


def split_commit_url(text: str) -> tuple[str, str] | None:
    """(repository, revision), or None if the text is no link to one commit."""
    try:
        link = urlsplit(without_credentials(text.strip()))
    except ValueError:
        return None
    if link.scheme not in ("http", "https") or not (host := link.netloc.lower()):
        return None
    if host == "git.kernel.org" and (short := _KERNEL_LINK.fullmatch(link.path)):
        tree = "tip/tip" if short["tip"] else (short["owner"] or "torvalds") + (short["tree"] or "/linux")
        return f"https://{_KERNEL}/{tree}", short["revision"].lower()
    query = dict(item.partition("=")[::2] for item in re.split("[;&]", unquote(link.query)))
    if not (found := _commit_in(unquote(link.path), query)):
        return None
    address, revision = _clone_address(host, found[0]), found[1]
    address = address if re.match(r"\w+://", address) else f"{link.scheme}://{address}"
    revision = revision.lower() if re.fullmatch(r"[0-9a-fA-F]+", revision) else revision
    return (normalise_repo(address, Path()), revision) if is_remote(address) else None
