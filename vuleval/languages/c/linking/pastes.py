"""Which macros can paste a given name together with `##`, and from which arguments."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice, product

from vuleval.languages.c.linking.concordance import Concordance
from vuleval.languages.c.linking.survey import PASTES, Kind
from vuleval.languages.c.linking.templates import Use, Word, uses_of
from vuleval.languages.c.summaries import Macro

# In a shape these stand for any argument, and for a macro's numeric value.
ARGUMENT, _NUMBER = "?", "#"
_MOST_SPELLINGS = 64
_MOST_PARAMETERS = 64


class Shape:
    """Names such as `read_?`, with the macros that paste them."""

    def __init__(self, pieces: tuple[str, ...]) -> None:
        self.pieces = pieces
        self.head, self.tail = ("" if piece in (ARGUMENT, _NUMBER) else piece for piece in (pieces[0], pieces[-1]))
        self.has_letters = any(map(str.isalpha, "".join(pieces)))
        # Each with the parameters that it pastes.
        self.words: set[tuple[str, Word]] = set()
        self.unfollowed: list[tuple[str, Word]] = []
        # Macros that hand one of those on, so that nothing is known of the arguments that it gets.
        self.handing_on: set[str] = set()

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        runs = ((piece, len(list(run))) for piece, run in groupby(self.pieces))
        wild = {ARGUMENT: ".", _NUMBER: r"\d"}
        return re.compile("".join(f"{wild[it]}{{{count},}}" if it in wild else re.escape(it) for it, count in runs))

    @cached_property
    def macros(self) -> frozenset[str]:
        """They are all known once a name has matched."""
        return frozenset(macro for macro, _ in self.words)

    def fillings(self, name: str, is_written: Callable[[str], object], at: int = 0) -> Iterator[tuple[str, ...]]:
        """Each list of arguments that gives the name. Numbers are left out, as any macro may stand for one."""
        if at == len(self.pieces):
            yield from [] if name else [()]
        elif (piece := self.pieces[at]) not in (ARGUMENT, _NUMBER):
            yield from self.fillings(name[len(piece) :], is_written, at + 1) if name.startswith(piece) else ()
        else:
            following = self.pieces[at + 1] if at + 1 < len(self.pieces) else None
            fixed = "" if following in (ARGUMENT, _NUMBER, None) else following
            for end in range(1, len(name)) if following else [len(name)]:
                given = name[:end]
                if not name.startswith(fixed or "", end):
                    continue
                if given.isdigit():
                    yield from self.fillings(name[end:], is_written, at + 1)
                elif piece == ARGUMENT and given and is_written(given):
                    yield from ((given, *rest) for rest in self.fillings(name[end:], is_written, at + 1))


class Pastes:
    """`users` gives the macros that use a name. A shape is followed up through them only once a name fits it."""

    def __init__(self, concordance: Concordance, users: Callable[[str], Iterable[tuple[str, Macro]]]) -> None:
        self._concordance, self._users = concordance, users
        self._shapes: dict[tuple[str, ...], Shape] = {}
        # By their fixed start, or else their fixed end, or else under the empty text.
        self._by_head: dict[str, list[Shape]] = defaultdict(list)
        self._by_tail: dict[str, list[Shape]] = defaultdict(list)
        for _, macro in concordance.macros(Kind.TRAIT, PASTES, "##"):
            for use in uses_of(macro.parameters, macro.body):
                if len(use.word) > 1:
                    self._add(macro.name, use.word)

    def _add(self, macro: str, word: Word) -> None:
        marked = "".join(piece if isinstance(piece, str) else ARGUMENT for piece in word)
        pieces = re.findall(r"[?#]|[^?#]+", marked)
        if not (shape := self._shapes.get(key := tuple(pieces))):
            shape = self._shapes[key] = Shape(key)
            (self._by_head[shape.head] if shape.head else self._by_tail[shape.tail]).append(shape)
        if (macro, word) not in shape.words:
            shape.words.add((macro, word))
            if ARGUMENT in pieces:
                shape.unfollowed.append((macro, word))

    def shapes(self, name: str) -> list[Shape]:
        """Those that the name fits."""
        while True:
            near = [self._by_head.get(name[: at + 1], ()) for at in range(len(name))]
            near += [self._by_tail.get(name[at:], ()) for at in range(len(name) + 1)]
            found = [it for each in near for it in each if name.endswith(it.tail) and it.pattern.fullmatch(name)]
            if not any(shape.unfollowed for shape in found):
                return found
            for shape in found:
                while shape.unfollowed:
                    self._follow(shape, *shape.unfollowed.pop())

    def _follow(self, shape: Shape, paster: str, word: Word) -> None:
        for _, macro in self._users(paster):
            uses = uses_of(macro.parameters, macro.body)
            for use in (use for use in uses if use.word == (paster,)):
                if use.lists:
                    choices = [self._given(piece, use, len(macro.parameters or ()) - 1) for piece in word]
                    for parts in islice(product(*choices), _MOST_SPELLINGS):
                        self._add(macro.name, sum(parts, ()))
                elif use.last and macro.parameters is None:
                    self._add(macro.name, word)
                elif use.last or any((paster,) in words for other in uses for words in other.lists):
                    shape.handing_on.add(macro.name)

    def _given(self, piece: str | int, use: Use, rest: int) -> Sequence[Word]:
        """What a piece may become in that use. The last parameter, `rest`, takes all arguments that are left."""
        words = use.lists[0]
        if isinstance(piece, str):
            return [(piece,)]
        if piece >= len(words):
            later = rest + piece - len(words) + 1
            return [(later,)] if words[-1:] == ((rest,),) and later < _MOST_PARAMETERS else []
        if len(word := words[piece]) != 1 or not isinstance(word[0], str):
            return [word] if word else []
        names = [word[0]]
        for known in islice(names, _MOST_SPELLINGS):
            macros = (macro for _, macro in self._concordance.macros(Kind.WORDY_MACRO, known) if macro.name == known)
            names += sorted({macro.body[0] for macro in macros if len(macro.body) == 1} - {*names})
        return [(name,) for name in names + [_NUMBER] * any(map(self._concordance.may_be_macro, names))]
