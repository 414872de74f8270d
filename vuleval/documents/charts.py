"""What a figure shows, before it is drawn. Numbers are fractions unless they are counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from vuleval.documents.document import Chart, Score, cell_text


@dataclass(frozen=True)
class Dot:
    score: Score
    # Its place among the chart's series.
    series: int = 0
    # An oracle's dot.
    hollow: bool = False


@dataclass(frozen=True)
class Intervals(Chart):
    """For each name, one or more scores with their intervals, on one axis."""

    axis: str
    rows: Sequence[tuple[str, Sequence[Dot]]]
    series: Sequence[str] = ()

    def in_words(self) -> list[str]:
        def words(dot: Dot) -> str:
            return (f"{self.series[dot.series]}: " if self.series else "") + cell_text(dot.score)

        return [f"{name}: {self.axis} {'; '.join(map(words, dots))}" for name, dots in self.rows]


@dataclass(frozen=True)
class Curve:
    """`style` is "steps", "marks" (points that a line joins) or "level" (a line to read the others against)."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    style: str
    dashed: bool = False
    # A point to draw larger, such as the method's own threshold.
    point: tuple[float, float] | None = None
    # The interval of each y.
    bounds: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class Lines(Chart):
    """With `ticks`, x is a count, and otherwise a fraction."""

    x_axis: str
    y_axis: str
    curves: Sequence[Curve]
    top: float = 1.0
    ticks: Sequence[int] = ()


@dataclass(frozen=True)
class HeatMap(Chart):
    """The last column stands apart, as the one to read the others against."""

    rows: Sequence[tuple[str, Sequence[float | None]]]
    columns: Sequence[str]


@dataclass(frozen=True)
class Overlap(Chart):
    """An UpSet plot. `counts` says how many items exactly each combination of `names` holds."""

    names: Sequence[str]
    counts: dict[tuple[bool, ...], int]
