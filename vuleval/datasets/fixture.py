"""The embedded fixture: synthetic projects, kept as data and turned into real git repositories on demand."""

import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError, unknown_name
from vuleval.core.hashing import digest, file_digest
from vuleval.core.resources import configs_dir, user_cache_dir
from vuleval.datasets.claims import Claim
from vuleval.system.git.remotes import SYNTHETIC
from vuleval.system.process import plain_environment, run_program

# Raise it when the same data would give other commits.
_VERSION = 1
_NOTICE = "/* Synthetic code, written as test data for vuleval. Its faults are deliberate: do not use it. */\n"
_IDENTITY = "Synthetic fixture <fixture@vuleval.invalid>"
_MARKS = "marks"


def _sources() -> dict[str, Path]:
    return {SYNTHETIC + path.stem: path for path in sorted((configs_dir() / "fixture").glob("*.toml"))}


@cache
def _commits(source: Path) -> list[dict[str, Any]]:
    return tomllib.loads(source.read_text(encoding="utf-8"))["commit"]


def _changed(files: Mapping[str, str], commit: Mapping[str, Any]) -> dict[str, str]:
    """The new text of each file that a commit adds to or edits."""
    changed = {
        path: f"{files[path]}\n{text}" if path in files else _NOTICE + text
        for path, text in commit.get("add", {}).items()
    }
    for path, old, new in commit.get("edit", ()):
        text = changed.get(path) or files[path]
        if text.count(old) != 1:
            raise ValueError(f"fixture commit {commit['message']!r}: {old!r} is in {path} {text.count(old)} times")
        changed[path] = text.replace(old, new)
    return changed


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def _record(branch: str, mark: int, date: datetime, message: str, links: str, changed: Mapping[str, str]) -> str:
    head = f"commit refs/heads/{branch}\nmark :{mark}\ncommitter {_IDENTITY} {int(date.timestamp())} +0000\n"
    files = "".join(f"M 100644 inline {path}\n{_data(text)}" for path, text in changed.items())
    return head + _data(message + "\n") + links + files


def _stream(commits: list[dict[str, Any]]) -> Iterator[str]:
    """The history for git fast-import. Commit number n has the mark n."""
    files: dict[str, str] = {}
    for mark, commit in enumerate(commits, 1):
        changed = _changed(files, commit)
        files |= changed
        message = commit["message"] + (f"\n\nFixes {commit['cve']}." if "cve" in commit else "")
        links = ""
        if branch := commit.get("branch"):
            side = len(commits) + mark
            yield _record(branch, side, commit["date"], commit["message"], f"from :{mark - 1}\n", changed)
            message, links = f"Merge branch '{branch}'\n\n{message}", f"merge :{side}\n"
        yield _record("main", mark, commit["date"], message, links, changed)


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> None:
    # No setting of the user's may reach the hashes.
    environment = plain_environment() | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    environment |= {"HOME": str(folder), "GIT_DIR": str(folder)}
    done = run_program(["git", *arguments], timeout_s=60, cwd=folder, environment=environment, stdin=stdin)
    if done.returncode:
        words = " ".join(done.stderr.decode(errors="replace").split())
        raise VulevalError(f"git could not build the fixture in {folder.parent}: {words}")


def _build(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _git(folder, "init", "--quiet", "--bare", "--template=", "--object-format=sha1", "--initial-branch=main")
        stream = "".join(_stream(_commits(source))).encode()
        _git(folder, "fast-import", "--quiet", f"--export-marks={folder / _MARKS}", stdin=stream)
        try:
            folder.rename(path)
        except OSError:
            # Another process may have finished the same build first.
            if not (path / _MARKS).exists():
                raise


def fixture_repository(repo: str) -> Path:
    """The bare repository of `synthetic:NAME`, built in the user's cache if it is not there yet."""
    sources = _sources()
    if repo not in sources:
        raise unknown_name("synthetic project", repo, sources)
    source = sources[repo]
    key = digest([_VERSION, _NOTICE, _IDENTITY, file_digest(source)])[:16]
    path = user_cache_dir() / "fixture" / f"{source.stem}-{key}.git"
    if not (path / _MARKS).exists():
        try:
            _build(source, path)
        except OSError as error:
            raise VulevalError(
                f"cannot build the fixture at {path}: {error.strerror}. Delete it, or set XDG_CACHE_HOME elsewhere."
            ) from None
    return path


def fixture_claims() -> list[Claim]:
    """Every fix of every synthetic project, oldest first within each."""
    claims = []
    for repo, source in _sources().items():
        hashes = dict(line.split() for line in (fixture_repository(repo) / _MARKS).read_text().splitlines())
        for mark, commit in enumerate(_commits(source), 1):
            if "cve" in commit:
                cwes = (commit["cwe"],) if "cwe" in commit else ()
                claims.append(Claim(repo, hashes[f":{mark}"], (commit["cve"],), cwes))
    return claims
