"""How repositories are spelled: URLs, scp-style addresses, local paths and links to commits."""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote, urlsplit

SYNTHETIC = "synthetic:"

_HOST = r"[A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:.]+\]"
_URL = re.compile(
    rf"(?i)(?:git\+)?(?P<scheme>https?|ssh|git)://(?:(?P<user>[^/]*)@)?(?P<host>{_HOST})(?::(?P<port>\d*))?"
    r"(?P<path>/[^?#]*)?(?:[?#].*)?"
)
# Without a user name the host needs a dot, so that `C:\code` and `ext::...` are not taken for one.
_SCP = re.compile(rf"(?:(?P<user>\w[\w.-]*)@(?P<host>{_HOST})|(?P<lone>\w[\w-]*(?:\.[\w-]+)+)):(?P<path>[^:\s]+)")
_PORTS = {"http": "80", "https": "443", "ssh": "22", "git": "9418"}
# These serve the same repository under every scheme.
_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")

_HASH = r"(?P<revision>[0-9a-f]{4,64})"
_COMMIT_PATHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<repo>.+?)/(?:-/)?(?:pulls?|pull-requests)/\d+/(?:commits?|files|changes)/{_HASH}(?:\.patch|\.diff)?/?",
        rf"(?P<repo>.+?)/(?:-/)?commit(?:s|diff)?/{_HASH}(?:\.patch|\.diff|/.*)?",
        rf"(?P<repo>.+?)/\+/{_HASH}(?:\^!?)?(?:/.*)?",
        r"(?P<repo>/[^/]+/.+?)/(?:-/)?commit/(?P<revision>[\w.-]+?)(?:\.patch|\.diff)?/?",
    )
]
_QUERY_PATH = re.compile(r"(?P<repo>.+?)/(?:(?:commit|patch|diff|rawdiff)(?:/.*)?|(?:-/)?merge_requests/\d+/diffs)")
# Hosts that serve clones under another path than their pages.
_MOVED = (
    (r"git\.kernel\.org", r"^/(?:cgit/|pub/scm/)?", "/pub/scm/"),
    (r"git\.savannah\.(?:non)?gnu\.org", r"^/(?:c?git/)?", "/git/"),
)
# The short form that the kernel's own advisories use.
_KERNEL_LINK = re.compile(rf"(?i)/(?:(?P<stable>stable)/c|linus|torvalds/c)/{_HASH}/?")
_GITWEB_ACTIONS = ("commit", "commitdiff", "commitdiff_plain", "patch")


def without_credentials(text: str) -> str:
    """Any text, with the user and password of each URL in it removed."""
    return re.sub(r"(?<=://)(?:[^/\s]*|[^/\s:@]*:(?!\d*/)[^\s@]*)@", "", text)


def is_remote(repo: str) -> bool:
    """Whether a normalised repository is a URL, and so neither a local path nor synthetic."""
    return _URL.fullmatch(repo) is not None


def _url(scheme: str, user: str, host: str, port: str, path: str) -> str:
    scheme, host = scheme.lower(), host.lower()
    path = re.sub(r"/+", "/", unicodedata.normalize("NFC", f"/{path}")).rstrip("/").removesuffix(".git").rstrip("/")
    if (forge := host.removeprefix("www.")) in _FORGES:
        # What follows the repository's name is one of its pages.
        path = path.partition("/-/")[0] if forge == "gitlab.com" else "/".join(path.split("/")[:3])
        return f"https://{forge}{path.removesuffix('.git')}"
    # Over ssh the user name is part of the address and no secret. Over HTTP it may be a token.
    user = user.partition(":")[0] if scheme == "ssh" else ""
    login = f"{user}@" if re.fullmatch(r"\w[\w.-]*", user) else ""
    return f"{scheme}://{login}{host}{f':{port}' if port and port != _PORTS[scheme] else ''}{path}"


def normalise_repo(text: str, base: Path) -> str:
    """One spelling per repository. Whatever is no URL is a path under `base`, and so never an option to git."""
    text = text.strip().replace("\0", "\ufffd")
    if text.startswith(SYNTHETIC):
        return text
    if text.lower().removeprefix("www.").startswith(tuple(f"{forge}/" for forge in _FORGES)):
        text = text if os.path.exists(base / text) else f"https://{text}"  # noqa: PTH110
    if re.match(rf"[^/\s@:]+:[^/\s@:]+@(?:{_HOST})/", text):
        text = f"https://{text}"
    if not re.match(r"(?i)(?:git\+)?ssh://", text) or not _URL.fullmatch(text):
        text = without_credentials(text)
    if url := _URL.fullmatch(text):
        return _url(url["scheme"], url["user"] or "", url["host"], url["port"] or "", url["path"] or "")
    if scp := _SCP.fullmatch(text):
        # In this form a path starts at the user's home, except on a hosting service.
        home = "" if scp["user"] == "git" or scp["path"].startswith(("/", "~")) else "~/"
        return _url("ssh", scp["user"] or "", scp["host"] or scp["lone"], "", home + scp["path"])
    if text.lower().startswith("file://"):
        text = unquote(text[len("file://") :].removeprefix("localhost"))
    path = Path.home() / text[2:] if text.startswith("~/") else base / text
    if "\\" in text and not os.path.exists(path):  # noqa: PTH110
        path = base / text.replace("\\", "/")
    path = Path(os.path.realpath(path))
    return str(path.parent if path.name == ".git" else path)


def split_commit_url(text: str) -> tuple[str, str] | None:
    """(repository, revision) for a link to one commit on GitHub, GitLab, cgit, gitweb or Gitiles."""
    try:
        link = urlsplit(without_credentials(text.strip()))
    except ValueError:
        return None
    if link.scheme not in ("http", "https") or not link.netloc:
        return None
    if link.netloc == "git.kernel.org" and (short := _KERNEL_LINK.fullmatch(link.path)):
        tree = "stable" if short["stable"] else "torvalds"
        return f"https://git.kernel.org/pub/scm/linux/kernel/git/{tree}/linux", short["revision"].lower()
    query = dict(item.partition("=")[::2] for item in re.split("[;&]", unquote(link.query)))
    found = _commit_in(unquote(link.path), query)
    if found is None:
        return None
    repo, revision = found
    for host, shown, served in _MOVED:
        repo = re.sub(shown, served, repo) if re.fullmatch(host, link.netloc) else repo
    revision = revision.lower() if re.fullmatch(r"[0-9a-fA-F]+", revision) else revision
    address = f"{link.scheme}://{link.netloc}{repo}"
    return (normalise_repo(address, Path()), revision) if is_remote(address) else None


def _commit_in(path: str, query: dict[str, str]) -> tuple[str, str] | None:
    if query.get("h") and query.get("a", "commit") in _GITWEB_ACTIONS and (query.get("p") or "a" in query):
        # gitweb's script lies beside the repositories that it shows.
        folder = re.sub(r"(?:/cgi-bin)?(?:/gitweb)?(?:/\w+\.cgi)?/?$", "", path, count=1)
        return f"{folder}/{query.get('p', '')}", query["h"]
    if (revision := query.get("id") or query.get("commit_id")) and (found := _QUERY_PATH.fullmatch(path)):
        return found["repo"], revision
    for pattern in _COMMIT_PATHS:
        if found := pattern.fullmatch(path):
            return found["repo"], found["revision"]
    return None
