#!/usr/bin/env python3
"""Times each static analyser against the bare program, run once on all the functions and once for each.

    scripts/bench_analysers.py [--functions N] [--singles N] [--method NAME]... WORKSPACE/data/DATASET

Everything runs on one core, on distinct functions. It also counts the functions in which the adapter and the bare
program find different things. It exits 1 if an adapter is neither 5 times as fast as one process per function nor
within 1.3 times of one process for all, in CPU time.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import Outcome, Sample, Verdict
from vuleval.methods.analysers.adapter import Analyser, FileReport, FileResult, last_words
from vuleval.methods.registry import find_card
from vuleval.store.tables import read_rows

METHODS = ("cppcheck", "flawfinder", "semgrep")
LEAST_GAIN, MOST_OVERHEAD = 5.0, 1.3
BARE_TIMEOUT_S = 3600


@dataclass
class Cost:
    wall: float = 0.0
    cpu: float = 0.0

    def __str__(self) -> str:
        return f"{self.cpu:8.2f} s CPU {self.wall:8.2f} s wall"


@contextmanager
def timed(scale: float = 1.0) -> Iterator[Cost]:
    """CPU time includes that of the programs started."""
    cost, wall, cpu = Cost(), time.perf_counter(), sum(os.times()[:4])
    yield cost
    cost.wall, cost.cpu = scale * (time.perf_counter() - wall), scale * (sum(os.times()[:4]) - cpu)


def drawn(dataset: Path, count: int) -> list[Sample]:
    """In random order. Copies are left out, as the adapter would gain by scanning them once."""
    table = dataset / "functions.parquet"
    if not table.is_file():
        raise VulevalError(f"{table} does not exist. Run 'vuleval slice', and give the dataset's folder.")
    distinct = sorted({(row["code"], row["language"] or "c") for row in read_rows(table, ["code", "language"])})
    chosen = random.Random(0).sample(distinct, min(count, len(distinct)))
    return [Sample(str(number), code, language) for number, (code, language) in enumerate(chosen)]


def file_of(sample: Sample) -> str:
    return f"./{sample.id}.{'cpp' if sample.language == 'c++' else 'c'}"


def bare(analyser: Analyser, files: Sequence[str], folder: Path) -> tuple[Cost, Mapping[str, FileResult] | NoVerdict]:
    """The program with the adapter's options, on the functions as they are."""
    with timed() as cost:
        finished = analyser.start(analyser.arguments(files, folder), folder, BARE_TIMEOUT_S)
    if finished.returncode not in analyser.good_exits:
        raise VulevalError(f"{analyser.program} exited {finished.returncode}: {last_words(finished)}")
    return cost, analyser.read(finished, files)


def compare(
    samples: Sequence[Sample], ours: Mapping[str, Outcome], theirs: Mapping[str, FileResult] | NoVerdict
) -> str:
    if isinstance(theirs, NoVerdict):
        return f"findings not compared, as the bare program failed: {theirs.detail}"
    flagged = differing = 0
    for sample in samples:
        pair = ours[sample.id], theirs.get(file_of(sample))
        one, other = (
            {(item.rule, item.line) for item in side.findings} if isinstance(side, Verdict | FileReport) else set()
            for side in pair
        )
        flagged += bool(one or other)
        differing += one != other
    return f"{flagged} functions have findings; those of {differing} differ from the bare program's"


def measure(name: str, samples: Sequence[Sample], singles: int, folder: Path) -> bool:
    """Prints the figures, and returns whether the adapter is fast enough."""
    card = find_card("detector", name)
    analyser = card.build(Setup(card.resolve()))
    assert isinstance(analyser, Analyser)
    files = [file_of(sample) for sample in samples]
    print(f"{name}: {analyser.version()}, {len(files):,} functions", flush=True)
    with timed() as adapter:
        ours = {outcome.id: outcome for outcome in analyser.predict(samples)}
    together, theirs = bare(analyser, files, folder)
    few = files[:singles]
    with timed(scale=len(files) / len(few)) as apart:
        for file in few:
            bare(analyser, [file], folder)
    overhead, gain = adapter.cpu / together.cpu, apart.cpu / adapter.cpu
    print(f"  adapter           {adapter}")
    print(f"  bare, all at once {together}; the adapter takes {overhead:.2f} times its CPU")
    print(f"  bare, one by one  {apart}; {gain:.1f} times the adapter's CPU (estimated from {len(few)})")
    print(f"  {compare(samples, ours, theirs)}", flush=True)
    return gain >= LEAST_GAIN or overhead <= MOST_OVERHEAD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--functions", type=int, default=5000)
    parser.add_argument("--singles", type=int, default=50, help="how many functions get a process of their own")
    parser.add_argument("--method", action="append", choices=METHODS)
    options = parser.parse_args()
    if min(options.functions, options.singles) < 1:
        parser.error("--functions and --singles must be at least 1")
    try:
        samples = drawn(options.dataset, options.functions)
        with tempfile.TemporaryDirectory(prefix="vuleval-") as name:
            folder = Path(name)
            for sample in samples:
                (folder / file_of(sample)).write_bytes(sample.code.encode(errors="replace"))
            met = [measure(method, samples, options.singles, folder) for method in options.method or METHODS]
    except VulevalError as error:
        raise SystemExit(f"error: {error}") from None
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
