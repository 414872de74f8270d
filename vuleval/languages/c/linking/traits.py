"""Tells whether a template's constraint holds, if it is made of the library's common traits and concepts."""

import re
from collections.abc import Callable

from vuleval.languages.c.linking import library
from vuleval.languages.c.linking.expressions import ANGLES
from vuleval.languages.c.linking.types import Family, Type, matches, read_type

_TRAIT = re.compile(rf"(?:std::)?(?:is_)?(\w+?)(?:_v)?({ANGLES})(?:::value\b)?")
_FRACTIONS = ("float", "double", "long double")
_NO, _MAYBE, _YES = "012"
_STEPS: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], str]], ...] = (
    (re.compile(r"!([012])"), lambda found: str(2 - int(found[1]))),
    (re.compile(r"\(([012])\)"), lambda found: found[1]),
    (re.compile(r"(?<!!)([012])&&([012])"), lambda found: min(found.groups())),
    (re.compile(r"(?<![!&])([012])\|\|([012])(?!&)"), lambda found: max(found.groups())),
)
_LONGEST = 400


def _trait(name: str, kinds: list[Type]) -> bool | None:
    if not kinds or not all(each.is_known for each in kinds):
        return None
    kind = kinds[0]
    if name in ("reference", "lvalue_reference"):
        return bool(kind.reference)
    if any(each.family is Family.FOREIGN and not each.pointers for each in kinds):
        return None
    if name == "pointer":
        return kind.pointers > 0 and not kind.reference
    family = None if kind.pointers or kind.reference else kind.family
    if name == "enum":
        return family is Family.ENUM
    if any(each.family is Family.NUMBER and each.name not in library.NUMBERS.values() for each in kinds):
        return None
    if name in ("same", "same_as") and kinds[1:]:
        return matches(kinds[:1], kinds[1:]) and (kind.const, kind.reference) == (kinds[1].const, kinds[1].reference)
    is_number, is_unsigned = (
        family is Family.NUMBER,
        kind.name.startswith(("unsigned", "bool", "char8", "char16", "char32")),
    )
    is_whole = is_number and kind.name not in _FRACTIONS
    return {
        "arithmetic": is_number,
        "integral": is_whole,
        "floating_point": is_number and not is_whole,
        "signed": is_number and not is_unsigned,
        "unsigned": is_whole and is_unsigned,
        "signed_integral": is_whole and not is_unsigned,
        "unsigned_integral": is_whole and is_unsigned,
    }.get(name)


def holds(condition: str, meaning: Callable[[str], Type]) -> bool | None:
    """None if that cannot be told. `meaning` gives the type that a text names."""

    def value(found: re.Match[str]) -> str:
        name = found[0].partition("<")[0]
        # The project's own trait of that name may say anything.
        if "::" not in name and meaning(name.removesuffix("_v")).records:
            return _MAYBE
        kinds = [meaning(text) for listed in read_type(f"f{found[2]}").arguments for text in listed]
        return {False: _NO, None: _MAYBE, True: _YES}[_trait(found[1], kinds)]

    text, before = _TRAIT.sub(value, condition).replace(" ", "") if len(condition) < _LONGEST else "", None
    while text != before:
        before = text
        for step, result in _STEPS:
            text = step.sub(result, text)
    return {_NO: False, _YES: True}.get(text)
