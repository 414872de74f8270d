#!/usr/bin/env python3
"""Checks a built dataset against plain git, using none of vuleval's own reading code.

Usage: scripts/check_dataset.py data/NAME

Collect with --full-clones, or git will download one file at a time.
"""

import re
import subprocess
import sys
from collections import Counter
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd

from vuleval.datasets.repositories import locate


def git(repo: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", locate(repo, offline=True), *arguments], capture_output=True, check=True).stdout


@lru_cache(maxsize=256)
def file_of(repo: str, commit: str, path: str) -> tuple[bytes, list[int]]:
    """With where each line starts, and where one more would."""
    data = git(repo, "cat-file", "blob", f"{commit}:{path}")
    return data, [0, *accumulate(len(line) + 1 for line in data.split(b"\n"))]


@lru_cache(maxsize=256)
def hunks_of(repo: str, parent: str, commit: str, path: str) -> list[tuple[int, int]]:
    """(first line, line count) on the old side."""
    patch = git(repo, "diff-tree", "-p", "-U0", "--text", "--no-renames", parent, commit, "--", f":(literal){path}")
    return [(int(first), int(count or 1)) for first, count in re.findall(rb"(?m)^@@ -(\d+)(?:,(\d+))?", patch)]


def is_right_text(row: Any, shares_a_line: bool) -> bool:
    """Its whole lines, or for a function that shares one, its own bytes on those lines up to a closing brace."""
    data, starts = file_of(row.repo, row.parent, row.path)
    first, stop = starts[row.start_line - 1], starts[row.end_line] - 1
    spellings = [row.code.encode(encoding, errors="replace") for encoding in ("utf-8", "latin-1")]
    if not shares_a_line:
        return data[first:stop] in spellings
    placed = first <= row.start_byte < starts[row.start_line] and row.code.count("\n") == row.end_line - row.start_line
    return placed and row.code.endswith("}") and any(data.startswith(code, row.start_byte) for code in spellings)


def check_functions(folder: Path, counts: Counter[str]) -> pd.DataFrame:
    functions = pd.read_parquet(folder / "functions.parquet").merge(pd.read_parquet(folder / "fixes.parquet"))
    edges = Counter((r.fix_id, r.path, line) for r in functions.itertuples() for line in {r.start_line, r.end_line})
    for row in functions.itertuples():
        counts["functions"] += 1
        shares = any(edges[row.fix_id, row.path, line] > 1 for line in (row.start_line, row.end_line))
        counts["functions that share a line"] += shares
        if not is_right_text(row, shares):
            counts["WRONG: code differs from its lines"] += 1
            print("code differs:", row.function_id)
        if not row.label:
            continue
        hunks = hunks_of(row.repo, row.parent, row.commit, row.path)
        counts["vulnerable"] += 1
        if not any(first <= row.end_line and row.start_line <= first + max(count, 1) for first, count in hunks):
            counts["WRONG: vulnerable, but git shows no change in it"] += 1
            print("no change in:", row.function_id)
        removed = {line for first, count in hunks for line in range(first, first + count)}
        counts["changed lines"] += len(row.changed_lines)
        counts["changed lines that git removes too"] += len(removed.intersection(row.changed_lines))
    return functions


def check_splits(folder: Path, functions: pd.DataFrame, counts: Counter[str]) -> None:
    for path in sorted(folder.glob("splits/*.parquet")):
        if not path.stem.endswith("-paper"):
            counts["strict splits"] += 1
            joined = pd.read_parquet(path).merge(functions)
            for column in ("code", "text_hash", "cves"):
                shared = (joined.explode(column).groupby(column)["part"].nunique() > 1).sum()
                counts[f"WRONG: {column} in two parts of {path.stem}"] += int(shared)


def main() -> int:
    folder = Path(sys.argv[1])
    counts: Counter[str] = Counter()
    check_splits(folder, check_functions(folder, counts), counts)
    for name, count in (+counts).items():
        print(f"{count:>10,}  {name}")
    return any(name.startswith("WRONG") for name in +counts)


if __name__ == "__main__":
    sys.exit(main())
