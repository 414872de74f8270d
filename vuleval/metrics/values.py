"""A score with its interval, or the reason why there is none."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]


class Value(NamedTuple):
    value: float | None
    reason: str | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Draws:
    """A metric on the sample itself, and then on each resample. NaN where it is undefined, for `reason`."""

    values: "Floats"
    reason: str
