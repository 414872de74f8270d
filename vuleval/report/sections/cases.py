"""Wrong verdicts that open to show the code, the fix, the context given and what the method said."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from vuleval.core.cwe_names import with_cwe_names
from vuleval.core.progress import counted
from vuleval.documents.document import Case, Cases, Line, Listing, Section, folded, joined
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.report.sections.listings import code_lines, fix_lines, reply_lines
from vuleval.report.sections.transcripts import transcript_listings
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.measured import Mistake, Mistakes

_MOST_RUNS = 10
_CODE_LINES, _FIX_LINES, _CONTEXT_LINES = 80, 60, 30
_MOST_CONTEXT = 5
_MOST_FINDINGS = 20
# A method may rank every line, and then only its first few mean anything.
_MOST_RANKED_LINES = 5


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


def against_threshold(score: float | None, threshold: float | None) -> str:
    """With as many digits as it takes to tell the two apart."""
    if score is None or threshold is None:
        return "" if score is None else f"score {score:.3g}"
    digits = next((n for n in range(3, 18) if f"{score:.{n}g}" != f"{threshold:.{n}g}"), 3)
    side = "under" if score < threshold else "over" if score > threshold else "exactly at"
    return f"score {score:.{digits}g}, {side} the threshold of {threshold:.{digits}g}"


def _verdict(own: _Chosen, row: Row) -> str:
    facts = own.entrant.facts
    return joined(
        ", ",
        own.mistakes.verdict_of(row),
        against_threshold(row["score"], facts["threshold"]),
        facts["trials"] > 1 and f"trial {row['trial']}",
        row["lines"] and f"at line {', '.join(map(str, row['lines'][:_MOST_RANKED_LINES]))}",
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


def _code(function: Row, flagged: Collection[int]) -> list[Listing]:
    code, fixed, first = function["code"], function["fixed_code"], function["start_line"]
    lines = code_lines(code, first, _CODE_LINES, function["changed_lines"] or (), flagged, fixed)
    kinds = " ".join(line.kind for line in lines)
    key = joined(", ", "* changed by the fix" * ("changed" in kinds), "> flagged by the method" * ("flagged" in kinds))
    listings = [Listing("The code" + f" ({key})" * bool(key), lines)]
    return listings + ([Listing("The fix", fix_lines(code, fixed, first, _FIX_LINES))] if fixed is not None else [])


def _case(own: _Chosen, mistake: Mistake, texts: _Texts) -> Case:
    function, (row,) = texts.functions[mistake.function_id], own.rows("predictions", mistake)
    fix = texts.fixes.get(function["fix_id"]) or dict.fromkeys(("repo", "commit", "date", "cves"))
    commit = joined(", ", fix["repo"], fix["commit"], fix["date"] and f"{fix['date']:%Y-%m-%d}", *fix["cves"] or ())
    if not texts.imported and function["fixed_code"] is None:
        commit += ". It deletes this function." if function["label"] else ". It leaves this function as it is."
    context, dependencies = _context(own, mistake, texts)
    facts = {"Id": mistake.function_id, "Label": with_cwe_names(own.mistakes.label_of(function))}
    facts |= {"Verdict": _verdict(own, row), "Fix": commit or "Not given.", "Context": context}
    found = [finding["line"] for finding in own.rows("findings", mistake)[:_MOST_FINDINGS]]
    listings = _code(function, {*found, *(row["lines"] or ())[:_MOST_RANKED_LINES]})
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
    # The best of each sample come first to the room that there is, and are shown even if they have no wrong verdict.
    best = [(contest, each) for contest in contests for each in contest.rivals[:1]]
    rest = [(contest, each) for contest in contests for each in contest.featured if each not in contest.rivals[:1]]
    judged = (
        _Chosen(contest, each.only(0), mistakes)
        for place, (contest, each) in enumerate(best + rest)
        if each.runs[0].manifest["key"]["inputs"]["functions"] == current
        if (mistakes := contest.task.mistakes(each.runs[0], most)) and (mistakes.chosen or place < len(best))
    )
    if not (chosen := sorted(islice(judged, _MOST_RUNS), key=lambda own: contests.index(own.contest))):
        return Section("Wrong verdicts")
    texts = _Texts(shown, chosen)
    first = [_cases(own, texts) for own in chosen if own.contest is chosen[0].contest]
    later = [_cases(own, texts) for own in chosen[len(first) :]]
    text = (
        f"Only a few are shown: up to {most} each for up to {_MOST_RUNS} runs, from different fixes, and first those "
        "that the method was surest of. The label may be what is wrong. 'vuleval show ID' prints any function in full."
    )
    return Section("Wrong verdicts", text, [*first, *folded("On the other test samples", later)])
