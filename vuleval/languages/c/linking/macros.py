"""Expands the macros that a place in a file sees, as far as calls go."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice, product
from typing import NamedTuple

from vuleval.languages.c.linking.expressions import called_with
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.heads import only_heads
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.templates import UNKNOWN_ARGUMENTS, Use, Word, Words, fields_of, heads_of, uses_of
from vuleval.languages.c.summaries import Call, Macro, arguments_in

Arguments = tuple[str, ...]

# Metaprogramming libraries expand without practical end.
MOST_STEPS = 2000
# Of a name or an argument list, either of which a macro can double at each step.
_LONGEST = 1024
# An argument that stands for any other, to learn whether the arguments matter at all.
_PROBE = "?"
_DEEPEST_SPECIFIER = 3
_DEEPEST_DEFINITION = 4
_MOST_PARTS = 32
_PARAMETER = re.compile(r"(?<![\w$])\$(\d{1,4})")


class Reference(NamedTuple):
    """A call with its macros expanded."""

    name: str
    # How many arguments it has, if that is known.
    arity: int | None
    qualifier: str = ""
    receiver: str | None = None
    # These two are as in a Call.
    written: str = ""
    usings: str = ""


class Expansion(NamedTuple):
    references: tuple[Reference, ...]
    cut_short: bool
    needs_arguments: bool


class _Step(NamedTuple):
    name: str
    lists: tuple[Arguments, ...]
    qualifier: str
    receiver: str | None
    written: str


class Expander:
    """A macro with several visible definitions is expanded by each, as any `#if` branch may be the one built."""

    def __init__(self, index: Index, file: SourceFile, line: int, contested: set[str]) -> None:
        self._index = index
        self._file = file
        self._line = line
        self._contested = contested
        self._visible: dict[str, list[Macro]] = {}
        self._defining: dict[tuple[str, int], bool] = {}
        self._expansions: dict[tuple[str, tuple[Arguments, ...]], Expansion] = {}
        # By the name and the length of each argument list.
        self._general: dict[tuple[str | int, ...], Expansion] = {}

    def visible(self, name: str) -> list[Macro]:
        if not self._index.concordance.may_be_macro(name):
            return []
        if name not in self._visible:
            self._visible[name] = [
                macro
                for path in sorted(macro_homes(self._index, self._file, name))
                for macro in (self._own(name) if path == self._file.path else self._index.files[path].macros[name])
            ]
            if self._file.is_table and (
                writing := [it for it in self._visible[name] if heads_of(it.parameters, it.body)]
            ):
                self._visible[name] = writing
        return self._visible[name]

    @property
    def consulted(self) -> Iterable[str]:
        """The macros that its answers so far rest on."""
        return self._visible.keys()

    def _own(self, name: str) -> list[Macro]:
        """Definitions above this place, less those that a function used before the name was defined anew."""
        macros = self._file.macros[name]
        if name not in self._contested:
            return macros
        above = [macro for macro in macros if macro.line <= self._line]
        if len(above) < 2:
            return above
        ends = [user.definition.end_line for user, _ in self._file.users({name})]
        spent = max((end for end in ends if end < above[-1].line), default=0)
        return [macro for macro in above if macro.line > spent]

    def expand(self, name: str, lists: tuple[Arguments, ...]) -> Expansion:
        """Every call that `name`, followed by these argument lists, can come to; the call as written is one."""
        shape: tuple[str | int, ...] = name, *map(len, lists)
        if not (general := self._general.get(shape)):
            general = self._remembered(name, tuple((_PROBE,) * len(arguments) for arguments in lists))
            self._general[shape] = general
        return self._remembered(name, lists) if general.needs_arguments else general

    def names_made(self, name: str, arguments: Arguments) -> list[str]:
        """What a function defined as `name(arguments)` is really called."""
        # The macro may supply the parameter list as well, as in `#define HANDLER(x) on_##x(int code)`.
        references = _Heads(self)._remembered(name, (arguments, ())).references
        made = [found.name for found in references if "(" not in found.name and not self.visible(found.name)]
        return [found for found in dict.fromkeys(made) if any(argument in found for argument in arguments if argument)]

    def defined_by(self, name: str, arguments: Arguments) -> Iterator[tuple[str, bool]]:
        """The functions that a use of the macro defines whole, and whether each is static."""
        for macro, given in islice(self._defining_uses(name, arguments, _DEEPEST_DEFINITION), MOST_STEPS):
            for qualifier, word, static in heads_of(macro.parameters, macro.body):
                owner = _filled(qualifier, given) + "::" * bool(qualifier)
                yield from ((owner + each, static) for each in self._spellings(word, given)[:1])

    def _defining_uses(self, name: str, arguments: Arguments, depth: int) -> Iterator[tuple[Macro, Arguments]]:
        for macro in self.visible(name) if self._may_define(name, depth) else ():
            yield macro, arguments
            for use in _outer_calls(macro):
                inner = _fill(use.lists[0], arguments, len(macro.parameters or ()) - 1)
                yield from self._defining_uses(str(use.word[0]), inner, depth - 1)

    def _may_define(self, name: str, depth: int) -> bool:
        if (name, depth) not in self._defining:
            self._defining[name, depth] = depth > 0 and any(
                heads_of(macro.parameters, macro.body)
                or any(self._may_define(str(use.word[0]), depth - 1) for use in _outer_calls(macro))
                for macro in self.visible(name)
            )
        return self._defining[name, depth]

    def _remembered(self, name: str, lists: tuple[Arguments, ...]) -> Expansion:
        if (name, lists) not in self._expansions:
            written = f"({', '.join(f'${at}' for at in range(len(lists[0])))})" if lists and self._file.cpp else ""
            self._expansions[name, lists] = self._expand(_Step(name, lists, "", None, written))
        return self._expansions[name, lists]

    def _expand(self, first: _Step) -> Expansion:
        references = []
        needs_arguments = False
        seen = {first}
        pending: list[tuple[_Step, tuple[str, ...]]] = [(first, ())]
        for step, active in islice(pending, MOST_STEPS):
            if _PROBE in step.name:
                needs_arguments |= bool(step.lists) or step.name != _PROBE
                continue
            if step.lists:
                arity = None if step.lists[0] == UNKNOWN_ARGUMENTS else len(step.lists[0])
                references.append(Reference(step.name, arity, *step[2:]))
            if len(step.lists) > 1:
                # The literal spelling, for a function that is itself defined as `PREFIX(name)`.
                spelled = f"{step.name}({', '.join(step.lists[0])})"
                needs_arguments |= _PROBE in spelled
                references.append(Reference(spelled, len(step.lists[1]), step.qualifier, step.receiver))
            # As in the preprocessor, a macro is not expanded inside itself.
            for macro in self.visible(step.name) if step.name not in active else ():
                for inner in self._replace(macro, step):
                    if inner not in seen:
                        seen.add(inner)
                        pending.append((inner, (*active, step.name)))
        return Expansion(tuple(dict.fromkeys(references)), len(pending) > MOST_STEPS, needs_arguments)

    def _replace(self, macro: Macro, step: _Step) -> Iterator[_Step]:
        if macro.parameters is None:
            arguments: Arguments = ()
            following = step.lists
        elif step.lists:
            arguments, following = step.lists[0], step.lists[1:]
        else:
            return
        rest = len(macro.parameters or ()) - 1
        values = _values_in(step.written) if step.written else []
        for use in (
            uses_of(macro.parameters, macro.body, True) if self._file.cpp else uses_of(macro.parameters, macro.body)
        ):
            lists = tuple([_fill(words, arguments, rest) for words in use.lists]) if use.lists else ()
            qualifier, receiver, written = use.qualifier, use.receiver, use.written
            if self._file.cpp:
                qualifier, written = _filled(qualifier, values, rest), _filled(written, values, rest)
                receiver = receiver and _filled(receiver, values, rest)
                written = step.written if macro.parameters is None and use.last and not use.lists else written
            if use.last:
                lists += following
                qualifier, receiver = qualifier or step.qualifier, step.receiver if receiver is None else receiver
            for name in self._spellings(use.word, arguments):
                if lists or _PROBE in name or self.visible(name):
                    yield _Step(name, lists, qualifier, receiver, written)

    def _spellings(self, word: Word, arguments: Arguments) -> list[str]:
        if len(word) == 1:
            name = _join(word, arguments)
            return [name] if name else []
        # An argument that is itself a macro is replaced first if it came through another macro, so try both.
        choices = [[piece] if isinstance(piece, str) else self.renamings(_join((piece,), arguments)) for piece in word]
        return ["".join(pieces) for pieces in islice(product(*choices), 64) if all(pieces)]

    def renamings(self, name: str) -> list[str]:
        """The name, and every single name that object-like macros turn it into."""
        names = [name]
        for known in names:
            bodies = [macro.body for macro in self.visible(known) if macro.parameters is None]
            names += dict.fromkeys(b[0] for b in bodies if len(b) == 1 and b[0] not in names)
        return names


@lru_cache(maxsize=1 << 14)
def _outer_calls(macro: Macro) -> list[Use]:
    """Those that may define functions in their turn: all but the ones in the blocks of its own functions."""
    body = macro.body
    if "{" in body and "struct" not in body:
        depths = accumulate((token == "{") - (token == "}") for token in body)
        body = tuple([token for token, depth in zip(body, depths, strict=True) if depth == (token == "{")])
    uses = uses_of(macro.parameters, body)
    calls = [use for use in uses if use.lists and use.lists[0] != (UNKNOWN_ARGUMENTS,)]
    return [use for use in calls if len(use.word) == 1][:_MOST_PARTS]


def _values_in(written: str) -> list[str]:
    """A template has lost the brackets around each parameter, so those that need them get them here."""
    parts = called_with(written)[1] or ()
    return [f"({' '.join(part)})" if part and part[0][0] in "*&(" else " ".join(part) for part in parts]


def _filled(text: str, values: Sequence[str], rest: int = -1) -> str:
    def value(found: re.Match[str]) -> str:
        at = int(found[1])
        return ", ".join(values[at : None if at == rest else at + 1]) if values else "`?`"

    filled = _PARAMETER.sub(value, text) if "$" in text else text
    return filled if len(filled) <= _LONGEST else ""


def reference_of(call: Call) -> Reference:
    """For a call that no macro stands in."""
    return Reference(call.name, None if call.arguments is None else len(call.arguments), *call[4:])


def with_arguments_of(reference: Reference, call: Call) -> Reference:
    """Puts in the expressions that the call of the macro gives."""
    values, receiver = _values_in(call.written), reference.receiver
    written = "" if reference.name == call.name and not values else _filled(reference.written, values)
    qualifier = _filled(reference.qualifier, values).replace(" ", "")
    return Reference(*reference[:2], qualifier, receiver and _filled(receiver, values), written, call.usings)


def fields_made(macro: Macro, group: str) -> Iterator[tuple[str, str]]:
    """The name and the type of each variable that a use with these arguments declares."""
    for word, kind in fields_of(macro.parameters, macro.body):
        yield _join(word, arguments_in(group)), _filled(kind, _values_in(group)) if "$" in kind else kind


class _Heads(Expander):
    """Sees only the heads that macros write, as neither what a wrapper calls nor a parameter's type is such a name."""

    def __init__(self, whole: Expander) -> None:
        super().__init__(whole._index, whole._file, whole._line, whole._contested)
        self._whole = whole

    def visible(self, name: str) -> list[Macro]:
        return [macro._replace(body=only_heads(macro.body)) for macro in self._whole.visible(name)]


def macro_homes(index: Index, file: SourceFile, name: str) -> set[str]:
    """The files whose definitions of a macro this file sees."""
    if not index.concordance.may_be_macro(name):
        return set()
    found = index.macro_paths.among(name, index.includes.unit(file.path))
    # An included source file is a template, whose own definitions are defaults that its includer overrides.
    if not found or not file.header:
        found |= index.macro_paths.among(name, index.includes.surroundings(file.path))
    return found


def is_static(index: Index, function: IndexedFunction) -> bool:
    """Whether it is written `static`, or with a macro that means so in every `#if` branch."""

    def means_static(word: str, active: tuple[str, ...]) -> bool:
        if word == "static" or word in active or len(active) > _DEEPEST_SPECIFIER:
            return word == "static"
        bodies = [m.body for home in macro_homes(index, function.file, word) for m in index.files[home].macros[word]]
        return bool(bodies) and all(any(means_static(t, (*active, word)) for t in body[:4]) for body in bodies)

    definition = function.definition
    return definition.static or any(means_static(word, ()) for word in definition.specifiers)


def _join(word: Word, arguments: Arguments) -> str:
    pieces = [piece if isinstance(piece, str) else "".join(arguments[piece : piece + 1]) for piece in word]
    return "".join(pieces)[:_LONGEST] if all(pieces) else ""


def _fill(words: Words, arguments: Arguments, rest: int) -> Arguments:
    """An argument list with the parameters replaced. The last parameter takes all arguments that are left."""
    filled: list[str] = []
    for word in words:
        filled += arguments[rest:] if word == (rest,) else [_join(word, arguments)]
    return tuple(filled[:_LONGEST])
