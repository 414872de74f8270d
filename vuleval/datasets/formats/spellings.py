"""Settles what only a whole column can tell: which label means vulnerable, and whether days or months come first."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from vuleval.core.choices import DATE_ORDERS
from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import BadRowError, Cells
from vuleval.datasets.formats.records import Hints, Rejected
from vuleval.system.files.delimited import shown
from vuleval.system.files.labels import label_key, label_meanings, parse_label

_DATE = re.compile(
    r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?:(?:,? +|T)(\d\d?):(\d\d(?::[\d.]+)?) ?([AaPp][Mm])?(.*))?"
)
_NAMED = 6
# A value that more of the labels have is a class, and no slip.
_MOST_SLIPS, _FEW_ROWS = 0.1, 5


def _year_first(date: re.Match[str], order: str) -> str | None:
    """None if that order gives no date."""
    parts = dict(zip(order, date.group(1, 3, 4), strict=True))
    try:
        day = datetime.strptime("{d} {m} {y}".format(**parts), "%d %m %Y" if len(parts["y"]) == 4 else "%d %m %y")
    except ValueError:
        return None
    if not date[5]:
        return f"{day:%Y-%m-%d}"
    hour = int(date[5]) % 12 + 12 * (date[7].lower() == "pm") if date[7] else int(date[5])
    return f"{day:%Y-%m-%d}T{hour:02}:{date[6]}{date[8].strip()}"


class Spellings:
    """`rows` reads the table anew, which is done only once a cell needs its column."""

    def __init__(self, rows: Callable[[], Iterable[Cells | Rejected]], hints: Hints) -> None:
        self._rows, self._hints = rows, hints

    def _column(self, name: str) -> Iterator[tuple[str, str]]:
        for row in self._rows():
            with suppress(BadRowError):
                if isinstance(row, Cells) and name in row.values:
                    yield row.place, row.text(name) or ""

    @cached_property
    def _labels(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        first: dict[str, tuple[str, str]] = {}
        for place, text in self._column("label"):
            counts[key := label_key(text)] += 1
            first.setdefault(key, (place, text))
        told = self._hints.vulnerable
        # A column may mark one class, and leave the other empty.
        keys = counts.keys() if told and counts.keys() - {*map(label_key, told)} == {""} else counts.keys() - {""}
        meanings = label_meanings(keys, told)
        listed = ", ".join(f"{shown(first[key][1])} ({number:,})" for key, number in counts.most_common(_NAMED))
        for value in (value for value in told if label_key(value) not in counts):
            raise VulevalError(f"--vulnerable {value}: no row has that label. The labels are {listed}.")
        unread = [key for key, _ in counts.most_common() if key in keys and key not in meanings]
        lost = sum(counts[key] for key in unread)
        is_class = not told and lost > max(_FEW_ROWS, _MOST_SLIPS * counts.total())
        if unread and (is_class or {meanings[key] for key in keys if key in meanings} != {0, 1}):
            remedy = "Write 0 for the safe rows" if told else "Say which means vulnerable with --vulnerable VALUE"
            raise VulevalError(
                f"{first[unread[0]][0]}: cannot tell what the label {shown(first[unread[0]][1])} means, and leaving it "
                f"out would lose a class. The labels are {listed}. {remedy}."
            )
        return meanings

    @cached_property
    def _order(self) -> str:
        if self._hints.date_order:
            return self._hints.date_order
        # For each order, the first date that it cannot read.
        against: dict[str, str] = {}
        dates: dict[str, str] = {}
        for place, text in self._column("date"):
            dates.setdefault(text, place)
        readings = []
        for date in filter(None, map(_DATE.fullmatch, dates)):
            days = {order: _year_first(date, order) for order in DATE_ORDERS}
            if any(days.values()):
                where = f"{dates[date.string]}: the date {shown(date.string)}"
                readings.append((where, date[2], days))
                against = {order: where for order, day in days.items() if not day} | against
        orders = [order for order in DATE_ORDERS if order not in against]
        if not orders:
            raise VulevalError(
                f"{against['mdy']} cannot have its month first, and {against['dmy']} cannot have its day first. "
                "A spreadsheet may have swapped some. Write the dates year first, such as 2021-03-04."
            )
        # With dots, the day comes first by custom.
        if "dmy" in orders and all(mark == "." for _, mark, _ in readings):
            return "dmy"
        for where, _, days in readings:
            if len(meant := {(days[order] or "")[:10]: order for order in orders}) > 1:
                raise VulevalError(
                    f"{where} may be {' or '.join(meant)}, and no other date tells. "
                    f"Pass {' or '.join(f'--date-order {order}' for order in meant.values())}."
                )
        return orders[0]

    def settled(self, row: Cells) -> Cells:
        """The row, with its label and its date as every reader knows them."""
        label = row.text("label") or ""
        if "label" in row.values and (self._hints.vulnerable or (label and parse_label(label) is None)):
            if (meaning := self._labels.get(label_key(label))) is not None:
                row = row.plus(label=meaning)
            elif label:
                raise BadRowError("unreadable label", f"label is {shown(label)}. Write it as the other rows do.")
        if date := _DATE.fullmatch(row.text("date") or ""):
            if not (day := _year_first(date, self._order)):
                error = BadRowError("unreadable date", f"{shown(date.string)} is no date in the order {self._order}.")
                error.label = row.flag("label")
                raise error
            row = row.plus(date=day)
        return row
