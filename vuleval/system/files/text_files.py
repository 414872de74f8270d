"""Opens a user's text file, whatever program saved it."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from vuleval.core.errors import VulevalError

_HEAD_BYTES = 256
_BINARY = {
    b"PK\x03\x04": "a spreadsheet (.xlsx, .ods) or a zip archive. Save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls). Save it as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"PAR1": "a parquet file. Save it as CSV",
    b"%PDF": "a PDF. Give the table as CSV",
}
_ABOVE_JSON = re.compile(r"\A(?:\s*+(?://|#|```).*\n)++(?=\s*[\[{])")
# Text that was copied from a chat or a README may come in a code fence.
FENCE = "```"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are read as Windows saves them.

    Libraries choose one encoding for a whole file. That takes a first pass over a large one, and garbles every
    accent in a UTF-8 file that has one such byte.
    """
    if not isinstance(error, UnicodeDecodeError):
        raise error
    byte = bytes(error.object[error.start : error.start + 1])
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("vuleval-cp1252", _as_windows)


def without_comments(head: str) -> str:
    """Comments above JSON become empty lines, so that the lines below keep their numbers."""
    return _ABOVE_JSON.sub(lambda found: "\n" * found[0].count("\n"), head)


def bare_json(text: str) -> str:
    """Without comments above it or a fence around it."""
    bare = without_comments(text)
    return bare.rstrip().removesuffix(FENCE) if bare != text and text.lstrip().startswith(FENCE) else bare


def toml_text(path: Path) -> str:
    """The file with the line ends that TOML knows, and without a fence around it."""
    with open_text(path) as file:
        text = re.sub(r"\r\n?", "\n", file.read())
    fenced = re.fullmatch(r"(\s*)(`{3,}|~{3,})[^\n`]*(\n.*\n)[ \t]*\2\s*", text, re.S)
    return fenced[1] + fenced[3] if fenced else text


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file as text, with its line ends as they are."""
    try:
        raw = path.open("rb")
    except OSError as error:
        raise VulevalError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    with raw, as_text(raw, path) as file:
        yield file


@contextmanager
def as_text(raw: io.BufferedReader, path: Path) -> Iterator[TextIO]:
    """An open stream as text. `path` names it in messages."""
    head = raw.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    # It suits any text: a byte order mark decides, or else the zero bytes of the first character.
    encoding = json.detect_encoding(head)
    for magic, what in _BINARY.items():
        if head.startswith(magic):
            raise VulevalError(f"{path} is {what}.")
    if encoding.startswith("utf-8") and head.count(0) >= 3:
        raise VulevalError(f"{path} is a binary file, not text. Save it as CSV or plain text.")
    errors = "vuleval-cp1252" if encoding.startswith("utf-8") else "strict"
    try:
        yield io.TextIOWrapper(raw, encoding, errors, newline="")
    except UnicodeDecodeError:
        raise VulevalError(f"{path} is not valid {encoding.upper()}. Save it again as UTF-8.") from None
