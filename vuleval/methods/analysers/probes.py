"""Makes cppcheck show which functions it examined.

It says nothing about a function under an `#if` that it did not try, or whose head it did not recognise. So each body
gets a block with a planted fault, on the line of its opening brace. Where that is not reported, silence means nothing.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from vuleval.methods.analysers.sources import Source

PROBE_NAME = "vuleval_probe"
# Cppcheck reports this one even without its slow value flow analysis.
_PROBE = f"{{ int {PROBE_NAME}; {PROBE_NAME}++; }}"
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \#(?:\\\r?\n|[^\n])* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | (?P<code>\w+|::|\S)""",
    re.DOTALL | re.VERBOSE,
)
_SPECIFIERS = r"(?:(?:explicit|inline|virtual|constexpr|template < [^()]* >) )*"
_NEEDS_CLASS = re.compile(rf"{_SPECIFIERS}(?:operator \w|(?:~ )?(?P<name>\w+) \()")


def _head(text: str, start: int, stop: int) -> Iterator[re.Match[str]]:
    """A function's tokens up to the brace that opens its body, that one included. Types and tables may stand first."""
    depth, initialisers, previous, data = 0, False, "", False
    for found in _TOKEN.finditer(text, start, stop):
        if not (token := found["code"]):
            continue
        yield found
        initialisers |= token == ":" and depth == 0
        if depth == 0 and token in ("struct", "union", "enum", "class", "=", ";", "("):
            data = token != ";" and (token != "(" or (data and previous in ("__attribute__", "__declspec")))
        if token == "{" and depth <= 0 and not data and not (initialisers and previous not in (")", "}", ".")):
            return
        depth += (token in "({") - (token in ")}")
        previous = token


def _spans(source: Source, text: str) -> Iterator[tuple[int, int]]:
    if not source.tree:
        yield 0, len(text)
        return
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for sample in source.samples:
        lines = source.lines_of(sample)
        start, stop = (starts[min(line, len(starts)) - 1] for line in (lines.start, lines.stop))
        # Its first line may begin with something else, such as the head of its class.
        yield max(start, text.find(sample.code, start, stop)), stop


def with_probes(source: Source, text: str) -> str:
    heads = (list(_head(text, *span)) for span in _spans(source, text))
    places = sorted({head[-1].end() for head in heads if head and head[-1][0] == "{"})
    return _PROBE.join(text[start:stop] for start, stop in zip([0, *places], [*places, len(text)], strict=True))


def within_class(code: str) -> str:
    """Cppcheck passes over a constructor, destructor or conversion that is cut from its class. No line moves."""
    head = " ".join(found[0] for found in _head(code, 0, len(code)))
    member = _NEEDS_CLASS.match(head)
    if not member or (member["name"] or "").startswith("__"):
        return code
    return f"struct {member['name'] or 'Enclosing'} {{ {code}\n}};"
