"""Spares a process that only builds tables the import of pandas."""

import sys
from datetime import UTC, datetime


class _HidePandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def skip_pandas_probe() -> None:
    """Lets pyarrow look for pandas while it is hidden.

    pyarrow imports pandas on first converting any Python value, just to recognise its types, and that takes longer
    than all our other imports together. It looks again when it is really asked for a DataFrame.
    """
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    hider = _HidePandas()
    sys.meta_path.insert(0, hider)
    try:
        pa.array([datetime.now(UTC)]).to_pylist()
    finally:
        sys.meta_path.remove(hider)
