"""Finds the lines that match a pattern, with RE2, whose time is linear in the text. Arrow brings it along."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from vuleval.methods.agent.trees import File, Tree

# Of the thread's own time in RE2. A busy machine must not change an answer, or a resumed episode would go another way.
_MOST_SECONDS = 3.0
_LONGEST_PATTERN = 1000
# RE2 takes at worst a step for each byte and each part of the pattern with its repetitions written out.
_MOST_PARTS = 20_000
_STEPS_AT_ONCE = 200_000_000
_BLOCK, _LARGEST_BLOCK, _MOST_BLOCKS_AT_ONCE = 2048, 16384, 256
_COUNT = re.compile(r"(\)?)\{(?:\d{1,9},)?(\d{1,9}),?\}")
_PART = re.compile(
    r"(?s)(\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\(\?[a-zA-Z-]*\)|\((?:\?(?:P?<\w+>|[a-zA-Z-]*:))?|.)"
    r"((?:[*+?]|\{\d+,?\d*\})*)"
)
# A text can match only if, for one of the alternatives, it has each of the words and meets each of the groups.
_Needs: TypeAlias = list[list["bytes | _Needs"]]


class BadCall(Exception):
    """What the model is told in place of a tool's output. It says how to mend the call."""


def _needs(parts: Iterator[tuple[str, str]]) -> _Needs:
    """Reads up to the end of the group."""
    alternatives: _Needs = [[]]
    word = ""
    for part, repeats in parts:
        optional = bool(repeats.strip("+"))
        is_letter = len(part) == 1 and part.isascii() and (part.isalnum() or part == "_")
        word += part * (is_letter and not optional)
        if repeats or not is_letter:
            alternatives[-1] += [word.lower().encode()] * bool(word)
            word = ""
        if part == "|":
            alternatives.append([])
        elif part[0] == "(" and part[-1] != ")":
            alternatives[-1].append(_needs(parts))
        elif part == ")":
            return [[]] if optional else alternatives
    alternatives[-1] += [word.lower().encode()] * bool(word)
    return alternatives


def _meets(words: bytes, needs: _Needs) -> bool:
    for alternative in needs:
        for need in alternative:
            if not (need in words if isinstance(need, bytes) else _meets(words, need)):
                break
        else:
            return True
    return False


class _Block(NamedTuple):
    path: str
    first: int
    text: bytes


def _blocks(path: str, text: bytes) -> Iterator[_Block]:
    """Whole lines, unless one alone is too long."""
    start, first = 0, 1
    while start < len(text):
        end = text.find(b"\n", start + _BLOCK, start + _LARGEST_BLOCK) + 1 or start + _LARGEST_BLOCK
        # Never inside a character.
        while end < len(text) and text[end] & 0xC0 == 0x80:
            end += 1
        yield _Block(path, first, text[start:end])
        start, first = end, first + text.count(b"\n", start, end)


class Search:
    def __init__(self, pattern: str) -> None:
        counts = _COUNT.findall(pattern[:_LONGEST_PATTERN])
        # RE2 itself refuses counts within counts that come to more than a thousand.
        copies = min(math.prod(max(int(count), 1) for group, count in counts if group), 1000)
        parts = copies * (len(pattern) + sum(int(count) for group, count in counts if not group))
        if len(pattern) > _LONGEST_PATTERN or parts > _MOST_PARTS or pattern.count("(") > 100:
            raise BadCall("the pattern is too large. Shorten it, and write + or * in place of {n,m}.")
        self._pattern, self._seconds = pattern, 0.0
        self._bytes_at_once = min(_STEPS_AT_ONCE // max(parts, 1), _MOST_BLOCKS_AT_ONCE * _BLOCK)
        try:
            self._matching([b""])
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise BadCall(
                f"{error}. The syntax is RE2's, without look-around or back-references. Write \\( for a plain bracket."
            ) from None
        # These escapes are followed by letters or digits that do not stand for themselves.
        self._needs = [[]] if re.search(r"\\[QpPx\d]", pattern) else _needs(iter(_PART.findall(pattern)))
        # Where a pattern sets its own flags or anchors, a line may match although the block around it does not.
        self._by_line = bool(re.search(r"\\[Az]|\(\?[a-zA-Z]*-", pattern))

    def _matching(self, texts: Sequence[bytes], flags: str = "") -> list[int]:
        given, started = pa.array(texts, pa.binary()).view(pa.string()), time.thread_time()
        found = pc.indices_nonzero(pc.match_substring_regex(given, flags + self._pattern)).to_pylist()
        self._seconds += time.thread_time() - started
        if self._seconds > _MOST_SECONDS:
            raise BadCall("the search takes too long. Put a plain word in the pattern, or give a narrower path.")
        return found

    def _batches(self, tree: Tree, files: Iterable[File]) -> Iterator[list[_Block]]:
        batch, size = list[_Block](), 0
        for file in files:
            for block in _blocks(file.path, tree.text(file) or b"") if _meets(tree.words(file), self._needs) else ():
                batch.append(block)
                if (size := size + len(block.text)) >= self._bytes_at_once:
                    yield batch
                    batch, size = [], 0
        yield batch

    def lines(self, tree: Tree, files: Iterable[File]) -> Iterator[tuple[str, int, str]]:
        """The path, the number and the text of each."""
        for batch in self._batches(tree, files):
            blocks = batch if self._by_line else [batch[at] for at in self._matching([it.text for it in batch], "(?m)")]
            lines = [
                (path, number, line)
                for path, first, text in blocks
                for number, line in enumerate(text.removesuffix(b"\n").split(b"\n"), first)
            ]
            for at in self._matching([line for _, _, line in lines]):
                yield lines[at][0], lines[at][1], lines[at][2].decode()
