"""How repositories are spelled: URLs, scp-style addresses and local paths."""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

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
