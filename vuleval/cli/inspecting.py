"""The `show` command."""

import difflib
from collections.abc import Mapping
from typing import Any

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.display import one_line, visible
from vuleval.report.document import Cell, Table


def _print_heading(found: Mapping[str, Any]) -> None:
    from vuleval.corpus.repositories import is_synthetic

    fix = found["fix"]
    label = "vulnerable" + " (the fix changes no other function)" * found["sole_change"] if found["label"] else "safe"
    facts = {
        "Function": f"{found['name']} ({found['function_id']})",
        "Place": f"{found['path']}:{found['start_line']}-{found['end_line']} at {fix['parent'][:12]}",
        "Label": label,
        "Fix": f"{fix['repo']} {fix['commit']}, {fix['date']:%Y-%m-%d}" + " (synthetic)" * is_synthetic(fix["repo"]),
        "Weakness": " ".join([*fix["cves"], *fix["cwes"]]) or "not given",
        "Splits": ", ".join(f"{name}: {part or 'left out'}" for name, part in found["parts"].items()) or "none",
    }
    for name, text in facts.items():
        print(f"{name:<9} {one_line(text)}")


def _print_code(found: Mapping[str, Any]) -> None:
    lines = found["code"].split("\n")
    print()
    for number, line in enumerate(lines, found["start_line"]):
        print(f"{number:>6} {'*' if number in found['changed_lines'] else ' '} {visible(line)}")
    if found["fixed_code"] is not None:
        print("\nThe fix:")
        for line in list(difflib.unified_diff(lines, found["fixed_code"].split("\n"), lineterm=""))[3:]:
            print("  ..." if line.startswith("@@") else visible(line))
    elif found["label"]:
        print("\nThe fix deletes this function.")
    print()


def _tables(found: Mapping[str, Any]) -> list[Table]:
    def numbers(lines: list[int]) -> str:
        return ", ".join(map(str, lines))

    dependencies: list[list[Cell]] = [
        [
            row["kind"],
            row["name"],
            f"{row['path']}:{row['start_line']}",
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
            {1: "vulnerable", 0: "safe"}.get(row["predicted"], f"failed: {row['status']}"),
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


def _print_replies(found: Mapping[str, Any]) -> None:
    for row in found["verdicts"]:
        if reply := row["reply"]:
            print(f"Reply in {row['run']}, {row['variant']}, trial {row['trial']}:")
            for line in visible("\n".join(filter(None, (reply["reasoning"], reply["text"])))).split("\n"):
                print(f"  | {line}")
            print()


@click.command(short_help="Show one function with its fix, dependencies and verdicts.")
@click.argument("function", metavar="ID")
@in_dataset
@json_option
def show(function: str, as_json: bool) -> None:
    """Show one function with its fix, dependencies and verdicts.

    ID is a function's id, the start of one, or its name. A star marks each line that the fix changes.
    """
    from vuleval.stages.inspecting import inspect_function

    found = inspect_function(open_study(), function)
    if as_json:
        print_json(found)
        return
    _print_heading(found)
    _print_code(found)
    print_tables(table.without_empty_columns() for table in _tables(found) if table.rows)
    _print_replies(found)
