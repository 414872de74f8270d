"""The commands that look into data: one function, a dataset's splits, or the calls of a source tree."""

import difflib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from vuleval.cli.options import ENGINES, PROTOCOLS, in_dataset, open_study, shared
from vuleval.cli.output import print_json, print_result, print_tables, print_text
from vuleval.cli.progress import TerminalProgress
from vuleval.core.choices import BUILTIN, SPLITS
from vuleval.core.display import titled, visible
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.transcripts import passages
from vuleval.datasets.auditing.checks import CAUTION, CHECKS, NOT_CHECKED
from vuleval.documents.document import Cell, Table, joined

_AUDIT_LEVELS = {"caution": CAUTION, "not-checked": NOT_CHECKED}


def _print_heading(found: Mapping[str, Any]) -> None:
    from vuleval.datasets.repositories import is_synthetic

    # An import may lack any of these.
    fix = found["fix"] or dict.fromkeys(("repo", "commit", "parent", "date", "cves", "cwes"))
    sole = " (the fix changes no other function)" * bool(found["sole_change"])
    place = joined(":", found["path"], joined("-", found["start_line"], found["end_line"]))
    commit = joined(", ", joined(" ", fix["repo"], fix["commit"]), fix["date"] and f"{fix['date']:%Y-%m-%d}")
    facts = {
        "Function": f"{found['name']} ({found['function_id']})" if found["name"] else found["function_id"],
        "Place": joined(" at ", place, place and (fix["parent"] or "")[:12]) or "not given",
        "Label": f"vulnerable{sole}" if found["label"] else "safe",
        **({"Tier": f"{found['tier']} ({found['trust']:.2f}): {'; '.join(found['reasons'])}"} if found["tier"] else {}),
        "Fix": (commit or "not given") + " (synthetic)" * is_synthetic(fix["repo"] or ""),
        "Weakness": " ".join(dict.fromkeys([*(fix["cves"] or ()), *(fix["cwes"] or ()), *found["types"]]))
        or "not given",
        "Splits": ", ".join(f"{name}: {part or 'left out'}" for name, part in found["parts"].items()) or "none",
    }
    facts |= {"Source": found["key"]} if found["key"] else {}
    for name, text in facts.items():
        print_text(text, f"{name:<9} ")


def _print_code(found: Mapping[str, Any]) -> None:
    lines = found["code"].split("\n")
    print()
    for number, line in enumerate(lines, found["start_line"] or 1):
        print(f"{number:>6} {'*' if number in (found['changed_lines'] or ()) else ' '} {visible(line)}")
    if found["fixed_code"] is not None:
        print("\nThe fix:")
        for line in list(difflib.unified_diff(lines, found["fixed_code"].split("\n"), lineterm=""))[3:]:
            print("  ..." if line.startswith("@@") else visible(line))
    elif found["label"] and not found["imported"]:
        print("\nThe fix deletes this function.")
    print()


def _tables(found: Mapping[str, Any]) -> list[Table]:
    dependencies: list[list[Cell]] = [
        [
            row["kind"],
            row["name"] or "",
            joined(":", row["path"], row["start_line"]),
            joined(", ", *row["call_lines"] or ()),
            "yes" * row["related"],
        ]
        for row in found["dependencies"]
    ]
    unresolved: list[list[Cell]] = [
        [row["name"], joined(", ", *row["call_lines"] or ()), row["definitions"]] for row in found["unresolved"]
    ]
    trials = any(row["trial"] for row in found["verdicts"])
    verdicts: list[list[Cell]] = [
        [
            titled(row["run"], row["name"]),
            row["task"],
            row["part"],
            str(row["trial"]) if trials else "",
            row["predicted_type"] or {1: "vulnerable", 0: "safe"}.get(row["predicted"], f"failed: {row['status']}"),
            "" if row["score"] is None else f"{row['score']:.3g}",
            row["checkpoint"] or "",
            "; ".join(row["notes"] + [mark for mark in ("truncated", "unstable") if row.get(mark)]),
        ]
        for row in found["verdicts"]
    ]
    scans: list[list[Cell]] = [
        [
            titled(row["run"], row["name"]),
            row["side"],
            str(row["trial"]) * any(each["trial"] for each in found["scans"]),
            f"line {row['line']}" if row["rank"] else "none" if row["status"] == "ok" else f"failed: {row['status']}",
            *((row["rank"], row["lines_read"]) if row["rank"] else ("", "")),
            "; ".join(row["notes"]),
        ]
        for row in found["scans"]
    ]
    return [
        Table("Dependencies", ["Kind", "Name", "Place", "Call lines", "Related"], dependencies),
        Table("Calls that fit no one definition", ["Name", "Call lines", "Definitions"], unresolved),
        Table("Verdicts", ["Run", "Task", "Part", "Trial", "Verdict", "Score", "Checkpoint", "Notes"], verdicts),
        Table("Scans", ["Run", "Tree", "Trial", "First finding", "Rank", "Lines read before", "Notes"], scans),
    ]


def _print_quoted(heading: str, text: str) -> None:
    print(f"{heading}:")
    for line in visible(text).split("\n"):
        print(f"  | {line}")
    print()


def _print_replies(found: Mapping[str, Any]) -> None:
    if found.get("root_cause"):
        _print_quoted("Annotated root cause, which no detector sees", found["root_cause"])
    for row in found["transcripts"]:
        tree = row["side"] and f"{row['side']} the fix"
        print(f"Transcript in {joined(', ', row['run'], tree)}, trial {row['trial']}\n")
        for heading, text in passages(row["steps"]):
            _print_quoted(heading, text)
    for row in found["verdicts"]:
        if (reply := row["reply"]) and all(row["run"] != each["run"] for each in found["transcripts"]):
            text = "\n".join(filter(None, (reply["reasoning"], reply["text"])))
            _print_quoted(f"Reply in {row['run']}, {row['variant']}, trial {row['trial']}", text)


@click.command(short_help="Show one function with its fix, dependencies and verdicts.")
@click.argument("function", metavar="ID")
@in_dataset
def show(function: str) -> None:
    """Show one function with its fix, dependencies and verdicts.

    ID is a function's id, the start of one, its name, or an import's own key for it. A star marks each line that
    the fix changes.
    """
    from vuleval.datasets.stages.inspecting import inspect_function

    found = inspect_function(open_study(), function)
    if shared().json:
        print_json(found)
        return
    _print_heading(found)
    _print_code(found)
    print_tables(table.without_empty_columns() for table in _tables(found) if table.rows)
    _print_replies(found)


@click.command(short_help="Look for leaks, copies and shortcuts to the label.")
@click.option("--fail", is_flag=True, help="Exit 1 if there is a leak.")
@click.option(
    "--fail-on",
    "also",
    multiple=True,
    type=click.Choice([*_AUDIT_LEVELS, *CHECKS]),
    metavar="WHAT",
    help="As --fail, and also on any 'caution', on any 'not-checked', or unless the named check is clean.",
)
@click.option("--allow", multiple=True, type=click.Choice(list(CHECKS)), metavar="CHECK", help="Never fail on this.")
@click.option("--split", "by", type=click.Choice([*SPLITS, "none"]), help="[default: every stored split]")
@click.option("--protocol", type=PROTOCOLS, help="[default: that of each stored split]")
@in_dataset
def audit(fail: bool, also: tuple[str, ...], allow: tuple[str, ...], by: str | None, protocol: str | None) -> None:
    """Look for leaks, copies and shortcuts to the label in the dataset's splits.

    A leak makes scores on the split unsound. A caution is a trait that real datasets have too, to keep in mind
    when you read scores. A check that the data cannot support says why.
    """
    from vuleval.datasets.stages import audit as stage
    from vuleval.report.sections.dataset import audit_tables

    if allow and not (fail or also):
        raise UsageError("--allow belongs to --fail or --fail-on.")
    rows = stage.audit(open_study(), by, protocol)
    print_result(rows, audit_tables(rows))
    if (fail or also) and (failed := stage.failing(rows, [_AUDIT_LEVELS.get(what, what) for what in also], allow)):
        listed = ", ".join(f"{row['check']} ({row['level']}, {row['split']} split)" for row in failed)
        raise VulevalError(f"the audit fails on {listed}. Apply the remedies, or accept a check with --allow.")


@click.command(short_help="Print the call graph of a folder or repository.")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--rev", metavar="REV", help="Read this commit, branch or tag instead of the files on disk.")
@click.option("--engine", type=ENGINES, default=BUILTIN, show_default=True, help="What finds the calls.")
def graph(path: Path, rev: str | None, engine: str) -> None:
    """Print one JSON line per function of a source folder or repository, with the functions that it calls."""
    from vuleval.datasets.dependencies import graph as stage
    from vuleval.datasets.study import usable_cores

    jobs = shared().jobs or usable_cores()
    for function in stage.graph(path, rev, engine, jobs, TerminalProgress()):
        print(json.dumps(function))
