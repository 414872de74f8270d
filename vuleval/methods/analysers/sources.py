"""The files that an analyser is shown: a function alone, or the real file that holds it."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from vuleval.core.hashing import opaque_id
from vuleval.core.records import Sample, SourceTree
from vuleval.system.files.decoding import decode

_LONE_RETURN = re.compile(r"\r(?!\n)")


@dataclass
class Source:
    """A file, and the samples that its findings go to. Without a `tree` it is just their code."""

    tree: SourceTree | None
    path: str
    samples: list[Sample] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        return "cpp" if self.samples[0].language == "c++" else "c"

    def text(self) -> str:
        """Raises FileNotFoundError if the clone lacks the file."""
        return read_text(self.tree, self.path) if self.tree else _plain(self.samples[0].code)

    def lines_of(self, sample: Sample) -> range:
        if self.tree and sample.origin:
            return range(sample.origin.start_line, sample.origin.end_line + 1)
        return range(1, sys.maxsize)


def _plain(text: str) -> str:
    """Only git's line ends, so that tools count lines as we do, and no NUL, which some take for the end."""
    return _LONE_RETURN.sub(" ", text).replace("\0", " ").removeprefix("\ufeff")


def read_text(tree: SourceTree, path: str) -> str:
    return _plain(decode(tree.read(path)))


def sources_of(samples: Sequence[Sample]) -> list[Source]:
    sources: dict[tuple[str, str], Source] = {}
    for sample in samples:
        if sample.origin and sample.origin.tree:
            key, source = (sample.origin.tree.id, sample.origin.path), Source(sample.origin.tree, sample.origin.path)
        else:
            key, source = ("", opaque_id(sample.language, sample.code)), Source(None, "")
        sources.setdefault(key, source).samples.append(sample)
    # Versions of one file stand together, so that equal ones meet in a batch and are written once.
    return sorted(sources.values(), key=lambda source: source.path)
