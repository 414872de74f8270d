"""Reads one row's values, whether a CSV spells them or JSON and parquet type them."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from vuleval.datasets.formats.records import Rejected
from vuleval.system.files.delimited import parse_number, shown
from vuleval.system.files.labels import parse_label

_MISSING = frozenset({"", "none", "null", "nan", "na", "n/a", "#n/a", "<na>", "nat", "\\n", "-"})
_ROUNDED = re.compile(r"(?i)\d(?:[.,]\d+)?e[+-]\d+|\d[.,]\d+e\d+|\d{12,}[.,]0+|\d{1,3}(?:[,. ]\d{3}){4,}|inf|#num!")
_DASH = r"[-_ \u2010-\u2015]"
# With slashes, only the whole column tells the day from the month. The last is git's own.
_DATE_PATTERNS = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%a %b %d %H:%M:%S %Y %z")
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("valid", "validation", "val", "dev"), "valid"
)


class BadRowError(Exception):
    def __init__(self, reason: str, detail: str | None = None) -> None:
        self.reason, self.detail = reason, detail
        # The row's label, where that could be read.
        self.label: int | None = None

    def at(self, place: str) -> Rejected:
        return Rejected(place, self.reason, self.detail, self.label)


def part_named(word: str) -> str | None:
    return _PARTS.get(word.lower())


def _parse_date(text: str) -> datetime:
    if re.fullmatch(r"\d{9,10}(?:[.,]0+)?", text):
        return datetime.fromtimestamp(int(re.split("[.,]", text)[0]), UTC)
    if re.fullmatch(r"\d{12,13}", text):
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    for pattern in _DATE_PATTERNS if not text[:4].isdigit() else ():
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    year_first = re.sub(r"^(\d{4})[/.-](\d\d?)[/.-](\d\d?)\b", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}", text)
    return datetime.fromisoformat(re.sub(r" ?(?:UTC|GMT)$", "Z", year_first))


@dataclass(frozen=True, slots=True)
class Cells:
    """`values` has the wanted fields that the row has. Each reader raises BadRowError for what it cannot read."""

    place: str
    values: Mapping[str, Any]
    # The row's own field names, where rows may differ in them.
    names: tuple[str, ...] = ()
    # The fields that nobody asked for, by the file's names for them.
    unread: Mapping[str, Any] = field(default_factory=dict)

    def plus(self, **values: Any) -> "Cells":
        return Cells(self.place, {**self.values, **values}, self.names, self.unread)

    def _bad(self, name: str, reason: str, remedy: str) -> BadRowError:
        return BadRowError(reason, f"{name} is {shown(str(self.values[name]))}. {remedy}")

    def lacks(self, name: str) -> BadRowError:
        fields = ", ".join(map(shown, self.names[:12]))
        unnamed = name not in self.values and fields
        return BadRowError(f"no {name}", f"no field for the {name} among {fields}" if unnamed else None)

    def verbatim(self, name: str) -> str | None:
        value = self.values.get(name)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, list | dict):
            raise self._bad(name, "a list or object where text belongs", "Give one text.")
        text = str(value)
        # JSON can spell half of a surrogate pair, which no UTF-8 file can hold.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def code(self, name: str = "code") -> str | None:
        text = self.verbatim(name)
        return text if text and text.strip() else None

    def text(self, name: str) -> str | None:
        text = (self.verbatim(name) or "").strip()
        return None if text.lower() in _MISSING else text

    def key(self, name: str) -> str | None:
        """An id or a hash. A whole number is the same one when a spreadsheet writes it as `7.0`."""
        text = self.text(name)
        if text and _ROUNDED.fullmatch(text):
            raise self._bad(name, "a hash was turned into a number", "Save the file again with that column as text.")
        return text and re.sub(r"^(\d+)[.,]0+$", r"\1", text)

    def commit(self, name: str) -> str | None:
        """The hash in the cell, which may be a link. Any other name of a revision is kept as it is."""
        text = self.key(name)
        found = re.search(r"(?i)(?:^|[/=])([0-9a-f]{7,64})(?:$|[?#&/.%])", text or "")
        return found[1].lower() if found else text

    def flag(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if (value := parse_label(text)) is None:
            raise self._bad(name, f"unreadable {name}", "Write 1 or 0, true or false, yes or no.")
        return value

    def whole(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        value = parse_number(text)
        # 1,000 may be one or a thousand.
        if value is None or not 0 <= value < 2**53 or value % 1 or re.fullmatch(r"\d{1,3}[.,]\d{3}", text):
            raise self._bad(name, f"unreadable {name}", "Write a whole number, without separators.")
        return int(value)

    def items(self, name: str) -> list[Any] | None:
        """A list, which a CSV spells as JSON, as Python prints it, or with separators."""
        if isinstance(value := self.values.get(name), list):
            return value
        if (text := self.text(name)) is None:
            return None
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), list):
                return parsed
        return [word for part in re.split(r"[,;|\n]|' '", text.strip("[]")) if (word := part.strip(" '\""))]

    def texts(self, name: str) -> list[str] | None:
        items = self.items(name)
        return items and list(filter(None, (Cells(self.place, {name: item}).text(name) for item in items)))

    def wholes(self, name: str) -> list[int] | None:
        if (items := self.items(name)) is None:
            return None
        return [found for item in items if (found := Cells(self.place, {name: item}).whole(name)) is not None]

    def cves(self, name: str) -> list[str] | None:
        items = self.texts(name)
        found = re.findall(rf"(?im)(?:CVE{_DASH}?|^(?=\d+-\d+$))(\d{{4}}){_DASH}(\d{{4,}})", "\n".join(items or ()))
        return None if items is None else sorted({f"CVE-{year}-{number}" for year, number in found})

    def cwes(self, name: str) -> list[str] | None:
        """Placeholders such as NVD-CWE-noinfo name no weakness."""
        items = self.texts(name)
        found = re.findall(rf"(?im)(?:CWE{_DASH}?|^(?=\d+(?:\.0)?$))(\d{{1,9}})", "\n".join(items or ()))
        return None if items is None else sorted({f"CWE-{int(number)}" for number in found})

    def date(self, name: str) -> datetime | None:
        value = self.values.get(name)
        if (text := value.isoformat() if isinstance(value, date) else self.text(name)) is None:
            return None
        try:
            found = _parse_date(text)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            cause = "That may be a spreadsheet's count of days. " * bool(re.fullmatch(r"\d{5}(?:[.,]\d+)?", text))
            raise self._bad(name, "unreadable date", f"{cause}Write it year first, such as 2021-03-04.") from None

    def part(self, name: str) -> str | None:
        if (text := self.text(name)) is not None and not part_named(text):
            raise self._bad(name, "unreadable part", "Write train, valid or test.")
        return text and part_named(text)
