"""What every learner asks of its training labels."""

from collections.abc import Sequence

from vuleval.core.errors import VulevalError
from vuleval.core.records import LabelledSample


def training_labels(train: Sequence[LabelledSample]) -> list[int]:
    """The labels, once it is sure that both classes are among them."""
    labels = [item.label for item in train]
    for label, word in ((1, "vulnerable"), (0, "safe")):
        if label not in labels:
            raise VulevalError(f"the training part has no {word} function: use more data or raise --train-limit.")
    return labels
