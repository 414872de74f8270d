"""Chooses between a class template and the classes that are written for some of its arguments."""

import re
from collections.abc import Callable, Sequence

from vuleval.languages.c.linking.traits import holds
from vuleval.languages.c.linking.types import Bindings, Family, Record, Type, deduced, generic, matches, read_type

# The type that a text names in the head of a class.
Meaning = Callable[[Record, str, Bindings], Type]

_SWITCH = re.compile(r"(?:typename )?(?:std::)?enable_if(?:_t)?<(.*?)(?:, ?void)?>(?:::type)?")


def bindings_of(record: Record, arguments: Sequence[Type]) -> Bindings:
    names, texts = record.declared.generics, record.declared.arguments or record.declared.generics
    return tuple(
        [
            pair
            for text, given in zip(texts, arguments, strict=False)
            for pair in ([(text, given)] if text in names else deduced(text, given, names))
        ]
    )


def specialised(records: tuple[Record, ...], arguments: Sequence[Type], meaning: Meaning) -> tuple[Record, ...]:
    """One that takes these arguments replaces the template, and one for others is no rival."""
    verdicts = {each: _takes(each, arguments, meaning) for each in records if each.declared.arguments}
    sure = [each for each, verdict in verdicts.items() if verdict]
    whole = [each for each in sure if not each.declared.generics]
    return tuple(whole or sure or [each for each in records if verdicts.get(each) is None] or records)


def _takes(record: Record, arguments: Sequence[Type], meaning: Meaning) -> bool | None:
    names = record.declared.generics
    bindings = (*[(name, generic(name)) for name in names], *bindings_of(record, arguments)[::-1])

    def named(text: str) -> Type:
        return meaning(record, text, bindings)

    verdicts = []
    for at, text in enumerate(record.declared.arguments):
        if switch := _SWITCH.fullmatch(text):
            verdicts.append(holds(switch[1], named))
        elif at < len(arguments):
            verdicts.append(_fits(text, named(text), arguments[at], names))
        elif names:
            verdicts.append(None)
    return False if False in verdicts else None if None in verdicts else True


def _fits(text: str, wanted: Type, given: Type, names: Sequence[str]) -> bool | None:
    written = read_type(text)
    is_free = len(written.parts) == 1 and written.parts[0] in names
    if text in names and not given.is_known:
        return True
    if not given.is_known or (is_free and given.family is Family.FOREIGN and written.pointers > given.pointers):
        return None
    if is_free and (written.pointers > given.pointers or written.const > given.const):
        return False
    if text not in names and (bool(wanted.reference), wanted.const) != (bool(given.reference), given.const):
        return False
    return matches([wanted], [given])
