"""Tells a lock file from other sources, without importing pyarrow."""

import re
from pathlib import Path

LOCK_KIND = "vuleval lock"


def is_lock_file(path: Path) -> bool:
    """By its name or its first field, which stays first if a tool sorts the keys."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")
    return path.name.endswith(".lock.json") or bool(re.search(rf'"about"\s*:\s*"{LOCK_KIND}"'.encode(), head))
