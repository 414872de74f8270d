"""The options that choose a function's context."""

from vuleval.core.choices import COUNTS
from vuleval.tasks.base.options import Option

PREDICTED, UPPER = "predicted", "upper"
# What a run stores as its context if the tool reads the project itself.
TREE = "tree"

CONTEXT: Option[str | None] = Option("context", (PREDICTED, UPPER), None, "'upper' is an oracle.  [default: predicted]")
K: Option[int | None] = Option("k", COUNTS, None, "Dependencies to give as context.  [default: 3]", "N")
