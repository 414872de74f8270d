"""`claims.parquet`: every commit that a source has named, and what became of it.

It is the one table of a collected dataset that cannot be built again from the others.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from vuleval.core.hashing import file_digest
from vuleval.store import schemas
from vuleval.store.dataset import DatasetFolder
from vuleval.store.manifests import DamagedError
from vuleval.store.spares import keep_spare, mend
from vuleval.store.tables import Row, read_batches, read_rows, replace_rows


def _path(dataset: DatasetFolder) -> Path:
    return dataset.data_dir / "claims.parquet"


def read_claims(dataset: DatasetFolder) -> list[Row]:
    if not _path(dataset).exists():
        return []
    try:
        return read_rows(_path(dataset))
    except DamagedError:
        raise DamagedError(f"{_path(dataset)} is damaged. Remove it and collect the same sources again.") from None


def write_claims(dataset: DatasetFolder, rows: Sequence[Row]) -> None:
    replace_rows(_path(dataset), schemas.CLAIMS, rows)
    keep_spare(_path(dataset))


def _read_through(path: Path) -> None:
    for _ in read_batches(path, schemas.CLAIMS.names):
        pass


def mend_claims(dataset: DatasetFolder, warn: Callable[[str], None]) -> None:
    mend(_path(dataset), _read_through, warn)


def claims_digest(dataset: DatasetFolder) -> str:
    """Of the file's bytes. That is enough here, as later keys rest on the fixes and not on this."""
    if not _path(dataset).exists():
        raise DamagedError(f"{_path(dataset)} is missing. Collect the same sources again.")
    return file_digest(_path(dataset))
