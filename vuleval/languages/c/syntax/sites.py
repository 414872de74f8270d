"""Finds calls and names in a repaired body by their spelling alone, for the places that the grammar cannot read."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from vuleval.languages.c.summaries import arguments_in
from vuleval.languages.c.syntax.blocks import DIRECTIVE_MARK
from vuleval.languages.c.tokens import LETTER, WORD, pattern
from vuleval.languages.c.words import CPP_KEYWORDS, spelled

# These read the text backwards from a bracket, so that a search starts only where there is one.
_BACKWARD_WORD = rf"[{LETTER}0-9]++"
_CALLED = pattern(rf"\(\s*+({_BACKWARD_WORD})")
_BACKWARD_GROUP = (
    r"[)\]][^()\[\];]*+(?:[)\]][^()\[\];]*+(?:[)\]][^()\[\];]*+[(\[][^()\[\];]*+)*+[(\[][^()\[\];]*+)*+[(\[]"
)
_ACCESS = r"\s*+(?:\.(?!\.)|>-)\s*+"
_OPERAND = rf"(?:{_BACKWARD_GROUP}){{0,4}}+(?:{_BACKWARD_WORD}(?<!nruter))?"
_OBJECT = pattern(rf"{_ACCESS}{_OPERAND}(?:(?:{_ACCESS}|::){_OPERAND}){{0,16}}+")
_QUALIFIER = pattern(rf"(?:\s*+::\s*+(?:{_BACKWARD_WORD})?){{1,16}}+")
_PUNCTUATION = pattern(r"[(){}\[\],;]")
_NAME_OR_LINE = pattern(rf"\n|(?:\.|->)\s*+{WORD}|[{LETTER}0-9]++(?:\s*+\()?")
_SINGLE_NAME = pattern(rf"\s*+([{LETTER}0-9]++)\s*+")
_BRACE = pattern("[{}]")
_PLAIN_ARGUMENTS = pattern(rf"\([^()\[\]{{}}<{DIRECTIVE_MARK}]{{0,120}}+\)")
_BLANK = pattern(r"\s*+")
_DIRECTIVE = pattern(DIRECTIVE_MARK)


class BodyText:
    def __init__(self, source: str) -> None:
        self.source = source
        self._backwards = source[::-1]
        self._line_ends = list(accumulate(len(line) + 1 for line in source.split("\n")))

    def line(self, position: int) -> int:
        return bisect_left(self._line_ends, position + 1)

    def sites(self) -> Iterator[tuple[str, int, int]]:
        """Each name with an opening bracket after it, with where it starts and where that stands."""
        size = len(self.source)
        for found in _CALLED.finditer(self._backwards):
            yield found[1][::-1], size - found.end(), size - found.start() - 1

    def object_before(self, position: int) -> int | None:
        """None unless `.` or `->` comes before, and then where the object begins."""
        found = _OBJECT.match(self._backwards, len(self.source) - position)
        return len(self.source) - found.end() if found else None

    def qualifier_before(self, position: int) -> str:
        found = _QUALIFIER.match(self._backwards, len(self.source) - position)
        if not found:
            return ""
        names = "".join(found[0][::-1].split()).split("::")
        return "::".join(name for name in names if name and name not in CPP_KEYWORDS) or "::"

    @cached_property
    def _separators(self) -> dict[int, list[int]]:
        """For each round bracket that closes: where it opens, its own commas, and where it closes."""
        closed: dict[int, list[int]] = {}
        stack: list[list[int]] = []
        for found in _PUNCTUATION.finditer(self.source):
            mark, at = found[0], found.start()
            if mark in "([{":
                stack.append([at])
            elif not stack:
                continue
            elif mark == ",":
                stack[-1].append(at)
            elif mark == ")" and self.source[stack[-1][0]] == "(":
                closed[stack[-1][0]] = [*stack[-1], at]
                stack.pop()
            elif mark in "]}":
                while stack and self.source[stack.pop()[0]] == "(":
                    pass
        return closed

    def plain_arguments(self, bracket: int) -> tuple[str, ...] | None:
        """The quick way, for the many short lists in which every comma ends an argument."""
        found = _PLAIN_ARGUMENTS.match(self.source, bracket)
        return arguments_in(found[0]) if found else None

    def arguments(self, bracket: int) -> tuple[tuple[str, ...] | None, int]:
        """The arguments that follow an opening bracket, and where they end."""
        marks = self._separators.get(bracket)
        if marks is None:
            return None, bracket + 1
        if len(marks) == 2 and _BLANK.fullmatch(self.source, bracket + 1, marks[1]):
            return (), marks[1] + 1
        if self.has_directive(bracket, marks[-1]):
            return None, marks[-1] + 1
        return tuple(self.single_name(a + 1, b) for a, b in pairwise(marks)), marks[-1] + 1

    @cached_property
    def _blocks(self) -> tuple[list[int], list[int]]:
        """Where each brace is, and where the block ends that the text just before it is in."""
        braces = [found.start() for found in _BRACE.finditer(self.source)]
        ends, stack = [len(self.source)], [len(self.source)]
        for at in reversed(braces):
            if self.source[at] == "}":
                stack.append(at)
            elif len(stack) > 1:
                stack.pop()
            ends.append(stack[-1])
        return braces, ends[::-1]

    def block_end(self, position: int) -> int:
        braces, ends = self._blocks
        return ends[bisect_left(braces, position)]

    @cached_property
    def _directives(self) -> list[int]:
        return [found.start() for found in _DIRECTIVE.finditer(self.source)]

    def has_directive(self, start: int, end: int) -> bool:
        marks = self._directives
        return bool(marks) and bisect_left(marks, start) != bisect_left(marks, end)

    def single_name(self, start: int, end: int) -> str:
        found = _SINGLE_NAME.fullmatch(self.source, start, end)
        return spelled(found[1]) if found else ""

    def names(self, first_line: int) -> dict[str, list[int]]:
        """The lines of each word that is neither called nor a member. Numbers and other scraps are among the keys."""
        lines: dict[str, list[int]] = {}
        line = first_line
        for word in _NAME_OR_LINE.findall(self.source):
            if "\n" in word:
                line += word.count("\n")
            elif word not in lines:
                lines[word] = [line]
            elif lines[word][-1] != line:
                lines[word].append(line)
        return lines
