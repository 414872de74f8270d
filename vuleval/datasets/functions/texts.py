"""Cuts a function's text out of its file."""

from collections.abc import Sequence

from vuleval.languages.c.summaries import Definition
from vuleval.system.files.decoding import decode


class Texts:
    """`definitions` are all those of the file."""

    def __init__(self, data: bytes, definitions: Sequence[Definition]) -> None:
        self.data = data
        # By line: where the first function that ends on it ends, and where the last that starts on it starts.
        self._ends = dict(sorted(((each.end_line, each.end_byte) for each in definitions), reverse=True))
        self._starts = dict(sorted((each.start_line, each.start_byte) for each in definitions))

    def of(self, definition: Definition) -> str:
        """Its whole lines without the last line feed, or just its own bytes if another function is on one of them."""
        data, start, end = self.data, definition.start_byte, definition.end_byte
        if self._ends.get(definition.start_line, end) <= start or self._starts.get(definition.end_line, start) >= end:
            return decode(data[start:end])
        stop = data.find(b"\n", end - 1)
        return decode(data[data.rfind(b"\n", 0, start) + 1 : stop if stop >= 0 else len(data)])
