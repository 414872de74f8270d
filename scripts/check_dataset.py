#!/usr/bin/env python3
"""Checks a built dataset against plain git, using none of vuleval's own reading code.

Usage: scripts/check_dataset.py data/NAME
"""

import re
import subprocess
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path

import pandas as pd

from vuleval.datasets.repositories import locate


def git(repo: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", locate(repo, offline=True), *arguments], capture_output=True, check=True).stdout


@lru_cache(maxsize=256)
def lines_of(repo: str, commit: str, path: str) -> list[bytes]:
    return git(repo, "cat-file", "blob", f"{commit}:{path}").split(b"\n")


@lru_cache(maxsize=256)
def hunks_of(repo: str, parent: str, commit: str, path: str) -> list[tuple[int, int]]:
    """(first line, line count) on the old side."""
    patch = git(repo, "diff-tree", "-p", "-U0", "--text", "--no-renames", parent, commit, "--", f":(literal){path}")
    return [(int(first), int(count or 1)) for first, count in re.findall(rb"(?m)^@@ -(\d+)(?:,(\d+))?", patch)]


def spellings(data: bytes) -> tuple[str, str]:
    return data.decode(errors="replace"), data.decode("latin-1")


def check_functions(folder: Path, counts: Counter[str]) -> pd.DataFrame:
    functions = pd.read_parquet(folder / "functions.parquet").merge(pd.read_parquet(folder / "fixes.parquet"))
    for row in functions.itertuples():
        counts["functions"] += 1
        claimed = b"\n".join(lines_of(row.repo, row.parent, row.path)[row.start_line - 1 : row.end_line])
        if row.code not in spellings(claimed):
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
