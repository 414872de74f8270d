"""Runs a program under bubblewrap, where it sees what it needs and nothing that holds the answers."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from vuleval.core.errors import SetupError, UsageError
from vuleval.core.interfaces import Isolation
from vuleval.core.resources import user_cache_dir
from vuleval.system.git.clones import clone_path
from vuleval.system.git.places import clones_root
from vuleval.system.isolation.installations import Needs
from vuleval.system.process import run_program

# Root would otherwise keep the right to lift the mounts that hide a folder.
_APART = ("--unshare-all", "--cap-drop", "ALL")
_FRESH = ("--proc", "/proc", "--dev", "/dev")


def problem() -> str | None:
    """Why no program can be isolated on this machine, with the remedy. None if one can."""
    program = shutil.which("bwrap")
    return _probe(program) if program else "bubblewrap is not on PATH. On Linux: apt-get install bubblewrap"


@cache
def _probe(program: str) -> str | None:
    try:
        done = run_program([program, *_APART, "--ro-bind", "/", "/", *_FRESH, "/bin/sh", "-c", ":"], timeout_s=30)
    except SetupError as error:
        return str(error).rstrip(".")
    said = done.stderr.decode(errors="replace").strip().splitlines()[-1:] or ["no message"]
    return f"bubblewrap cannot start ({said[0][:200]}). It needs user namespaces" if done.returncode else None


def _real(paths: Iterable[Path]) -> set[Path]:
    return {Path(os.path.realpath(path)) for path in paths if os.path.lexists(path)}


def _within(path: Path, folders: set[Path]) -> Path | None:
    return next((folder for folder in (path, *path.parents) if folder in folders), None)


def _mounts(needs: Needs, hidden: set[Path]) -> Iterator[str]:
    """Of two folders that hold a path, the inner one decides whether it is seen."""
    made: dict[Path, bool] = {}

    def is_seen(path: Path) -> bool:
        return next((made[folder] for folder in path.parents if folder in made), False)

    for path in sorted(needs.paths | hidden):
        if (shown := path not in hidden) != is_seen(path):
            made[path] = shown
            if shown:
                yield from ("--ro-bind", str(path), str(path))
            else:
                yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    for link, target in sorted(needs.links.items()):
        if not is_seen(link):
            yield from ("--symlink", target, str(link))


class Sandbox:
    """`declared` are the program's own files and folders."""

    def __init__(self, isolation: Isolation, declared: Sequence[Path], network: bool) -> None:
        workspace = Path(os.path.realpath(isolation.workspace))
        clones = _real(map(clone_path, isolation.repositories()))
        checkouts = {clone for clone in clones if os.path.lexists(clone / ".git")}
        stores = [workspace / "data", workspace / "results", clones_root(), user_cache_dir()]
        # A dataset's folder may be a link to another disk.
        linked = [path for store in stores for path in store.glob("*") if path.is_symlink()]
        secret = _real([*stores, *linked, *(clones - checkouts), *(clone / ".git" for clone in checkouts)])
        for path in declared:
            if store := _within(path.resolve(), secret):
                raise UsageError(
                    f"{path} lies in {store}, which an isolated program cannot see. Move it, or pass --isolate off."
                )
        # Of these, only what is needed is seen. The temporary folder holds the trees of other calls.
        veiled = checkouts | _real([Path(tempfile.gettempdir())])
        needs = Needs(secret | veiled | {workspace})
        for path in declared:
            needs.add_declared(path)
        needs.paths = {path for path in needs.paths if not _within(path, secret) and not _is_kernels(path)}
        needs.links = {
            link: to for link, to in needs.links.items() if not _within(link, secret) and not _is_kernels(link)
        }
        hidden = secret | veiled | ({workspace} - needs.paths)
        program, shared = shutil.which("bwrap") or "bwrap", ["--share-net"] * network
        self._start = [program, *_APART, *shared, "--dir", "/tmp", *_mounts(needs, hidden), *_FRESH]

    def around(self, command: Sequence[str], cwd: Path, readable: Path, writable: Path) -> list[str]:
        """The command that runs this one in isolation, with these two further folders."""
        binds = ["--ro-bind", readable, readable, "--bind", writable, writable, "--chdir", cwd]
        return [*self._start, *map(str, binds), "--", *command]


def _is_kernels(path: Path) -> bool:
    """The sandbox has its own of these."""
    return path.parts[1:2] in (("proc",), ("dev",)) and path.parts[2:3] != ("shm",)
