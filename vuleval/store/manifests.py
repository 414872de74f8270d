"""JSON files stamped with their format version."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.store.atomic import write_text
from vuleval.store.schemas import FORMAT_VERSION

_SEAL = "checksum"


class DamagedError(VulevalError):
    """A stored file is missing or unreadable. A cache answers this by building it again."""


class NewerVersionError(VulevalError):
    """Never taken for damage, so that nothing a later release stored is replaced."""


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerVersionError(
            f"{path} has format version {version}, and this vuleval reads up to {FORMAT_VERSION}. Upgrade vuleval."
        )


def write_manifest(path: Path, content: Mapping[str, Any]) -> None:
    """The file holds its own checksum, as a changed digit would leave it valid JSON."""
    plain = json.loads(json.dumps({**content, "format_version": FORMAT_VERSION}, allow_nan=False))
    write_text(path, json.dumps(plain | {_SEAL: digest(plain)[:16]}, indent=1) + "\n")


def read_manifest(path: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        content = json.loads(path.read_bytes())
        check_version(path, int(content["format_version"]))
        if content.pop(_SEAL, None) in (None, digest(content)[:16]):
            return content
    raise DamagedError(f"{path} is missing or damaged. Restore it, or remove it and run the command again.")
