#!/usr/bin/env python3
"""Times the paired scan against a checkout and a bare run on each tree, and measures its memory.

    scripts/bench_scan.py [--repo tcpdump] [--bare-fixes N]

Everything runs on one core, from cold caches, and is timed in CPU seconds with those of the programs started. The bare
side is timed on N random fixes and scaled up, and its findings are compared with vuleval's on those. It exits 1 if a
target is missed. It needs a full clone, as `collect --full-clones` makes.
"""

import argparse
import csv
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from vuleval.datasets.repositories import locate
from vuleval.system.files.decoding import decode

LEAST_GAIN, MOST_SHARE_OF_CHECKOUT, MOST_MIB = 20, 0.2, 2048
FLOOD = """#!/bin/sh
awk 'BEGIN { for (n = 0; n < %d; n++) printf "{\\"path\\": \\"%s\\", \\"line\\": %%d, \\"score\\": %%d, \\"message\\": \\"finding %%d\\"}\\n", 1 + n %% 2000, n %% 97, n }'
"""  # noqa: E501


def cpu_seconds(work: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def vuleval(workspace: Path, *arguments: str) -> tuple[Path, float]:
    """The folder of the run that it prints, if any, and its peak memory in MiB."""
    command = [sys.executable, "-m", "vuleval", "-w", str(workspace), "-j", "1", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=workspace) as started:
        assert started.stdout
        printed, (_, status, usage) = started.stdout.read(), os.wait4(started.pid, 0)
    if status:
        raise SystemExit(f"this failed: {' '.join(command)}")
    name = json.loads(printed)[0]["run"] if arguments[0] == "run" else ""
    return workspace / "results/default/runs" / name, usage.ru_maxrss / 1024


def cold_scan(built: Path, name: str, method: str, *options: str) -> tuple[Path, float, float]:
    """The run's folder, its CPU seconds and its peak memory, in a copy of a workspace that is only sliced."""
    workspace = Path(shutil.copytree(built, built.with_name(name)))
    before = sum(os.times()[:4])
    run, peak = vuleval(workspace, "run", "--task", "scan", "--split", "none", "--no-baselines", "-m", method, *options)
    return run, sum(os.times()[:4]) - before, peak


def check_out(clone: Path, commit: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    index = {"GIT_INDEX_FILE": str(folder.with_suffix(".index"))}
    folder.with_suffix(".index").unlink(missing_ok=True)
    git = ["git", f"--git-dir={clone}", f"--work-tree={folder}"]
    subprocess.run([*git, "read-tree", commit], env=os.environ | index, check=True)
    # A mirror may lack a large file, which vuleval passes over too.
    subprocess.run([*git, "checkout-index", "--all"], env=os.environ | index, stderr=subprocess.DEVNULL)


def bare_findings(folder: Path) -> set[tuple[str, int, str]]:
    done = subprocess.run(["flawfinder", "--csv", "--neverignore", "."], cwd=folder, capture_output=True, text=True)
    rows = csv.DictReader(io.StringIO(done.stdout))
    return {(row["File"].removeprefix("./"), int(row["Line"]), row["Name"]) for row in rows}


def bare(run: Path, fixes: pd.DataFrame, count: int, folder: Path) -> tuple[float, float, int]:
    """CPU seconds a tree for the checkout and for Flawfinder, and in how many trees the findings differ."""
    ours = pd.read_parquet(run / "findings.parquet").query("side == 'before'")
    scanned = fixes[fixes["fix_id"].isin(pd.read_parquet(run / "fixes.parquet")["fix_id"])]
    chosen = random.Random(0).sample(list(scanned.itertuples()), min(count, len(scanned)))
    checking = scanning = 0.0
    differing = 0
    for fix in chosen:
        theirs: set[tuple[str, int, str]] = set()
        checking += cpu_seconds(lambda: check_out(locate(fix.repo, offline=True), fix.parent, folder))  # noqa: B023
        # Flawfinder stops at a file that is not UTF-8.
        for path in folder.rglob("*.[ch]"):
            path.write_bytes(decode(path.read_bytes()).encode())
        scanning += cpu_seconds(lambda: theirs.update(bare_findings(folder)))  # noqa: B023
        differing += theirs != set(ours[ours["fix_id"] == fix.fix_id][["path", "line", "rule"]].itertuples(index=False))
    return checking / len(chosen), scanning / len(chosen), differing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", default="tcpdump")
    parser.add_argument("--bare-fixes", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (built := Path(name, "built")).mkdir()
        vuleval(built, "collect", "--repo", options.repo)
        vuleval(built, "slice")
        run, ours, _ = cold_scan(built, "flawfinder", "flawfinder")
        trees, fixes = (
            len(pd.read_parquet(run / "scans.parquet")),
            pd.read_parquet(built / "data/default/fixes.parquet"),
        )
        checkout, scan, differing = bare(run, fixes, options.bare_fixes, Path(name, "tree"))
        _, idle, _ = cold_scan(built, "idle", "cmd:true {tree}")
        (flood := Path(name, "flood.sh")).write_text(
            FLOOD % (500_000, pd.read_parquet(run / "targets.parquet").path[0])
        )
        flood.chmod(0o755)
        flooded, _, peak = cold_scan(built, "flooded", f"cmd:{flood} {{tree}}", "--limit", "1")
        findings = len(pd.read_parquet(flooded / "findings.parquet", columns=["line"]))
    gain, share = trees * (checkout + scan) / ours, idle / trees / checkout
    print(f"{trees} trees of {options.repo}, in CPU time")
    print(f"  a checkout and Flawfinder on each  {trees * (checkout + scan):7.1f} s, from {options.bare_fixes} trees")
    print(f"  Flawfinder through vuleval         {ours:7.1f} s, {gain:.1f} times as fast")
    print(f"  trees whose findings differ        {differing:7} of {options.bare_fixes}")
    print(f"  a checkout                         {1000 * checkout:7.1f} ms a tree")
    print(f"  a command that does nothing        {1000 * idle / trees:7.1f} ms a tree, {share:.2f} of a checkout")
    print(f"  peak memory with {findings:,} findings {peak:6.0f} MiB")
    return gain < LEAST_GAIN or bool(differing) or share > MOST_SHARE_OF_CHECKOUT or peak > MOST_MIB


if __name__ == "__main__":
    sys.exit(main())
