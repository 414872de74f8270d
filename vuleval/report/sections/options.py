"""What a user may ask of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

TABLE_FORMATS = ("md", "csv", "tex")
FIGURE_FORMATS = ("svg", "pdf")
CASES = 6


@dataclass(frozen=True)
class Options:
    # Wrong verdicts to show of each run.
    cases: int = CASES
    # The runs or methods that vote. With none, the best few do.
    vote: Sequence[str] = ()
    export: Sequence[str] = ()
    # Words of the titles to export. With none, everything is.
    only: Sequence[str] = ()

    def as_words(self) -> list[str]:
        """The options that shape the page, as the command line spells them."""
        return ["--cases", str(self.cases)] * (self.cases != CASES) + ["--vote", ",".join(self.vote)] * bool(self.vote)
