"""Spares a process that only builds tables the imports of pandas and numpy."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime


class _Hider:
    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == self._package:
            raise ModuleNotFoundError(name)


@contextmanager
def _hidden(package: str) -> Iterator[None]:
    sys.meta_path.insert(0, hider := _Hider(package))
    try:
        yield
    finally:
        sys.meta_path.remove(hider)


def do_without_numpy() -> None:
    """Imports pyarrow while numpy is hidden. In this process it can then never give an array or a DataFrame."""
    if "numpy" not in sys.modules:
        with _hidden("numpy"):
            importlib.import_module("pyarrow.compute")


def skip_pandas_probe() -> None:
    """Lets pyarrow look for pandas while it is hidden.

    pyarrow imports pandas on first converting any Python value, just to recognise its types, and that takes longer
    than all our other imports together. It looks again when it is really asked for a DataFrame.
    """
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    with _hidden("pandas"):
        pa.array([datetime.now(UTC)]).to_pylist()
