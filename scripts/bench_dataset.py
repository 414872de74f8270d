"""Times a cold `collect`, `slice` and `deps` against a baseline in the same run.

The baseline checks out the sources of each fix's parent and runs cflow over them once. Full clones must be present
already, so that the network is not measured. Memory is sampled from /proc, and so needs Linux.

    python scripts/bench_dataset.py --repo tcpdump
    python scripts/bench_dataset.py --no-baseline --every 10
"""

import argparse
import csv
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vuleval.datasets.repositories import locate
from vuleval.datasets.study import usable_cores
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.store.tables import Row, read_rows

SAMPLE_EVERY_S = 0.2
CFLOW_TIMEOUT_S = 600


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def cpu_so_far() -> float:
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(work: Callable[[], object]) -> Cost:
    wall, cpu = time.perf_counter(), cpu_so_far()
    work()
    return Cost(time.perf_counter() - wall, cpu_so_far() - cpu)


def resident_bytes(process: int) -> int:
    """Of a process and all below it. Shared pages count once for each, so this errs on the high side."""
    total = 0
    with suppress(OSError):
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize()
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in listing.read_text().split())
    return total


def run_command(arguments: Sequence[str], samples: list[int]) -> None:
    with subprocess.Popen([sys.executable, "-m", "vuleval", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            samples.append(resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_EVERY_S)
    if process.returncode:
        sys.exit(f"vuleval {' '.join(arguments)} failed")


def write_fix_list(path: Path, options: argparse.Namespace) -> None:
    filters = [word for text in options.repo for word in ("--repo", text)]
    command = [sys.executable, "-m", "vuleval", "collect", "--dry-run", "--json", *options.sources, *filters]
    named = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    commits = [(row["repo"], row["commit"], " ".join(row["cves"]), " ".join(row["cwes"])) for row in named]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("repo", "commit", "cve", "cwe"), *commits[:: options.every]])


def checkout_and_cflow(fix: Row, scratch: Path) -> bool:
    """Whether cflow succeeded. Only the files that `deps` reads are checked out."""
    tree = scratch / "checkout"
    tree.mkdir()
    clone = locate(fix["repo"], offline=True)
    git_dir = clone / ".git" if (clone / ".git").exists() else clone
    git = ["git", "-c", "core.bare=false", f"--git-dir={git_dir}", f"--work-tree={tree}"]
    run = partial(subprocess.run, cwd=tree, env=os.environ | {"GIT_INDEX_FILE": str(scratch / "index")})
    run([*git, "read-tree", fix["parent"]], check=True)
    listing = os.fsdecode(run([*git, "ls-files", "-z"], check=True, capture_output=True).stdout).split("\0")
    paths = [path for path in listing if language_of(path) and not is_auxiliary(path)]
    # A clone may lack some files; the rest are still written.
    run([*git, "checkout-index", "-z", "--stdin"], input=os.fsencode("\0".join(paths)), capture_output=True)
    try:
        command = ["cflow", "--no-preprocess", "--all", "--depth=2", *(f"./{path}" for path in paths)]
        return not run(command, capture_output=True, timeout=CFLOW_TIMEOUT_S).returncode
    except subprocess.TimeoutExpired:
        return False
    finally:
        shutil.rmtree(tree)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", help="fix lists (default: the catalogue)")
    parser.add_argument("--repo", action="append", default=[], help="keep repositories whose URL contains this")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep every Nth fix")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--baseline-every", type=int, default=1, metavar="N", help="estimate it from every Nth fix")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="build in this new workspace, and keep it")
    options = parser.parse_args()
    if min(options.every, options.jobs, options.baseline_every) < 1:
        parser.error("--every, --baseline-every and --jobs must be at least 1")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, so the build might not be cold")
    if not options.no_baseline and not shutil.which("cflow"):
        parser.error("the baseline needs cflow: apt-get install cflow, or pass --no-baseline")
    return options


def show(label: str, cost: Cost, more: str = "") -> None:
    print(f"{label:<11}{cost.wall_s:9.1f} s wall{cost.cpu_s:9.1f} s CPU  {more}", flush=True)


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="vuleval-bench-") as folder:
        scratch = Path(folder)
        workspace, fix_list = options.keep or scratch / "workspace", scratch / "fixes.csv"
        write_fix_list(fix_list, options)
        costs = []
        # `deps` runs `slice` first.
        for stage in (["collect", "--offline", str(fix_list)], ["deps"]):
            samples: list[int] = []
            costs.append(
                measure(partial(run_command, ["-w", str(workspace), "-j", str(options.jobs), *stage], samples))
            )
            show(
                stage[0].replace("deps", "slice+deps"),
                costs[-1],
                f"peak {max(samples) / 2**20:,.0f} MiB in all processes",
            )
        ours = Cost(*map(sum, zip(*costs, strict=True)))
        fixes = read_rows(workspace / "data" / "default" / "fixes.parquet")
        show("together", ours, f"{len(fixes):,} fixes, {options.jobs} jobs")
        if options.no_baseline:
            return
        sample, outcomes = fixes[:: options.baseline_every], list[bool]()
        cost = measure(lambda: outcomes.extend(checkout_and_cflow(fix, scratch) for fix in sample))
        baseline = Cost(*(seconds * len(fixes) / len(sample) for seconds in cost))
        estimate = f"estimated from {len(sample):,} fixes, " if len(sample) < len(fixes) else ""
        show("baseline", baseline, f"{estimate}one fix at a time; cflow failed on {outcomes.count(False):,}")
        print(f"ratio      {baseline.wall_s / ours.wall_s:9.1f} x wall{baseline.cpu_s / ours.cpu_s:9.1f} x CPU")


if __name__ == "__main__":
    main()
