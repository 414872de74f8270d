#!/usr/bin/env python3
"""The share of a dataset's distinct functions that get a graph, and why the rest do not. Exits 1 under 98%."""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

from vuleval.languages.c.flow.graphs import FlowGraph, NoGraph, function_graph
from vuleval.languages.c.tokens import token_lines
from vuleval.system.workers.pool import run_tasks

WANTED = 0.98
SOUND = "a graph, with neither doubt below"
UNREACHED = "a graph with lines that the entry cannot reach (dead code, or a jump inside a macro)"
UNCOVERED = "a graph that leaves out a line with a test or a jump (as under #if 0, in a #define or a dropped branch)"
KEYWORDS = {"if", "for", "while", "switch", "case", "return", "goto", "break", "continue"}
CHUNK = 250


def doubt(code: str, graph: FlowGraph) -> str:
    """Two signs of a wrong graph, found without the code that made it."""
    covered = {line for first, last in graph.spans.values() for line in range(first, last + 1)}
    directives = {number for number, line in enumerate(code.split("\n"), 1) if line.lstrip().startswith("#")}
    if {line for line, token in token_lines(code) if token in KEYWORDS} - covered - directives:
        return UNCOVERED
    successors = defaultdict(list)
    for source, target in graph.flow:
        successors[source].append(target)
    unreached, waiting = set(graph.nodes), [graph.entry]
    while waiting:
        unreached.discard(node := waiting.pop())
        waiting += successors.pop(node, ())
    return UNREACHED if unreached else SOUND


def check(functions: list[tuple[str, str]]) -> tuple[list[str], float]:
    outcomes, seconds = [], 0.0
    for code, language in functions:
        started = time.process_time()
        graph = function_graph(code, language)
        seconds += time.process_time() - started
        outcomes.append(f"no graph: {graph.reason}" if isinstance(graph, NoGraph) else doubt(code, graph))
    return outcomes, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a folder such as data/default")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--sample", type=int, help="check only this many, drawn with a fixed seed")
    parser.add_argument("--examples", type=int, default=0, help="ids to print for each outcome")
    options = parser.parse_args()
    if not (path := options.dataset / "functions.parquet").is_file():
        parser.error(f"{path} does not exist: run vuleval slice first.")
    table = pd.read_parquet(path, columns=["function_id", "text_hash", "code", "language"]).drop_duplicates("text_hash")
    table = table.sample(min(options.sample or len(table), len(table)), random_state=0)
    if table.empty:
        parser.error(f"{path} has no functions.")
    functions = list(zip(table["code"], table["language"].fillna("c"), strict=True))
    tasks = [(functions[start : start + CHUNK],) for start in range(0, len(functions), CHUNK)]
    results = [result for _, result in sorted(run_tasks(check, tasks, options.jobs))]
    table["outcome"] = [outcome for outcomes, _ in results for outcome in outcomes]

    for outcome, count in sorted(Counter(table["outcome"]).items()):
        examples = table["function_id"][table["outcome"] == outcome].head(options.examples)
        print(f"{count:>9,} {count / len(table):>7.2%}  {outcome}", *examples)
    share = 1 - table["outcome"].str.startswith("no graph").mean()
    rate = len(table) / sum(seconds for _, seconds in results)
    print(f"{share:.2%} of {len(table):,} distinct functions get a graph, at {rate:,.0f} a second on each core.")
    return int(share < WANTED)


if __name__ == "__main__":
    sys.exit(main())
