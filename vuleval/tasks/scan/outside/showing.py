"""The result of scanning a folder, as tables and as a SARIF 2.1.0 log."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from vuleval.core.progress import counted
from vuleval.core.version import __version__
from vuleval.documents.document import Amount, Cell, Table
from vuleval.store.tables import Row
from vuleval.tasks.scan.outside.folders import FolderTree

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_FAILURES, _LONGEST_MESSAGE = 20, 160


def _place(row: Row) -> str:
    return (row["path"] or "(no file)") + (f":{row['line']}" if row["line"] else "")


def _cells(row: Row) -> list[Cell]:
    score, message = row["score"], row["message"] or ""
    shown = message if len(message) <= _LONGEST_MESSAGE else f"{message[: _LONGEST_MESSAGE - 3]}..."
    texts = (row[name] or "" for name in ("function", "cwe", "rule"))
    return [row["rank"], "" if score is None else Amount(score, f"{score:.3g}"), _place(row), *texts, shown]


def totals(result: Row) -> str:
    found, failures = len(result["findings"]), len(result["failures"])
    text = f"{counted(found, 'finding')} in {counted(result['files'], 'C or C++ file')}"
    if past := result["past_budget"]:
        text += f", and {past:,} more past the budget of {counted(result['budget_lines'], 'line')} (--budget-lines)"
    if filtered := result["filtered_out"]:
        text += f". The filters left out {filtered:,}"
    return text + f". The scan is incomplete: it has no verdict on {counted(failures, 'place')}" * bool(failures) + "."


def heading(result: Row) -> str:
    threshold = result["threshold"]
    notes = [*result["notes"], *([] if threshold is None else [f"threshold {threshold:.3g}"])]
    return f"{result['run'] or result['method']} on {result['path']}" + f" ({'; '.join(notes)})" * bool(notes)


def tables(result: Row) -> Iterator[Table]:
    if rows := list(map(_cells, result["findings"])):
        header = ["Rank", "Score", "Place", "Function", "CWE", "Rule", "Message"]
        yield Table("Findings, best first", header, rows).without_empty_columns()
    if failures := result["failures"]:
        rows = [[_place(row), row["function"] or "", row["kind"], row["detail"]] for row in failures[:_MOST_FAILURES]]
        notes = [f"And {len(failures) - len(rows):,} more; --json lists them all."] * (len(failures) > len(rows))
        yield Table("No verdict", ["Place", "Function", "Failure", "Detail"], rows, notes=notes).without_empty_columns()


def _locations(tree: FolderTree, row: Row) -> list[Row]:
    """A path outside the tree stays as the scanner gave it."""
    if not row["path"]:
        return []
    file = tree.on_disk(row["path"])
    uri = quote(os.fsencode(file.relative_to(tree.root) if file else row["path"]))
    artifact = {"uri": f"file://{uri}"} if Path(row["path"]).is_absolute() else {"uri": uri, "uriBaseId": "SRCROOT"}
    region = {"region": {"startLine": row["line"]}} if row["line"] else {}
    named = {"logicalLocations": [{"name": row["function"], "kind": "function"}]} if row.get("function") else {}
    return [{"physicalLocation": {"artifactLocation": artifact, **region}, **named}]


def _results(tree: FolderTree, result: Row) -> Iterator[Row]:
    findings = result["findings"]
    are_shares = all(row["score"] is not None and 0 <= row["score"] <= 1 for row in findings)
    for at, row in enumerate(findings):
        steps = [{"location": place} for step in row["trace"] for place in _locations(tree, step)]
        properties = {name: row[name] for name in ("score", "cwe", "lines_read") if row[name] is not None}
        yield {
            "ruleId": row["rule"] or result["method"],
            "level": row["level"] or "warning",
            "message": {"text": row["message"] or f"{result['method']} flags {row['function'] or 'this place'}."},
            "locations": _locations(tree, row),
            # A rank lies between 0 and 100. Scores on another scale give only their order.
            "rank": 100 * (row["score"] if are_shares else 1 - at / len(findings)),
            "properties": properties,
            **({"codeFlows": [{"threadFlows": [{"locations": steps}]}]} if steps else {}),
        }


def sarif_log(tree: FolderTree, result: Row) -> Row:
    notices = [
        {"level": "error", "message": {"text": f"{row['kind']}: {row['detail']}"}, "locations": _locations(tree, row)}
        for row in filter(None, [result["failed"], *result["failures"]])
    ]
    results = list(_results(tree, result))
    rules = [{"id": name} for name in sorted({each["ruleId"] for each in results})]
    run = {
        "tool": {"driver": {"name": "vuleval", "fullName": heading(result), "version": __version__, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": f"{tree.root.as_uri().removesuffix('/')}/"}},
        "invocations": [{"executionSuccessful": not result["failed"], "toolExecutionNotifications": notices}],
        "properties": {
            name: value
            for name, value in result.items()
            if name not in ("path", "findings", "failed", "failures", "usage")
        },
    }
    # An empty list would say that nothing was found.
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run if result["failed"] else run | {"results": results}]}
