"""Times a whole study from an empty workspace, in this checkout and in another, and compares what they store.

The study is `collect`, `run --task repo --method tfidf` and `report`. Both checkouts run on this interpreter, and
take turns at going first. Clones must be present already, so that the network is not measured.

    git worktree add ../before REVISION
    python scripts/bench_study.py ../before
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

HERE = Path(__file__).resolve().parent.parent
REPOSITORIES = ("tcpdump", "libexpat", "exiv2")


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_study(checkout: Path, workspace: Path, options: argparse.Namespace) -> dict[str, Cost]:
    """The cost of each command, and of all together."""
    filters = [word for repo in options.repo or REPOSITORIES for word in ("--repo", repo)]
    workspace.mkdir()
    costs = {}
    for command in (["collect", "--offline", *filters], ["run", "--task", "repo", "--method", "tfidf"], ["report"]):
        wall, cpu = time.perf_counter(), cpu_of_children()
        done = subprocess.run(
            [sys.executable, "-m", "vuleval", "-j", str(options.jobs), *command],
            cwd=workspace,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"'vuleval {command[0]}' failed in {checkout}:\n{done.stderr}")
        costs[command[0]] = Cost(time.perf_counter() - wall, cpu_of_children() - cpu)
    return costs | {"in all": Cost(*map(sum, zip(*costs.values(), strict=True)))}


def visible_tables(workspace: Path) -> set[Path]:
    """The dataset's tables, each run's, and the scores. Caches are hidden."""
    paths = (path.relative_to(workspace) for path in workspace.rglob("*.parquet"))
    return {path for path in paths if not any(part.startswith(".") for part in path.parts)}


def differing_tables(ours: Path, theirs: Path) -> list[Path]:
    shared = visible_tables(ours) & visible_tables(theirs)
    unequal = {path for path in shared if not pd.read_parquet(ours / path).equals(pd.read_parquet(theirs / path))}
    return sorted(unequal | (visible_tables(ours) ^ visible_tables(theirs)))


def median_cost(studies: list[dict[str, Cost]], command: str) -> Cost:
    return Cost(*map(statistics.median, zip(*(study[command] for study in studies), strict=True)))


def print_medians(ours: list[dict[str, Cost]], theirs: list[dict[str, Cost]]) -> None:
    print(f"{'median, s':<10}{'wall: this':>12}{'other':>8}{'ratio':>8}{'CPU: this':>12}{'other':>8}{'ratio':>8}")
    for command in ours[0]:
        pairs = zip(median_cost(ours, command), median_cost(theirs, command), strict=True)
        print(f"{command:<10}" + "".join(f"{this:12.2f}{other:8.2f}{this / other:8.2f}" for this, other in pairs))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--repo", action="append", help=f"default: {', '.join(REPOSITORIES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if min(options.repeats, options.jobs) < 1:
        parser.error("--repeats and --jobs must be at least 1")
    if not (options.other / "vuleval" / "__main__.py").is_file():
        parser.error(f"{options.other} is not a checkout of vuleval")
    return options


def main() -> None:
    options = parse_options()
    checkouts = {"this": HERE, "other": options.other.resolve()}
    studies: dict[str, list[dict[str, Cost]]] = {side: [] for side in checkouts}
    with tempfile.TemporaryDirectory(prefix="vuleval-bench-") as folder:
        for repeat in range(options.repeats):
            for side in sorted(checkouts, reverse=repeat % 2 == 1):
                costs = run_study(checkouts[side], Path(folder, f"{side}-{repeat}"), options)
                studies[side].append(costs)
                print(f"{side}: {costs['in all'].wall_s:.1f} s wall, {costs['in all'].cpu_s:.1f} s CPU", flush=True)
        print_medians(studies["this"], studies["other"])
        ours, theirs = Path(folder, "this-0"), Path(folder, "other-0")
        if differing := differing_tables(ours, theirs):
            sys.exit("These tables differ:\n" + "\n".join(map(str, differing)))
        print(f"All {len(visible_tables(ours))} tables are equal, scores included.")


if __name__ == "__main__":
    main()
