"""Finds and digests the files that a user's method stands on, so that an edit changes its runs' keys.

Files over 64 MiB, and folders of over 2,000 files, are compared by size and time. Libraries in `site-packages` do
not count, but a package installed in editable mode does.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.core.hashing import digest, file_digest

# Beyond these, sizes and times stand in for content, so that a cache hit stays quick.
_LARGEST_READ = 64 << 20
_MOST_READ = 2000


def stamp(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _mark(path: Path) -> object:
    return file_digest(path) if path.stat().st_size <= _LARGEST_READ and os.access(path, os.R_OK) else stamp(path)


def path_digest(path: Path) -> str:
    """Of the file itself, or of a folder's files."""
    files = [path] if path.is_file() else []
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        files += filter(Path.is_file, (Path(folder, name) for name in sorted(names)))
    mark = _mark if len(files) <= _MOST_READ else stamp
    return digest([[str(file.relative_to(path)), mark(file)] for file in files])


def named_path(word: str, folder: Path) -> Path | None:
    """The file or folder that a word names. A word with no dot or slash is never one: it may be a subcommand."""
    if not ({".", "/"} & set(word)) or not word.strip("./") or word.startswith(("/dev/", "/proc/")):
        return None
    path = folder / os.path.expanduser(word)  # noqa: PTH111 (Path raises for an unknown user)
    return path if os.path.isfile(path) or os.path.isdir(path) else None  # noqa: PTH112, PTH113 (and for a long word)


def declared_paths(params: Mapping[str, Any], folder: Path) -> list[Path]:
    """Those under `files`, and any that another parameter names."""
    paths = [folder / Path(str(name)).expanduser() for name in params["files"]]
    for path in paths:
        if not path.exists():
            raise SetupError(f"{path} is listed under 'files', but does not exist.")
    others = [value for key, value in params.items() if key not in ("files", "version", "env")]
    values = [item for value in others for item in (value if isinstance(value, list) else [value])]
    texts = [value if value.startswith(("/", "~")) else f"./{value}" for value in values if isinstance(value, str)]
    # Python code opens a relative path from the current folder, wherever its card is.
    named = (named_path(text, base) for text in texts for base in (folder, Path.cwd()))
    return list(dict.fromkeys([*paths, *filter(None, named)]))


def imported_names(source: Path, package: str) -> Iterator[str]:
    """Every name that the file may import as a module, also inside its functions."""
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from (".".join(filter(None, (above, node.module, alias.name))) for alias in node.names)


def local_modules(names: Iterable[str], roots: Sequence[Path]) -> dict[str, Path]:
    """The source files under `roots` of these modules and of all that they import, by module name."""
    found: dict[str, Path] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        parent = name.rpartition(".")[0]
        if not name or name in found or name.partition(".")[0] == "vuleval":
            continue
        pending.append(parent)
        stem = name.replace(".", "/")
        options = (root / file for root in roots for file in (f"{stem}/__init__.py", f"{stem}.py"))
        if source := next(filter(Path.is_file, options), None):
            found[name] = source
            pending += imported_names(source, name if source.name == "__init__.py" else parent)
    return dict(sorted(found.items()))


def _added_folders(script: Path) -> Iterator[Path]:
    """Those that it may put on `sys.path`: the texts of any one statement, as a path from its folder or the one above.

    A script runs in a process of its own, where its imports cannot be watched.
    """
    if not re.search(rb"sys\.path|addsitedir", source := script.read_bytes()):
        return
    with suppress(SyntaxError, ValueError):
        for statement in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Expr | ast.Assign)):
            constants = (node for node in ast.walk(statement) if isinstance(node, ast.Constant))
            in_order = sorted(constants, key=lambda node: (node.lineno, node.col_offset))
            texts = [node.value for node in in_order if isinstance(node.value, str)]
            for base in script.parents[:2]:
                yield from filter(os.path.isdir, [base.joinpath(*texts), base / "/".join(texts).lstrip("/")])


def script_modules(script: Path) -> list[Path]:
    """The user's modules that a Python script imports. None for any other file."""
    if not script.is_file() or not os.access(script, os.R_OK):
        return []
    with script.open("rb") as file:
        first = file.readline(200)
    if script.suffix != ".py" and not (first.startswith(b"#!") and b"python" in first):
        return []
    roots = dict.fromkeys([script.resolve().parent, *map(Path.resolve, _added_folders(script.resolve()))])
    return list(local_modules(imported_names(script, ""), list(roots)).values())
