"""A run's outcomes, saved as they arrive, so that a killed run resumes."""

import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Reply, Verdict
from vuleval.store.atomic import naming
from vuleval.store.manifests import check_version
from vuleval.store.schemas import FORMAT_VERSION

_FLUSH_EVERY_S = 0.2
_SEAL = ', "checksum": '

_to_json = json.JSONEncoder(default=lambda record: {at.name: getattr(record, at.name) for at in fields(record)}).encode


def _outcome(record: dict[str, Any]) -> Outcome:
    if reply := record.get("reply"):
        record["reply"] = Reply(**reply | {"ignored": tuple(reply["ignored"])})
    if "kind" in record:
        record["kind"] = FailureKind(record["kind"])
        return Failure(**record)
    findings = tuple(Finding(**found | {"cwes": tuple(found["cwes"])}) for found in record["findings"])
    record |= {"lines": tuple(record["lines"]), "findings": findings}
    return Verdict(**record)


def _sealed(outcome: Outcome) -> str:
    """The checksum is the last field, and covers the text before it."""
    text = _to_json(outcome)[:-1]
    return f"{text}{_SEAL}{zlib.crc32(text.encode())}}}\n"


def read_journal(path: Path) -> dict[str, Outcome]:
    """The last outcome of each sample. A torn or damaged line is passed over, and its sample is judged again."""
    outcomes = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
            if "format_version" in record:
                check_version(path, record["format_version"])
            elif record.pop("checksum") == zlib.crc32(line.rpartition(_SEAL.encode())[0]):
                outcomes[record["id"]] = _outcome(record)
        except (ValueError, TypeError, KeyError, AttributeError):
            continue
    return outcomes


@contextmanager
def journal_writer(path: Path) -> Iterator[Callable[[Outcome], None]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), path.open("a", encoding="ascii") as file:
        # The leading line feed ends whatever a kill left unfinished.
        file.write("\n" + json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        flushed = 0.0

        def add(outcome: Outcome) -> None:
            nonlocal flushed
            file.write(_sealed(outcome))
            if time.monotonic() - flushed > _FLUSH_EVERY_S:
                file.flush()
                flushed = time.monotonic()

        yield add
