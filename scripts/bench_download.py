"""Counts the bytes that a study moves with partial clones and with full ones, and compares the tables.

A git server on loopback serves full clones of catalogue projects, which it only reads. Make them first:

    vuleval collect --full-clones --repo zlib --repo file/file --repo jq --repo libpng --repo jasper --repo oniguruma
    python scripts/bench_download.py

It exits 1 if a function-level study moves more than a fifth of the full clones, or if a table differs.
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.git_server import GitServer, serving
from vuleval.datasets.sources.catalogue import read_catalogue
from vuleval.system.git.clones import clone_path

PROJECTS = ("madler/zlib", "file/file", "jqlang/jq", "pnggroup/libpng", "jasper-software/jasper", "kkos/oniguruma")
TABLES = ("fixes", "functions", "labels", "dependencies", "unresolved", "skipped")
MOST = 0.2


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def study(server: GitServer, workspace: Path, collect: list[str], jobs: int) -> tuple[int, int]:
    """The bytes moved before `deps`, and in all. The CPU time includes the server's."""
    own = {"VULEVAL_CLONES": str(workspace / "clones"), "GIT_ALLOW_PROTOCOL": "http", "no_proxy": "127.0.0.1"}
    totals = [server.bytes]
    for command in (collect, ["slice"], ["run", "--task", "function", "--method", "tfidf"], ["deps"]):
        packs, wall, cpu = server.packs, time.perf_counter(), cpu_of_children()
        words = [sys.executable, "-m", "vuleval", "-w", str(workspace), "-j", str(jobs), *command]
        done = subprocess.run(words, env=os.environ | own, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"'vuleval {command[0]}' failed:\n{done.stderr}")
        totals.append(server.bytes)
        print(
            f"{workspace.name:8}{command[0]:8}{(totals[-1] - totals[-2]) / 1e6:8.2f} MB in {server.packs - packs:3} "
            f"packs{time.perf_counter() - wall:7.1f} s{cpu_of_children() - cpu:7.1f} s of CPU",
            flush=True,
        )
    return totals[-2] - totals[0], totals[-1] - totals[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", default=PROJECTS, metavar="OWNER/NAME")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    urls = {f"https://github.com/{name}": f"/{name}" for name in options.projects}
    claims = [claim for claim in read_catalogue("catalogue:all") if claim.repo in urls]
    if lacking := [url for url in urls if not clone_path(url).is_dir() or url not in {it.repo for it in claims}]:
        sys.exit(f"Not in the catalogue, or not cloned: {', '.join(lacking)}")
    with tempfile.TemporaryDirectory() as name, serving({urls[url]: clone_path(url) for url in urls}) as server:
        folder = Path(name)
        with (folder / "fixes.csv").open("w", newline="") as file:
            rows = ([server.root + urls[it.repo], it.revision, " ".join(it.cves)] for it in claims)
            csv.writer(file).writerows([["repo", "commit", "cve"], *rows])
        print(f"{len({claim.revision for claim in claims})} fixes of {', '.join(options.projects)}")
        collect = ["collect", str(folder / "fixes.csv")]
        before_deps, in_all = study(server, folder / "partial", collect, options.jobs)
        _, full = study(server, folder / "full", [*collect, "--full-clones"], options.jobs)
        read = [
            {table: pq.read_table(folder / side / "data" / "default" / f"{table}.parquet") for table in TABLES}
            for side in ("partial", "full")
        ]
    differing = [table for table in TABLES if not read[0][table].equals(read[1][table])]
    print(f"Of the full clones' bytes: {before_deps / full:.1%} for the function task, {in_all / full:.1%} with deps")
    sizes = ", ".join(f"{table} ({len(read[0][table]):,} rows)" for table in TABLES)
    print(f"These tables differ: {', '.join(differing)}" if differing else f"The tables are the same: {sizes}")
    sys.exit(bool(differing) or before_deps > MOST * full)


if __name__ == "__main__":
    main()
