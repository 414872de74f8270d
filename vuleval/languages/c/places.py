"""Tells where in its file a function stands that shares a line with another, which line numbers cannot."""

from vuleval.core.records import Sample
from vuleval.system.files.decoding import decode


def own_bytes(sample: Sample, data: bytes) -> range | None:
    """Where its code is in the file. None where it begins ahead of the function, and so is whole lines."""
    if sample.origin and (start := sample.origin.start_byte) is not None:
        for encoding in ("utf-8", "latin-1"):
            if data.startswith(code := sample.code.encode(encoding, errors="replace"), start):
                return range(start, start + len(code))
    return None


def own_edges(sample: Sample) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """(line, column) of its first and its last character. None if it has its lines to itself."""
    if not (origin := sample.origin) or not origin.tree or origin.start_byte is None:
        return None
    try:
        data = origin.tree.read(origin.path)
    except FileNotFoundError:
        return None
    if not (span := own_bytes(sample, data)):
        return None
    before, upto = (data[data.rfind(b"\n", 0, at) + 1 : at] for at in (span.start, span.stop))
    if not before and data[span.stop : span.stop + 1] in b"\n":
        return None
    return (origin.start_line, len(decode(before)) + 1), (origin.end_line, len(decode(upto)))
