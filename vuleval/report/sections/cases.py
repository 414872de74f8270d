"""Wrong verdicts that open to show the code, the fix, the context given and what the method said."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import eq

from vuleval.core.progress import counted
from vuleval.documents.document import Case, Cases, Line, Listing, Section, folded, joined
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.report.sections.transcripts import transcript_listings
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.measured import Mistake, Mistakes

# Listings are cut to a size that keeps the page small. Every cut says so.
_WIDEST = 300
_LONGEST_REPLY = 4000
_MOST_RUNS = 10
_CODE_LINES, _FIX_LINES, _CONTEXT_LINES = 80, 60, 30
_MOST_CONTEXT = 5
_MOST_FINDINGS = 20
# Their verdicts follow from a count, and the code would explain nothing.
_UNTELLING = ("length", "has_context")


def _line(text: str, number: int | None = None, kind: str = "") -> Line:
    text = text.removesuffix("\r")
    more = f" [{len(text) - _WIDEST:,} more characters]" * (len(text) > _WIDEST)
    return Line(text[:_WIDEST] + more, number, kind)


def _gap(lines: int) -> list[Line]:
    return [Line(f"[{counted(lines, 'line')} left out]", kind="gap")] * (lines > 0)


def _window(lines: Sequence[Line], most: int, wanted: int = 0) -> list[Line]:
    start = max(0, min(wanted - most // 3, len(lines) - most))
    return [*_gap(start), *lines[start : start + most], *_gap(len(lines) - start - most)]


def code_lines(code: str, first: int | None, most: int, changed: Collection[int] = (), wanted: int = 0) -> list[Line]:
    """`first` and `changed` count in the file. The line that must be in view, `wanted`, counts from 0 in the code."""
    numbered = enumerate(code.rstrip().split("\n"), first or 1)
    return _window([_line(text, number, "changed" * (number in changed)) for number, text in numbered], most, wanted)


def fix_lines(code: str, fixed: str, most: int) -> list[Line]:
    kinds = {"+": "added", "-": "removed"}
    changes = list(difflib.unified_diff(code.split("\n"), fixed.split("\n"), lineterm=""))[3:]
    lines = [
        Line("...", kind="gap") if text[0] == "@" else _line(text, kind=kinds.get(text[0], "")) for text in changes
    ]
    return _window(lines, most)


def reply_lines(text: str) -> list[Line]:
    """A long reply loses its middle, as the answer stands at the end."""
    if len(text) <= _LONGEST_REPLY:
        return [Line(text)]
    half, gap = _LONGEST_REPLY // 2, f"[{len(text) - _LONGEST_REPLY:,} characters left out]"
    return [Line(text[:half]), Line(gap, kind="gap"), Line(text[-half:])]


def _rows(artifact: Artifact | None, table: str, column: str, values: Collection[object]) -> list[Row]:
    return read_rows(artifact.path(table), where=(column, values)) if artifact and artifact.has(table) else []


@dataclass
class _Chosen:
    """One run's chosen mistakes, with its rows about them."""

    contest: Contest
    entrant: Entrant
    mistakes: Mistakes

    def __post_init__(self) -> None:
        ids = [mistake.function_id for mistake in self.mistakes.chosen]
        tables = ("predictions", "replies", "findings", "rankings", "transcripts")
        self._stored = {table: _rows(self.entrant.runs[0], table, "function_id", ids) for table in tables}

    def rows(self, table: str, mistake: Mistake) -> list[Row]:
        wanted = {"function_id": mistake.function_id, "variant": "original", "trial": mistake.trial}
        return [
            row for row in self._stored[table] if all(row.get(key, value) == value for key, value in wanted.items())
        ]

    def context(self, mistake: Mistake) -> list[str]:
        return [row["dependency_id"] for row in sorted(self.rows("rankings", mistake), key=lambda row: row["rank"])]


class _Texts:
    """Only the functions and dependencies that are shown are read, each table once."""

    def __init__(self, shown: Mapping[str, Artifact], chosen: Sequence[_Chosen]) -> None:
        every = [(own, mistake) for own in chosen for mistake in own.mistakes.chosen]

        def by(slot: str, table: str, column: str, values: Collection[object]) -> dict[str, Row]:
            return {row[column]: row for row in _rows(shown.get(slot), table, column, values)}

        self.imported = "import" in shown
        self.functions = by("slice", "functions", "function_id", {mistake.function_id for _, mistake in every})
        self.fixes = by("collect", "fixes", "fix_id", {row["fix_id"] for row in self.functions.values()} - {None})
        given = {key for own, mistake in every for key in own.context(mistake)[:_MOST_CONTEXT]}
        self.dependencies = by("deps", "dependencies", "dependency_id", given)


def _context(own: _Chosen, mistake: Mistake, texts: _Texts) -> tuple[str, list[Listing]]:
    facts, given = own.entrant.facts, own.context(mistake)
    if facts["context"] and "members" in facts:
        return "Each member had its own.", []
    if facts["context"] == "tree":
        return "The project's source tree.", []
    if not facts["context"] or facts["card"]["repo_input"] == "none":
        return "None. The function was judged alone.", []
    found = [texts.dependencies[key] for key in given[:_MOST_CONTEXT] if key in texts.dependencies]
    listings = [
        Listing(
            joined(
                ", ", f"Context: {row['kind']} {row['name'] or ''}", row["path"], "related to the fix" * row["related"]
            ),
            code_lines(row["code"], row["start_line"], _CONTEXT_LINES),
        )
        for row in found
    ]
    source = "from the fix (oracle)" if own.entrant.is_oracle else f"chosen by {facts['retriever']}"
    words = f"{counted(len(given), 'dependency', 'dependencies')}, {source}."
    return words + f" {len(found)} are shown." * (len(found) < len(given)), listings


def _verdict(own: _Chosen, row: Row) -> str:
    facts = own.entrant.facts
    return joined(
        ", ",
        own.mistakes.verdict_of(row),
        row["score"] is not None and f"score {row['score']:.3g}",
        facts["threshold"] is not None and f"threshold {facts['threshold']:.3g}",
        facts["trials"] > 1 and f"trial {row['trial']}",
        row["lines"] and f"at line {', '.join(map(str, row['lines'][:5]))}",
        row["truncated"] and "on an input that was cut short",
    )


def _said(own: _Chosen, mistake: Mistake) -> list[Listing]:
    if steps := own.rows("transcripts", mistake):
        return transcript_listings(steps)
    listings = [
        Listing(title, reply_lines(reply[column]), is_code=False)
        for reply in own.rows("replies", mistake)
        for column, title in (("reasoning", "The model's reasoning"), ("text", "The model's reply"))
        if reply[column]
    ]
    if findings := own.rows("findings", mistake):
        lines = [
            Line(joined(": ", row["line"] and f"line {row['line']}", row["rule"], (row["message"] or "")[:400]))
            for row in findings[:_MOST_FINDINGS]
        ]
        first = f", the first {_MOST_FINDINGS} of {len(findings):,}" * (len(findings) > _MOST_FINDINGS)
        listings.append(Listing(f"The tool's findings{first}", lines, is_code=False))
    return listings


def _case(own: _Chosen, mistake: Mistake, texts: _Texts) -> Case:
    function, (row,) = texts.functions[mistake.function_id], own.rows("predictions", mistake)
    fix = texts.fixes.get(function["fix_id"]) or dict.fromkeys(("repo", "commit", "date", "cves"))
    commit = joined(", ", fix["repo"], fix["commit"], fix["date"] and f"{fix['date']:%Y-%m-%d}", *fix["cves"] or ())
    if not texts.imported and function["fixed_code"] is None:
        commit += ". It deletes this function." if function["label"] else ". It leaves this function as it is."
    context, dependencies = _context(own, mistake, texts)
    facts = {"Id": mistake.function_id, "Label": own.mistakes.label_of(function), "Verdict": _verdict(own, row)}
    facts |= {"Fix": commit or "Not given.", "Context": context}
    changed = function["changed_lines"] or ()
    first = function["start_line"] or 1
    at = row["lines"][0] - first if row["lines"] else 0
    if function["fixed_code"]:
        # The first line that differs. Unlike a changed line, a fix that only inserts has one too.
        at = len(list(takewhile(bool, map(eq, function["code"].split("\n"), function["fixed_code"].split("\n")))))
    code = code_lines(function["code"], first, _CODE_LINES, changed, at)
    listings = [Listing("The code" + ". A star marks a line that the fix changes" * bool(changed), code)]
    if function["fixed_code"] is not None:
        listings.append(Listing("The fix", fix_lines(function["code"], function["fixed_code"], _FIX_LINES)))
    project = (fix["repo"] or "").rstrip("/").rpartition("/")[2]
    place = joined(" ", project, joined(":", function["path"], function["path"] and function["start_line"]))
    name = function["name"] or mistake.function_id
    return Case(mistake.kind, name, place, list(facts.items()), listings + dependencies + _said(own, mistake))


def _cases(own: _Chosen, texts: _Texts) -> Cases:
    cases = [_case(own, mistake, texts) for mistake in own.mistakes.chosen if mistake.function_id in texts.functions]
    caption = f"{own.entrant.runs[0].folder.name} has {own.mistakes.totals}; {len(cases)} shown. {own.contest.subtitle}"
    return Cases(own.entrant.name, caption, cases)


def cases_section(contests: Sequence[Contest], shown: Mapping[str, Artifact], most: int) -> Section:
    if not most:
        return Section("Wrong verdicts", "Left out by --cases 0, so this page holds no source code.")
    # In another state of the dataset, an id may have another text or label.
    current = shown["slice"].digest("functions") if "slice" in shown else None
    judged = (
        _Chosen(contest, each.only(0), mistakes)
        for contest in contests
        for each in contest.featured
        if each.facts["method"] not in _UNTELLING and each.runs[0].manifest["key"]["inputs"]["functions"] == current
        if (mistakes := contest.task.mistakes(each.runs[0], most))
    )
    if not (chosen := [own for own in islice(judged, _MOST_RUNS) if own.mistakes.chosen]):
        return Section("Wrong verdicts")
    texts = _Texts(shown, chosen)
    first = [_cases(own, texts) for own in chosen if own.contest is chosen[0].contest]
    later = [_cases(own, texts) for own in chosen[len(first) :]]
    text = (
        f"Only a few are shown: up to {most} each for up to {_MOST_RUNS} runs, from different fixes, and first those "
        "that the method was surest of. The label may be what is wrong. 'vuleval show ID' prints any function in full."
    )
    return Section("Wrong verdicts", text, [*first, *folded("On the other test samples", later)])
