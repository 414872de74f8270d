"""Reads labels and verdicts: one cell by itself, or a column whose values explain each other."""

import re
from collections.abc import Collection, Iterable

from vuleval.system.files.delimited import parse_number

# Spreadsheets save true and false in the language of their menus.
_WORDS = {
    1: """true t yes y vulnerable vuln vul unsafe insecure buggy defective flawed bad positive
    wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz doğru adevărat истина істина αληθής
    αληθες ja oui sí si sì sim да 是 真""",
    0: """false f no n safe benign secure clean good negative fixed patched notvulnerable nonvulnerable nonvuln nonvul
    notvuln notvul falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis yanl\u0131ş yanliş fals ложь
    хибність ψευδής ψευδης nein nee nej non não нет 否 假""",
}
_MEANINGS = {word.casefold(): label for label, words in _WORDS.items() for word in words.split()}


def label_key(text: str) -> str:
    """One spelling for `2`, `2.0` and `2,0`, and one for `Non-vulnerable` and `non_vulnerable`."""
    if (number := parse_number(text)) is not None:
        return repr(number + 0.0).removesuffix(".0")
    # Beside a digit, a dash may be a sign: some spreadsheets write -1 as `1-`.
    return re.sub(r"[\s\0\u200b\ufeff]+|(?<=[^\W\d])[_-](?=[^\W\d])", "", text).casefold()


def parse_label(text: str) -> int | None:
    """1 or 0 for `1`, `1.0`, `True`, `yes`, `vulnerable` and their opposites; None for anything else."""
    key = label_key(text)
    return int(key) if key in ("0", "1") else _MEANINGS.get(key)


def label_meanings(keys: Collection[str], vulnerable: Iterable[str] = ()) -> dict[str, int]:
    """The label of each of a column's values that has one. `vulnerable` are the values that the user says mean 1."""
    known = {key: label for key in keys if (label := parse_label(key)) is not None}
    if told := set(map(label_key, vulnerable)):
        others = set(keys) - told
        safe = others if len(others) == 1 else {key for key in others if known.get(key) == 0}
        return dict.fromkeys(told, 1) | dict.fromkeys(safe, 0)
    # Beside a 0, a -1 more often marks a row that has no label.
    return known | {"-1": 0} if set(keys) <= {"-1", "1"} else known
