"""Imports a user's module as it now is on disk, and says where their code failed."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from vuleval.core.display import visible
from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.hashing import digest, file_digest
from vuleval.methods.own.files import local_modules

# A user's call of sys.exit() must not end a run as if it had gone well.
USER_ERRORS = (Exception, SystemExit)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_OURS = str(Path(__file__).parents[2])
# The digest of the sources that each module was last imported from.
_imported_from: dict[str, str] = {}


@dataclass(frozen=True)
class Loaded:
    target: Any
    digest: str


def describe(error: BaseException) -> str:
    """The error, with the deepest line of the user's own code."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS + "/")
    ]
    frames = [frame for frame in frames if not frame.filename.startswith(("<frozen", *_INSTALLED))] or frames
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


def _roots(top: str) -> list[Path]:
    spec = importlib.util.find_spec(top)
    places = (spec.submodule_search_locations or filter(None, [spec.origin])) if spec else ()
    return [Path(place).parent for place in places]


def _forget_stale(sources: Mapping[str, Path], now: str) -> None:
    """A key names the files on disk, so neither an earlier import nor its bytecode may stand in for them."""
    for name, source in sources.items():
        library = str(source).startswith(_INSTALLED) or name.partition(".")[0] in sys.stdlib_module_names
        if not library and _imported_from.get(name) != now:
            sys.modules.pop(name, None)
            # Python trusts bytecode after an edit that keeps the size and falls in the same second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(source))).unlink()
            _imported_from[name] = now


def load(reference: str, folder: Path | None) -> Loaded:
    """`reference` is `module:name`. The module is looked for in `folder` first."""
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
        sources = local_modules([module], [folder] if folder else [])
        if module not in sources:
            sources = local_modules([module], [*([folder] if folder else []), *_roots(top)])
        now = digest({key: file_digest(source) for key, source in sources.items()})
        _forget_stale(sources, digest([now, str(folder)]))
        found = importlib.import_module(module)
    file = getattr(found, "__file__", None)
    try:
        target = reduce(getattr, name.split("."), found)
    except AttributeError:
        raise UsageError(f"{file or module} has no '{name}'. Name a function or a class in it.") from None
    # A compiled module has no source to follow.
    return Loaded(target, digest([now, file_digest(Path(file))]) if file and module not in sources else now)
