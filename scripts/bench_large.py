"""Times a cold `deps` on one large repository against one ctags pass, and many fixes against few.

It takes a fix list whose repository is at hand, and fetches nothing. The first `--few` fixes make one build, and the
first `--many` another, each in a new workspace, so that `deps` has to run `slice` too. Memory is sampled from /proc.

    python scripts/bench_large.py linux/fixes.csv
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench_dataset import Cost, measure, run_command, show

from vuleval.datasets.repositories import locate
from vuleval.datasets.study import usable_cores
from vuleval.languages.c.paths import language_of
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.repository import Repository

MOST_PASSES, MOST_GROWTH, MOST_BYTES = 8, 2, 4 * 2**30


def first_fixes(source: Path, count: int, path: Path) -> int:
    with source.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[:count]
    for row in rows:
        beside = source.parent / row["repo"]
        row["repo"] = os.fspath(beside.absolute()) if beside.exists() else row["repo"]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


def build(source: Path, count: int, jobs: int, workspace: Path) -> tuple[Cost, int]:
    """With the most memory that all its processes held at once."""
    workspace.mkdir()
    count, samples = first_fixes(source, count, workspace / "fixes.csv"), list[int]()
    start = ["-w", os.fspath(workspace), "-j", str(jobs)]
    run_command([*start, "collect", "--offline", os.fspath(workspace / "fixes.csv")], [])
    cost = measure(partial(run_command, [*start, "deps"], samples))
    show(f"{count:,} fixes", cost, f"peak {max(samples) / 2**20:,.0f} MiB in all processes")
    return cost, max(samples)


def ctags_pass(fix: Row, folder: Path) -> Cost:
    """Over the C and C++ files of the fix's parent. Writing them out is not timed."""
    with Repository(locate(fix["repo"], offline=True)) as repository:
        files = {path: blob for path, blob in repository.files(fix["parent"]).items() if language_of(path)}
        for number, (path, data) in enumerate(zip(files, repository.read_all(list(files.values())), strict=True)):
            (inner := folder / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            (inner / f"{number}{Path(path).suffix}").write_bytes(data or b"")
    command = ["ctags", "--options=NONE", "--quiet", "--sort=no", "--languages=C,C++", "-R", "-f", "tags", "."]
    cost = measure(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))
    shutil.rmtree(folder)
    show("ctags", cost, f"{len(files):,} files")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fixes", type=Path, help="a CSV file with the columns repo and commit, for one repository")
    parser.add_argument("--few", type=int, default=12, metavar="N")
    parser.add_argument("--many", type=int, default=120, metavar="N")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--keep", type=Path, metavar="DIR", help="move the larger build's workspace here")
    options = parser.parse_args()
    if not shutil.which("ctags"):
        parser.error("the baseline needs ctags: apt-get install universal-ctags")
    with tempfile.TemporaryDirectory(prefix="vuleval-bench-") as folder:
        scratch = Path(folder)
        few, few_bytes = build(options.fixes, options.few, options.jobs, scratch / "few")
        ctags = ctags_pass(read_rows(scratch / "few/data/default/fixes.parquet")[0], scratch / "tree")
        many, many_bytes = build(options.fixes, options.many, options.jobs, scratch / "many")
        if options.keep:
            shutil.move(scratch / "many", options.keep)
    for what, cost, base, most in (("few / ctags", few, ctags, MOST_PASSES), ("many / few", many, few, MOST_GROWTH)):
        print(f"{what:<11}{cost.wall_s / base.wall_s:9.2f} x wall{cost.cpu_s / base.cpu_s:9.2f} x CPU  at most {most}")
    is_quick = few.wall_s <= MOST_PASSES * ctags.wall_s and many.wall_s <= MOST_GROWTH * few.wall_s
    sys.exit(not is_quick or max(few_bytes, many_bytes) > MOST_BYTES)


if __name__ == "__main__":
    main()
