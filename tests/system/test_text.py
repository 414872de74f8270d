"""Bytes to text, for users' files and for source code."""

import codecs
import gzip
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.core.errors import VulevalError
from vuleval.system.files.decoding import decode
from vuleval.system.files.text_files import as_text

TEXT = "id,note\r\nf1,café € ошибка 脆弱性\n"
LONG = "id,note\n" + "f1,plain\n" * 50_000
MARKS = [codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE]


def read(content):
    with as_text(io.BufferedReader(io.BytesIO(content)), Path("in.csv")) as file:
        return file.read()


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_reads_with_a_mark_and_without(encoding, mark):
    assert read((mark + TEXT).encode(encoding)) == TEXT


@pytest.mark.parametrize("letter", "éüñ£°µ€\u2019")
@pytest.mark.parametrize("above", ["id\n", LONG], ids=["short", "far down"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accented_letter_is_never_guessed_at(letter, above, encoding):
    assert read(f"{above}a{letter}b\n".encode(encoding)) == f"{above}a{letter}b\n"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("café ".encode() + b"it\x92s", "café it\u2019s"),
        (codecs.BOM_UTF8 + b"caf\xe9", "café"),
        (b"undefined in Windows-1252: \x81", "undefined in Windows-1252: \x81"),
        (b"f1\0,\x1b$B+AGE-", "f1\0,\x1b$B+AGE-"),
        (b"", ""),
    ],
)
def test_a_stray_byte_changes_nothing_around_it(content, text):
    assert read(content) == text


def test_a_large_file_is_streamed():
    raw = io.BytesIO(LONG.encode())
    with as_text(io.BufferedReader(raw), Path("in.csv")) as file:
        assert file.readline() == "id,note\n"
        assert raw.tell() < len(LONG) / 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\x14\0\0\0", "a spreadsheet"),
        (b"\xd0\xcf\x11\xe0\0\0\0\0", "an Excel workbook"),
        (gzip.compress(b"id\n", mtime=0), "gzip"),
        (b"PAR1\x15\0", "a parquet file"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\0\0\0\x18ftypmp42", "not valid UTF-32"),
        # Without a mark, UTF-16 is known only by a first character that is in Latin-1.
        ("脆弱性\nid,note\n".encode("utf-16-le"), "a binary file"),
    ],
)
def test_what_is_not_text_is_named(content, message):
    with pytest.raises(VulevalError, match=rf"in\.csv is .*{message}"):
        read(content)


@given(st.sampled_from([b"", *MARKS]), st.binary() | st.text().map(str.encode))
def test_source_is_utf_8_or_else_latin_1_and_keeps_every_byte(mark, rest):
    data = mark + rest
    is_utf_8 = data.decode(errors="ignore").encode() == data
    assert decode(data) == data.decode("utf-8" if is_utf_8 else "latin-1")


@pytest.mark.parametrize(
    "data", ["/* 日本語のコメントです */".encode("shift_jis"), b"<?xml encoding='koi8-r'?>\xe9\x92"]
)
def test_source_in_another_encoding_is_not_guessed_at(data):
    assert decode(data).encode("latin-1") == data
