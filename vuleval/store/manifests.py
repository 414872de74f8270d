"""JSON files stamped with their format version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.store.atomic import write_text
from vuleval.store.schemas import FORMAT_VERSION


class DamagedError(VulevalError):
    """A stored file is missing or unreadable. A cache answers this by building it again."""


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise VulevalError(
            f"{path} has format version {version}, and this vuleval reads up to {FORMAT_VERSION}. Upgrade vuleval."
        )


def write_manifest(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({**content, "format_version": FORMAT_VERSION}, indent=1, allow_nan=False) + "\n")


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedError(f"{path} is missing or damaged. Restore it, or remove the folder {path.parent}.") from None
    check_version(path, version)
    return content
