"""Cache keys: the SHA-256 of everything that shapes a result, and of nothing else."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from vuleval.core.hashing import digest

KEY_FORMAT = 1


@dataclass(frozen=True)
class Key:
    """`inputs` are content digests. Paths, clock time and the number of workers never belong in a key."""

    stage: str
    version: int
    inputs: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"key_format": KEY_FORMAT, **asdict(self)}

    @property
    def digest(self) -> str:
        return digest(self.as_json())
