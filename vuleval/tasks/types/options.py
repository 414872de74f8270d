"""The type task's own option."""

from vuleval.core.records import FUNCTION, PROGRAM
from vuleval.tasks.base.options import Option

SCOPE: Option[str | None] = Option(
    "scope", (FUNCTION, PROGRAM), None, "For --task type.  [default: both]", picks_sample=True, elsewhere=FUNCTION
)
