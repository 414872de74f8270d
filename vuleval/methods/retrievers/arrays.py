"""Keeps named arrays in a file, without pickle. A path of None keeps nothing."""

import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def load_arrays(path: Path | None) -> dict[str, Any] | None:
    """None if the file is absent or damaged, which the archive's checksums show."""
    if path is None:
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        return None


def save_arrays(path: Path | None, arrays: Mapping[str, Any]) -> None:
    """Renamed into place, so that a kill or another process never sees half of it."""
    if path is None:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".tmp-{uuid.uuid4().hex[:12]}")
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, **arrays)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
