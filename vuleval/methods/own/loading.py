"""Imports a user's Python function, class or object as it now is on disk."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from vuleval.core.display import visible
from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.hashing import digest, file_digest
from vuleval.methods.own.files import imported_names, local_modules
from vuleval.methods.own.watching import INSTALLED, OURS, Trace, is_users

# A user's call of sys.exit() must not end a run as if it had gone well.
USER_ERRORS = (Exception, SystemExit)
# The digest of the sources that each module was last imported from.
_imported_from: dict[str, str] = {}


@dataclass
class _Import:
    """One module in one folder, as this process has imported it."""

    source: str
    own_files: Collection[str]
    trace: Trace = field(default_factory=Trace)
    # The digests of the modules that importing it loaded from elsewhere.
    elsewhere: list[str] = field(default_factory=list)


_imports: dict[tuple[str, Path | None], _Import] = {}


class Loaded(NamedTuple):
    target: Any
    # What identifies its code in a key.
    marks: dict[str, Any]
    trace: Trace
    # The files that `marks` covers without the trace.
    sources: list[Path]


def describe(error: BaseException) -> str:
    """The error, with the deepest line of the user's own code."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(OURS)]
    frames = [frame for frame in frames if not frame.filename.startswith(("<frozen", *INSTALLED))] or frames
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    if isinstance(error, SyntaxError | ModuleNotFoundError) and frames and frames[-1].filename.startswith("<frozen"):
        place = ""
    return visible(f"{type(error).__name__}{place}: {str(error)[:200]}")


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """For a step that no single sample can be blamed for. Prints go to stderr, as stdout is for results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except VulevalError:
        raise
    except USER_ERRORS as error:
        raise SetupError(f"{what} failed: {describe(error)}") from error


def _forget_stale(sources: Mapping[str, Path], now: str) -> None:
    """A key names the files on disk, so neither an earlier import nor its bytecode may stand in for them."""
    for name, source in sources.items():
        library = str(source).startswith(INSTALLED) or name.partition(".")[0] in sys.stdlib_module_names
        if not library and _imported_from.get(name) != now:
            sys.modules.pop(name, None)
            # Python trusts bytecode after an edit that keeps the size and falls in the same second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(source))).unlink()
            _imported_from[name] = now


def _held_modules() -> dict[str, str]:
    """The file of each module in memory that is no installed library."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    held = {name: file for name, file in files.items() if isinstance(file, str) and is_users(file)}
    # A package with compiled parts cannot be imported twice.
    fixed = {"__main__", *(name.partition(".")[0] for name, file in held.items() if not file.endswith(".py"))}
    return {name: file for name, file in held.items() if name.partition(".")[0] not in fixed}


def _reached(sources: Mapping[str, Path], held: Mapping[str, str]) -> set[str]:
    """The files of the modules in memory that these sources import, directly or not."""
    found: set[str] = set()
    pending = list(sources.items())
    while pending:
        name, source = pending.pop()
        package = name if source.name == "__init__.py" else name.rpartition(".")[0]
        for imported in imported_names(source, package) if source.is_file() else ():
            while imported:
                if imported in held and held[imported] not in found:
                    found.add(held[imported])
                    pending.append((imported, Path(held[imported])))
                imported = imported.rpartition(".")[0]
    return found


def _import(module: str, folder: Path | None, sources: Mapping[str, Path], now: str) -> tuple[Any, _Import]:
    """A module that is in memory opens no file. So one that is stale, or that others loaded, is imported anew."""
    own, held = _imports.get((module, folder)), _held_modules()
    others = [each for each in _imports.values() if each is not own]
    unseen = {name for each in others for name in each.trace.files if name not in each.own_files}
    if own is None or own.source != now or own.trace.is_stale:
        own = _Import(now, set(map(str, sources.values())))
        unseen.update(own.own_files, _reached(sources, held), *(each.trace.files for each in _imports.values()))
    else:
        unseen -= own.trace.files.keys()
    for name in (name for name, file in held.items() if file in unseen):
        del sys.modules[name]
    with own.trace.watching():
        found = importlib.import_module(module)
    if own is not _imports.get((module, folder)):
        covered = {source.resolve() for source in sources.values()}
        loaded = ((name, mark) for name, mark in own.trace.files.items() if name.endswith(".py"))
        own.elsewhere = sorted(mark for name, mark in loaded if mark and Path(name).resolve() not in covered)
        _imports[module, folder] = own
    return found, own


def load(reference: str, folder: Path | None) -> Loaded:
    """What `module:name` names. The module is looked for in `folder` first."""
    module, _, name = reference.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise UsageError(f"py:{reference}: write it as py:MODULE:NAME, such as py:mine:detect for a file mine.py.")
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        raise UsageError(f"py:{reference}: Python has a module '{top}' of its own. Rename your file.")
    if folder:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    with users_code(f"importing {module}"):
        roots = [folder] if folder else []
        sources = local_modules([module], roots)
        if module not in sources and (spec := importlib.util.find_spec(top)):
            places = spec.submodule_search_locations or filter(None, [spec.origin])
            sources = local_modules([module], [*roots, *(Path(place).parent for place in places)])
        now = digest({key: file_digest(source) for key, source in sources.items()})
        _forget_stale(sources, digest([now, str(folder)]))
        found, own = _import(module, folder, sources, now)
    file = getattr(found, "__file__", None)
    try:
        target = reduce(getattr, name.split("."), found)
    except AttributeError:
        raise UsageError(f"{file or module} has no '{name}'. Name a function or a class in it.") from None
    # A compiled module has no source to follow.
    marks: dict[str, Any] = {
        "source": digest([now, file_digest(Path(file))]) if file and module not in sources else now
    }
    marks |= {"elsewhere": digest(own.elsewhere)} if own.elsewhere else {}
    return Loaded(target, marks, own.trace, list(sources.values()))
