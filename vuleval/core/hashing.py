"""Hashes that are the same on every machine."""

import hashlib
import json
from pathlib import Path


def digest(value: object) -> str:
    """Of JSON with sorted keys. NaN and types that JSON lacks raise, so no key rests on `str()`."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def opaque_id(*parts: str | int) -> str:
    """An id that reveals nothing of its parts. Sorting by it is also our seeded shuffle."""
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:20]


def uniform(*parts: str | int) -> float:
    """A number in [0, 1) that depends on the parts alone, and so not on order, batching or workers."""
    return int(opaque_id(*parts)[:13], 16) / 16**13
