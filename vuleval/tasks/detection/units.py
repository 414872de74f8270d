"""A unit of work is one function, in one variant, on one trial. A method sees only its opaque id."""

from collections.abc import Iterable
from typing import NamedTuple

from vuleval.core.hashing import opaque_id

ORIGINAL = "original"
FIXED = "fixed"
PERTURBED = "perturbed"


class Unit(NamedTuple):
    function_id: str
    variant: str = ORIGINAL
    trial: int = 0

    @property
    def id(self) -> str:
        """The function's own id for its first plain trial, and otherwise a hash of the same form."""
        return self.function_id if self == Unit(self.function_id) else opaque_id("unit", *self)


def units_of(function_ids: Iterable[str], trials: int = 1) -> list[Unit]:
    return [Unit(function_id, ORIGINAL, trial) for function_id in function_ids for trial in range(trials)]
