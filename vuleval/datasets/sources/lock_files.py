"""Reads and writes a dataset's lock file. It is JSON with one fix a line, so that two of them can be diffed."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from vuleval.core.choices import engine_id, engine_named
from vuleval.core.errors import VulevalError
from vuleval.store.atomic import check_version, write_text
from vuleval.store.schemas import FORMAT_VERSION
from vuleval.system.files.text_files import bare_json, open_text

Lock = dict[str, Any]

_LOCK_KIND = "vuleval lock"
_DIGEST = re.compile("[0-9a-f]+")
_BY = re.compile("time|random|project|published|none")
_PROTOCOL = re.compile("strict|paper")
# A tuple lists alternatives, and the key `str` stands for any name.
_SHAPE: dict[Any, Any] = {
    "vuleval": str,
    "settings": {
        "include_tests": bool,
        "engine": re.compile("builtin|tree-sitter|cflow"),
        "by": _BY,
        "protocol": _PROTOCOL,
        "seed": range(2**32),
        "dates": (None, [str]),
    },
    "import": (None, {"format": str, "source": _DIGEST, "columns": {str: str}, "languages": [str]}),
    "builders": {str: str},
    "tables": {str: {"rows": int, "digest": _DIGEST}},
    "splits": {str: {"by": _BY, "protocol": _PROTOCOL, "parts": {str: int}, "digest": _DIGEST}},
    "origins": {str: str},
    "repositories": {
        str: [
            {
                "commit": re.compile("[0-9a-f]{40}|[0-9a-f]{64}"),
                "cves": [str],
                "cwes": [str],
                "rows": {str: int},
                "digests": {str: _DIGEST},
            }
        ]
    },
}


def _fault(value: Any, shape: Any, place: str) -> str | None:
    """The first place at which the value lacks the shape."""
    if isinstance(shape, tuple):
        faults = [_fault(value, option, place) for option in shape]
        return faults[-1] if all(faults) else None
    if isinstance(shape, list) and isinstance(value, list):
        inner = [(item, shape[0], f"{place}[{at}]") for at, item in enumerate(value)]
    elif isinstance(shape, dict) and isinstance(value, dict):
        names = value if str in shape else shape
        inner = [(value.get(name, ...), shape.get(name, shape.get(str)), f"{place}.{name}") for name in names]
    elif isinstance(shape, re.Pattern):
        return None if isinstance(value, str) and shape.fullmatch(value) else place
    elif isinstance(shape, range):
        return None if type(value) is int and value in shape else place
    else:
        return None if value is shape or type(value) is shape else place
    return next(filter(None, (_fault(*each) for each in inner)), None)


def _are_dates(dates: list[str]) -> bool:
    try:
        first, second = map(datetime.fromisoformat, dates)
    except ValueError:
        return False
    return bool(first.tzinfo and second.tzinfo and first < second)


def _unsound(lock: Lock) -> str | None:
    """A place that has the right shape and cannot be meant. With no tables, any dataset would be identical."""
    settings = lock["settings"]
    holds = {
        "settings.dates": settings["dates"] is None or _are_dates(settings["dates"]),
        "settings.by": settings["by"] != "published" or lock["import"],
        **{f"tables.{table}": table in lock["tables"] for table in ("fixes", "functions")},
    }
    return next((place for place, sound in holds.items() if not sound), None)


def is_lock_file(path: Path) -> bool:
    """By its name or its first field, which stays first if a tool sorts the keys."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")
    return path.name.endswith(".lock.json") or bool(re.search(rf'"about"\s*:\s*"{_LOCK_KIND}"'.encode(), head))


def read_lock(path: Path) -> Lock:
    remedy = "Get it again, or write it with 'vuleval lock'."
    try:
        with open_text(path) as file:
            lock = json.loads(bare_json(file.read()))
    except json.JSONDecodeError as error:
        raise VulevalError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}. {remedy}") from None
    except (ValueError, RecursionError):
        lock = None
    if not isinstance(lock, dict) or lock.get("about") != _LOCK_KIND or type(lock.get("format_version")) is not int:
        raise VulevalError(f"{path} is no lock file of vuleval. {remedy}")
    check_version(path, lock["format_version"])
    if place := _fault(lock, _SHAPE, "") or _unsound(lock):
        raise VulevalError(f"{path}: {place.lstrip('.')} is missing or malformed. {remedy}")
    lock["settings"]["engine"] = engine_named(lock["settings"]["engine"])
    return lock


def write_lock(path: Path, lock: Mapping[str, Any]) -> None:
    head = {"about": _LOCK_KIND, "format_version": FORMAT_VERSION, **lock}
    head["settings"] = lock["settings"] | {"engine": engine_id(lock["settings"]["engine"])}
    blocks = [
        f"  {json.dumps(repo)}: [\n" + ",\n".join(f"   {json.dumps(fix, separators=(',', ':'))}" for fix in fixes)
        for repo, fixes in head.pop("repositories").items()
    ]
    listed = ",\n".join(f"{block}\n  ]" for block in blocks)
    write_text(path, f'{json.dumps(head, indent=1)[:-2]},\n "repositories": {{\n{listed}\n }}\n}}\n')
