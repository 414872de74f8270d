"""The files that an analyser is shown: a function alone, or the real file that holds it."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vuleval.core.hashing import opaque_id
from vuleval.core.records import Sample, SourceTree
from vuleval.core.tokens import decode

_HEADER = re.compile(r"\.(?:h|hh|hpp|hxx|h\+\+|inl|inc|ipp|tcc|tpp|txx|def)$", re.IGNORECASE)
_LONE_RETURN = re.compile(r"\r(?!\n)")
# Trees may share one git process, which cannot serve two threads.
_tree_lock = threading.Lock()


@dataclass
class Source:
    """A file, and the samples that its findings go to. Without a `tree` it is just their code."""

    tree: SourceTree | None
    path: str
    samples: list[Sample] = field(default_factory=list)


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


def write_sources(
    sources: Sequence[Source], folder: Path, *, with_headers: bool
) -> tuple[dict[str, list[Source]], list[Source]]:
    """The sources by the name of their file under `folder`, and those that the clone lacks.

    With headers, all of `sources` must come from one tree. Without, a file is named after its text, so no tool can
    pass it over for its path.
    """
    written: dict[str, list[Source]] = defaultdict(list)
    missing = []
    tree = sources[0].tree if with_headers else None
    if tree:
        with _tree_lock:
            tree.export(folder, [path for path in tree.paths() if _HEADER.search(path)])
    for source in sources:
        try:
            data = _content(source)
        except FileNotFoundError:
            missing.append(source)
            continue
        suffix = "cpp" if source.samples[0].language == "c++" else "c"
        name = source.path if tree else f"{opaque_id(data.decode())}.{suffix}"
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            missing.append(source)
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        written[f"./{name}"].append(source)
    return written, missing


def _content(source: Source) -> bytes:
    """Valid UTF-8, which some tools insist on, and with only git's line ends, so that they count lines as we do."""
    if source.tree:
        with _tree_lock:
            text = decode(source.tree.read(source.path))
    else:
        text = source.samples[0].code
    return _LONE_RETURN.sub(" ", text).encode(errors="replace")
