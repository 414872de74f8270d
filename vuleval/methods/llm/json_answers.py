"""Reads an answer that is given as a JSON object, such as {"verdict": "YES", "line": 12, "cwe": "CWE-787"}."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_VERDICT_KEYS = ("verdict", "vulnerable", "isvulnerable")
_LINE_KEYS = ("line", "lines", "linenumber", "linenumbers")
_CWE_KEYS = ("cwe", "cwes", "cweid", "cweids")
_WORDS = {
    **dict.fromkeys(("true", "1", "vulnerable"), "yes"),
    **dict.fromkeys(("false", "0", "safe", "notvulnerable", "nonvulnerable"), "no"),
}
_OPENING = re.compile(r'\{\s*"')
_FENCE = re.compile(r"\s*(?:```+(?:json)?)?\s*", re.I)
# No answer is longer, and the search would be slow in a reply full of braces.
_LONGEST = 20_000


class JsonAnswer(NamedTuple):
    label: str
    lines: tuple[int, ...]
    cwes: tuple[str, ...]


def _plain(value: object) -> str:
    return re.sub(r"[\s_-]+", "", str(value)).lower()


def _objects(text: str) -> Iterator[tuple[int, int, list[tuple[str, Any]]]]:
    """The outermost ones, each with its start and end. They are pairs, so that a key that is given twice shows."""
    decoder, at = json.JSONDecoder(object_pairs_hook=list), 0
    while opening := _OPENING.search(text, at):
        try:
            pairs, at = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            at = opening.end()
        else:
            yield opening.start(), at, [(_plain(key), value) for key, value in pairs]


def _numbers(fields: Mapping[str, Any], keys: Sequence[str], pattern: str) -> tuple[int, ...]:
    values = (fields[key] for key in keys if key in fields)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return tuple(dict.fromkeys(int(found[1]) for item in items if (found := re.match(pattern, str(item), re.I))))


def json_answer(text: str, keyword: str, labels: Sequence[str]) -> JsonAnswer | None:
    """The object must begin or end the reply, and nothing in the reply's JSON may contradict it."""
    text, known = text[-_LONGEST:], {_plain(label): label for label in labels}
    keys = _VERDICT_KEYS if _plain(keyword) in _VERDICT_KEYS else (_plain(keyword),)
    found = [each for each in _objects(text) if any(key in keys for key, _ in each[2])]
    words = (_plain(value) for _, _, pairs in found for key, value in pairs if key in keys)
    said = {known.get(_WORDS.get(word, word)) for word in words}
    if len(said) != 1 or (label := said.pop()) is None:
        return None
    if not (_FENCE.fullmatch(text[: found[0][0]]) or _FENCE.fullmatch(text[found[-1][1] :])):
        return None
    fields = dict(found[-1][2])
    cwes = tuple(f"CWE-{n}" for n in _numbers(fields, _CWE_KEYS, r"(?:CWE.?)?(\d{1,5})\b") if n)
    return JsonAnswer(label, _numbers(fields, _LINE_KEYS, r"(?:line )?(\d{1,9})\b"), cwes)
