"""Code, fixes and replies as listings. They are cut to a size that keeps the page small, and every cut says so."""

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from vuleval.core.progress import counted
from vuleval.documents.document import Line, joined

_WIDEST = 300
_LONGEST_REPLY = 4000


def _line(text: str, number: int | None = None, kind: str = "") -> Line:
    text = text.removesuffix("\r")
    more = f" [{len(text) - _WIDEST:,} more characters]" * (len(text) > _WIDEST)
    return Line(text[:_WIDEST] + more, number, kind)


def _split(code: str) -> list[str]:
    return code.rstrip().split("\n")


def _cut(lines: Sequence[Line], most: int, wanted: Collection[int] = ()) -> list[Line]:
    """Keeps the lines that are nearest to the wanted places, or else the first."""
    kept = set(sorted(range(len(lines)), key=lambda at: min(abs(at - place) for place in wanted or [0]))[:most])
    shown = []
    for is_kept, places in groupby(range(len(lines)), kept.__contains__):
        own = [lines[at] for at in places]
        left = sum(line.kind not in ("gap", "inserted") for line in own)
        shown += own if is_kept or len(own) == 1 else [Line(f"[{counted(left, 'line')} left out]", kind="gap")]
    return shown


def _edits(old: Sequence[str], fixed: str, first: int, changed: Collection[int]) -> tuple[set[int], dict[int, int]]:
    """The lines that the fix changes, and how many it inserts before each line. An import may list none as changed."""
    rewritten, inserted = set(), {}
    before, after = ([line.strip() for line in side] for side in (old, _split(fixed)))
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        numbers = set(range(first + start, first + end))
        if tag != "equal" and numbers and (not changed or numbers & set(changed)):
            rewritten |= numbers
        elif (more := new_end - new_start - len(numbers)) > 0:
            inserted[first + end] = more
    return set(changed) or rewritten, inserted


def code_lines(
    code: str,
    first: int | None,
    most: int,
    changed: Collection[int] = (),
    flagged: Collection[int] = (),
    fixed: str | None = None,
) -> list[Line]:
    """Numbers count in the file. The fix's first edit and the flagged lines stay in view."""
    old, first = _split(code), first or 1
    changed, inserted = _edits(old, fixed, first, changed) if fixed else (changed, {})
    lines = []
    for number in range(first, first + len(old) + 1):
        if number in inserted:
            lines.append(Line(f"[the fix inserts {counted(inserted[number], 'line')} here]", kind="inserted"))
        kind = joined(" ", "changed" * (number in changed), "flagged" * (number in flagged))
        lines += [_line(text, number, kind) for text in old[number - first : number - first + 1]]
    edits = [at for at, line in enumerate(lines) if line.kind.startswith(("changed", "inserted"))]
    return _cut(lines, most, edits[:1] + [at for at, line in enumerate(lines) if line.kind.endswith("flagged")])


def fix_lines(code: str, fixed: str, first: int | None, most: int) -> list[Line]:
    """An added line has no number, as nothing says where the function starts in the fixed file."""
    old, new, lines = _split(code), _split(fixed), list[Line]()
    before, after = ([line.removesuffix("\r") for line in side] for side in (old, new))
    for hunk in SequenceMatcher(None, before, after).get_grouped_opcodes():
        lines += [Line("...", kind="gap")] * bool(lines)
        for tag, start, end, new_start, new_end in hunk:
            sign, kind = (" ", "") if tag == "equal" else ("-", "removed")
            lines += [_line(sign + old[at], (first or 1) + at, kind) for at in range(start, end)]
            lines += [_line(f"+{text}", kind="added") for text in new[new_start:new_end] if kind]
    return _cut(lines, most)


def reply_lines(text: str) -> list[Line]:
    """A long reply loses its middle, as the answer stands at the end."""
    if len(text) <= _LONGEST_REPLY:
        return [Line(text)]
    half, gap = _LONGEST_REPLY // 2, f"[{len(text) - _LONGEST_REPLY:,} characters left out]"
    return [Line(text[:half]), Line(gap, kind="gap"), Line(text[-half:])]
