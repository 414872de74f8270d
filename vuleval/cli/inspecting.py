"""The `show` command."""

import difflib
from collections.abc import Mapping
from typing import Any

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.display import one_line, visible
from vuleval.documents.document import Cell, Table


def _print_heading(found: Mapping[str, Any]) -> None:
    from vuleval.datasets.repositories import is_synthetic

    def joined(separator: str, *parts: object) -> str:
        return separator.join(str(part) for part in parts if part)

    # An import may lack any of these.
    fix = found["fix"] or dict.fromkeys(("repo", "commit", "parent", "date", "cves", "cwes"))
    sole = " (the fix changes no other function)" * bool(found["sole_change"])
    place = joined(":", found["path"], joined("-", found["start_line"], found["end_line"]))
    commit = joined(", ", joined(" ", fix["repo"], fix["commit"]), fix["date"] and f"{fix['date']:%Y-%m-%d}")
    facts = {
        "Function": f"{found['name']} ({found['function_id']})" if found["name"] else found["function_id"],
        "Place": joined(" at ", place, place and (fix["parent"] or "")[:12]) or "not given",
        "Label": f"vulnerable{sole}" if found["label"] else "safe",
        "Fix": (commit or "not given") + " (synthetic)" * is_synthetic(fix["repo"] or ""),
        "Weakness": " ".join(dict.fromkeys([*(fix["cves"] or ()), *(fix["cwes"] or ()), *found["types"]]))
        or "not given",
        "Splits": ", ".join(f"{name}: {part or 'left out'}" for name, part in found["parts"].items()) or "none",
    }
    facts |= {"Source": found["key"]} if found["key"] else {}
    for name, text in facts.items():
        print(f"{name:<9} {one_line(text)}")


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
    def numbers(lines: list[int] | None) -> str:
        return ", ".join(map(str, lines or ()))

    dependencies: list[list[Cell]] = [
        [
            row["kind"],
            row["name"] or "",
            ":".join(str(part) for part in (row["path"], row["start_line"]) if part),
            numbers(row["call_lines"]),
            "yes" * row["related"],
        ]
        for row in found["dependencies"]
    ]
    unresolved: list[list[Cell]] = [
        [row["name"], numbers(row["call_lines"]), row["definitions"]] for row in found["unresolved"]
    ]
    trials = any(row["trial"] for row in found["verdicts"])
    verdicts: list[list[Cell]] = [
        [
            row["run"],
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
    return [
        Table("Dependencies", ["Kind", "Name", "Place", "Call lines", "Related"], dependencies),
        Table("Calls that fit no one definition", ["Name", "Call lines", "Definitions"], unresolved),
        Table("Verdicts", ["Run", "Task", "Part", "Trial", "Verdict", "Score", "Checkpoint", "Notes"], verdicts),
    ]


def _print_quoted(heading: str, text: str) -> None:
    print(f"{heading}:")
    for line in visible(text).split("\n"):
        print(f"  | {line}")
    print()


def _print_replies(found: Mapping[str, Any]) -> None:
    if found.get("root_cause"):
        _print_quoted("Annotated root cause, which no detector sees", found["root_cause"])
    for row in found["verdicts"]:
        if reply := row["reply"]:
            text = "\n".join(filter(None, (reply["reasoning"], reply["text"])))
            _print_quoted(f"Reply in {row['run']}, {row['variant']}, trial {row['trial']}", text)


@click.command(short_help="Show one function with its fix, dependencies and verdicts.")
@click.argument("function", metavar="ID")
@in_dataset
@json_option
def show(function: str, as_json: bool) -> None:
    """Show one function with its fix, dependencies and verdicts.

    ID is a function's id, the start of one, its name, or an import's own key for it. A star marks each line that
    the fix changes.
    """
    from vuleval.datasets.stages.inspecting import inspect_function

    found = inspect_function(open_study(), function)
    if as_json:
        print_json(found)
        return
    _print_heading(found)
    _print_code(found)
    print_tables(table.without_empty_columns() for table in _tables(found) if table.rows)
    _print_replies(found)
