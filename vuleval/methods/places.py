"""Tells where in its file a function stands that shares a line with another, which line numbers cannot."""

from vuleval.core.records import Sample


def own_bytes(sample: Sample, data: bytes) -> range | None:
    """Where its code is in the file. None where it begins ahead of the function, and so is whole lines."""
    if sample.origin and (start := sample.origin.start_byte) is not None:
        for encoding in ("utf-8", "latin-1"):
            if data.startswith(code := sample.code.encode(encoding, errors="replace"), start):
                return range(start, start + len(code))
    return None
