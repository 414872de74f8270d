"""Reads a sweep file, and checks the name and type of everything in it."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from vuleval.core.choices import COUNTS, DATE_ORDERS, ENGINES, SEEDS, Kind, checked, engine_named
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.resources import configs_dir
from vuleval.system.files.text_files import toml_text
from vuleval.tasks.base.options import MAX_COST, SEED
from vuleval.tasks.registry import all_tasks, run_options

Values = dict[str, Any]

# Every list in a grid is an axis of it. The last one varies fastest. A budget holds for the whole sweep.
AXES: Mapping[str, Kind] = {
    "dataset": str,
    "task": tuple(all_tasks()),
    **{name: option.kind for name, option in run_options().items() if option not in (SEED, MAX_COST)},
    "method": str,
    SEED.name: SEED.kind,
}
_GRID = {**AXES, "set": dict, "optional": bool, "shard_size": COUNTS}
_CONTRAST = {**_GRID, "name": str, "first": dict, "second": dict}
_SIDE = {**AXES, "set": dict, "unseen": bool}
_COLLECTED = {"sources": str, "repos": str, "limit": COUNTS, "offline": bool, "full_clones": bool}
_BUILT = {"engine": ENGINES, "include_tests": bool}
_IMPORTED = {"import": str, "paths": str, "columns": dict, "vulnerable": str, "date_order": DATE_ORDERS}
_DATASET = {**_COLLECTED, **_BUILT, **_IMPORTED, "dates": str, "split_seed": SEEDS, "keep_existing": bool}
_DATASET_LISTS = ("sources", "repos", "paths", "dates", "vulnerable")
_TOP = {
    "summary": str,
    "baselines": bool,
    "max_cost": float,
    "datasets": dict,
    "defaults": dict,
    "runs": dict,
    "contrasts": dict,
}


@dataclass(frozen=True)
class Entry:
    """One table of the file. `where` names it in messages."""

    where: str
    values: Values


@dataclass(frozen=True)
class SweepFile:
    name: str
    summary: str
    # Where relative paths count from.
    folder: Path
    baselines: bool
    max_cost: float | None
    datasets: dict[str, Entry]
    defaults: Entry
    runs: list[Entry]
    contrasts: list[Entry]


@contextmanager
def placed(where: str) -> Iterator[None]:
    """An error in the block names this place in the file."""
    try:
        yield
    except VulevalError as error:
        raise type(error)(f"{where}: {error}") from None


def builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((configs_dir() / "sweeps").glob("*.toml"))}


def _value(key: str, value: Any, kind: Kind) -> Any:
    if key == "dates" and isinstance(value, date):
        return value.isoformat()
    return checked(key, engine_named(value) if key == "engine" and isinstance(value, str) else value, kind)


def _changes(table: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """As `--set` spells them. TOML reads `METHOD.KEY = VALUE` as a table in a table."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _changes(value, f"{prefix}{key}.")
        elif isinstance(value, str | date):
            flat[prefix + key] = str(value)
        else:
            flat[prefix + key] = json.dumps(value, default=str)
    return flat


def _entry(where: str, table: Mapping[str, Any], known: Mapping[str, Any], lists: Any = ()) -> Entry:
    """Each key that is in `lists` comes out as a list, even if it was written as one value."""
    values: Values = {}
    with placed(where):
        for key, value in table.items():
            if key not in known and key in ("summary", "baselines", "max_cost"):
                raise UsageError(f"'{key}' holds for the whole sweep. Move it above the first line in brackets.")
            if key not in known:
                raise unknown_name("key", key, known)
            if key not in lists:
                values[key] = _value(key, value, known[key])
            elif value == [] and key != "sources":
                raise UsageError(f"'{key}' is an empty list. Give it a value, or leave it out.")
            else:
                values[key] = [_value(key, item, known[key]) for item in (value if type(value) is list else [value])]
    return Entry(where, values | ({"set": _changes(values["set"])} if "set" in values else {}))


def _dataset(where: str, table: Any) -> Entry:
    if not isinstance(table, dict):
        raise UsageError(f"{where} is no table. Write each dataset under a line [datasets.NAME].")
    entry = _entry(where, table, _DATASET, _DATASET_LISTS)
    if "import" in table and (stray := sorted(table.keys() & {*_COLLECTED, *_BUILT})):
        raise UsageError(f"{where}: '{stray[0]}' has no effect on an import. Leave it out.")
    if "import" not in table and (stray := sorted(table.keys() & _IMPORTED.keys())):
        raise UsageError(f"{where}: '{stray[0]}' belongs to an import. Add import = \"FORMAT\".")
    if not table.keys() & {"sources", "repos", "import"} and (stray := sorted(table.keys() & _COLLECTED.keys())):
        raise UsageError(f"{where}: '{stray[0]}' needs something to collect. Add sources = [] for the catalogue.")
    if not all(isinstance(name, str) for name in table.get("columns", {}).values()):
        raise UsageError(f"{where}: write 'columns' like {{ code = \"func\" }}.")
    return entry


def _contrast(where: str, table: Values) -> Entry:
    values = _entry(where, table, _CONTRAST, AXES).values
    for key in ("name", "first", "second"):
        if key not in values:
            raise UsageError(f"{where}: add the key '{key}'.")
    # Each side names one run, so it has no axes of its own.
    sides = {side: _entry(f"{where}, {side}", values[side], _SIDE).values for side in ("first", "second")}
    return Entry(where, values | sides)


def _parsed(path: Path) -> Values:
    text = toml_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Use straight quotes." if re.search("[\u201c\u201d\u2018\u2019]", text) else ""
        hint = hint or " Write a path's backslashes as /." * ("Unescaped" in str(error) or "hex" in str(error))
        raise VulevalError(f"{path}: not valid TOML: {error}.{hint}") from None
    except (ValueError, RecursionError):
        raise VulevalError(f"{path}: a number is too long, or brackets nest too deeply. Mend that value.") from None


def read_sweep(name: str) -> SweepFile:
    """`name` is a path, or the name of a built-in sweep, whose relative paths count from the current folder."""
    builtin = builtin_sweeps()
    if name in builtin:
        path, folder = builtin[name], Path.cwd()
    elif Path(name).is_file() or Path(name).suffix or "/" in name:
        path, folder = Path(name), Path(name).absolute().parent
    else:
        raise unknown_name("sweep", name, builtin)
    top = _entry(name, _parsed(path), _TOP, ("runs", "contrasts")).values
    if not top.keys() & {"runs", "contrasts"}:
        raise UsageError(f'{name} names no run. Add the lines [[runs]] and method = "tfidf".')
    return SweepFile(
        path.stem,
        top.get("summary", ""),
        folder,
        top.get("baselines", True),
        top.get("max_cost"),
        {key: _dataset(f"{name}, [datasets.{key}]", table) for key, table in top.get("datasets", {}).items()},
        _entry(f"{name}, [defaults]", top.get("defaults", {}), _GRID, AXES),
        [_entry(f"{name}, [[runs]] {at}", table, _GRID, AXES) for at, table in enumerate(top.get("runs", ()), 1)],
        [_contrast(f"{name}, [[contrasts]] {at}", table) for at, table in enumerate(top.get("contrasts", ()), 1)],
    )
