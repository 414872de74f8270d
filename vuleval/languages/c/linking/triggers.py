"""Runs macros backwards: what must a function write for it to end in a call to a given name?

The answer may hold too much but never too little. It only narrows the search for callers; the linker decides.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from vuleval.languages.c.linking.files import Replacement, made_by_macro
from vuleval.languages.c.linking.templates import uses_of
from vuleval.languages.c.summaries import Call

Key = TypeVar("Key")


@dataclass
class Leads:
    # Writing one of these may be enough.
    names: set[str] = field(default_factory=set)
    # Macros that can paste one of the names together, if an argument is among the pieces.
    pasters: set[str] = field(default_factory=set)
    pieces: set[str] = field(default_factory=set)

    def admit(self, call: Call, is_macro: bool) -> bool:
        name, arguments = call.name, call.arguments or ()
        if "(" in name and (made := made_by_macro(name)):
            name, arguments, is_macro = made[0], made[1] + arguments, True
        if name in self.names or not is_macro:
            return name in self.names
        if name in self.pasters and not self.pieces.isdisjoint(arguments):
            return True
        return not (self.names.isdisjoint(arguments) and self.pasters.isdisjoint(arguments))


class _Macros(Generic[Key]):
    """Macro names by key. Several files may give the same pair, so they are counted."""

    def __init__(self) -> None:
        self.by_key: dict[Key, dict[str, int]] = {}

    def count(self, key: Key, macro: str, step: int) -> None:
        macros = self.by_key.setdefault(key, {})
        if count := macros.get(macro, 0) + step:
            macros[macro] = count
        elif len(macros) > 1:
            del macros[macro]
        else:
            del self.by_key[key]

    def under(self, keys: Iterable[Key]) -> set[str]:
        return {macro for key in self.by_key.keys() & keys for macro in self.by_key[key]}


class Triggers:
    def __init__(self) -> None:
        self._calling: _Macros[str] = _Macros()
        # Those that call with something made of their own parameters.
        self._forwarding: _Macros[str] = _Macros()
        # Under None, the object-like macros that use any name, and so are more than constants.
        self._wordy: _Macros[None] = _Macros()
        self._mentioning: _Macros[str] = _Macros()
        self._handing_on: _Macros[str] = _Macros()
        self._standing_for: _Macros[str] = _Macros()
        # By the fixed text at the two ends of what they paste.
        self._pasting: _Macros[tuple[str, str]] = _Macros()

    def replace(self, before: set[Replacement], after: set[Replacement]) -> None:
        for step, macros in ((-1, before - after), (1, after - before)):
            for name, parameters, body in macros:
                self._count(name, parameters, body, step)

    def _count(self, macro: str, parameters: tuple[str, ...] | None, body: tuple[str, ...], step: int) -> None:
        if parameters is None and len(body) == 1:
            self._standing_for.count(body[0], macro, step)
            # Most macros are numbers, which use nothing.
            if "0" <= body[0][0] <= "9":
                return
        uses = uses_of(parameters, body)
        if uses and parameters is None:
            self._wordy.count(None, macro, step)
        for use in uses:
            fixed = [piece if isinstance(piece, str) else "" for piece in use.word]
            if all(fixed):
                (self._calling if use.lists else self._mentioning).count("".join(fixed), macro, step)
            elif len(fixed) > 1:
                self._pasting.count((fixed[0], fixed[-1]), macro, step)
            for piece in {piece for words in use.lists for word in words for piece in word}:
                if isinstance(piece, str):
                    self._handing_on.count(piece, macro, step)
                elif all(fixed):
                    self._forwarding.count("".join(fixed), macro, step)

    def wordy(self, names: Iterable[str]) -> set[str]:
        """Those that may come to a call with no arguments after them, as a constant cannot."""
        return self._wordy.by_key.get(None, {}).keys() & names

    def leads(self, wanted: Iterable[str]) -> Leads:
        leads = Leads()
        names, pasters = set(wanted), set[str]()
        while names or pasters:
            leads.names |= names
            leads.pasters |= pasters
            # A macro that takes a paster as an argument may give it anything.
            next_names = self._calling.under(names) | self._mentioning.under(names | pasters)
            next_pasters = self._forwarding.under(pasters)
            pieces = set()
            for ends, middle in self._pasted(names | pasters):
                next_pasters.update(self._pasting.by_key[ends])
                pieces.update([middle[:end] for end in range(1, len(middle) + 1)])
            while pieces := pieces - leads.pieces:
                leads.pieces |= pieces
                pieces = self._standing_for.under(pieces)
            next_names |= self._handing_on.under(leads.pieces) & (leads.pasters | self._calling.under(leads.pasters))
            names, pasters = next_names - leads.names, next_pasters - leads.pasters
        return leads

    def _pasted(self, names: set[str]) -> Iterator[tuple[tuple[str, str], str]]:
        """(the fixed ends, what arguments must supply) for each way to paste one of the names."""
        joined = "\n" + "\n".join(names) + "\n"
        for head, tail in self._pasting.by_key:
            if f"\n{head}" in joined and f"{tail}\n" in joined:
                for name in names:
                    if name.startswith(head) and name.endswith(tail) and len(name) > len(head) + len(tail):
                        yield (head, tail), name[len(head) : len(name) - len(tail)]
