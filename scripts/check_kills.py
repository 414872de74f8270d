"""Kills a study of the embedded fixture at seeded random moments, and compares each resumed one with an unbroken one.

Each trial sends SIGKILL to one command, runs it again, and runs the rest. Trials take the commands in turn. The moment
is a random share of the time that the command takes; if it ends first, the trial starts again. Commands are forked
from a process that has the libraries loaded, so that kills land in vuleval's work and not in Python's start.

    python scripts/check_kills.py [--kills 50] [--seed 0]
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

STUDY = [
    ["collect", "synthetic:"],
    ["deps"],
    ["run", "--task", "function", "--method", "tfidf"],
    ["run", "--task", "dependency", "--method", "jaccard"],
    ["run", "--task", "repo", "--method", "tfidf"],
    ["score"],
    ["report"],
]
LIBRARIES = ["pandas", "pyarrow.compute", "pyarrow.parquet", "scipy.special", "scipy.stats", "sklearn.linear_model"]
LIBRARIES += ["sklearn.feature_extraction.text", "matplotlib.figure", "jinja2", "git", "rich.table", "vuleval.cli.main"]
FORKS = multiprocessing.get_context("forkserver")


def _command(folder: Path, arguments: list[str]) -> None:
    from vuleval.cli.main import main

    os.setsid()
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    with (folder / "log").open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    try:
        main(["-w", str(folder / "workspace"), "-j", "2", *arguments])
    finally:
        # A forked process skips the hook that would end the idle workers.
        if loky := sys.modules.get("loky"):
            loky.get_reusable_executor(reuse=True).shutdown()


def run(folder: Path, arguments: list[str], kill_after_s: float | None = None, workers: bool = False) -> float | None:
    """The seconds that the command took, or None if it was killed. Unless `workers` die too, they are orphaned."""
    process = FORKS.Process(target=_command, args=(folder, arguments))
    process.start()
    assert process.pid
    started = time.monotonic()
    process.join(kill_after_s)
    if process.exitcode is None:
        # In its first moments it has no group of its own yet.
        for kill in (os.killpg, os.kill) if workers else (os.kill,):
            with suppress(ProcessLookupError):
                kill(process.pid, signal.SIGKILL)
        process.join()
    if kill_after_s is not None and process.exitcode == -signal.SIGKILL:
        return None
    if process.exitcode:
        sys.exit(f"vuleval {' '.join(arguments)} exited with {process.exitcode}:\n{(folder / 'log').read_text()}")
    return time.monotonic() - started


def _content(path: Path) -> Any:
    """Less what tells the time."""
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    if path.name == "manifest.json":
        manifest = json.loads(path.read_text())
        return manifest["key"], manifest["summary"] | {"seconds": None, "ended": None}
    if path.name == "tables.json":
        return {slot: record["digests"] for slot, record in json.loads(path.read_text())["slots"].items()}
    if path.name == "report.md":
        return re.sub(r"(?m)^\| *Method *\| *Time *\|.*\n(\|.*\n)+", "", path.read_text())
    # The page holds the same tables, and each run's seconds.
    return path.read_bytes() if path.name != "report.html" else path.read_text().rstrip().endswith("</html>")


def result(folder: Path) -> dict[str, Any]:
    """Every file outside the caches, and whatever was left unfinished anywhere."""
    found = {}
    for path in (folder / "workspace").rglob("*"):
        name = path.relative_to(folder / "workspace")
        if path.name.startswith((".tmp-", ".old-")):
            found[str(name)] = "unfinished"
        elif path.is_file() and not any(part.startswith(".") for part in name.parts):
            found[str(name)] = _content(path)
    return found


def finished_runs(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.glob("workspace/results/*/runs/[!.]*/manifest.json")}


def trial(root: Path, step: int, share: float, took: list[float], workers: bool, expected: dict[str, Any]) -> str:
    """What the kill left. Exits if the resumed study differs."""
    folder = root / "trial"
    while True:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(root / f"before-{step}", folder)
        if (seconds := run(folder, STUDY[step], share * took[step], workers)) is None:
            break
        took[step] = min(seconds, 0.9 * took[step])
    left = [*folder.rglob(".tmp-*"), *folder.rglob(".partial-*"), *folder.rglob("*.jsonl")]
    kept = finished_runs(folder)
    for arguments in STUDY[step:]:
        run(folder, arguments)
    found = result(folder)
    if differing := sorted(name for name in found.keys() | expected.keys() if found.get(name) != expected.get(name)):
        sys.exit(f"The resumed study differs in: {', '.join(differing)}")
    if not kept.items() <= finished_runs(folder).items():
        sys.exit("A run that had finished before the kill was made again.")
    return "amid a write" if left else "between writes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    FORKS.set_forkserver_preload(LIBRARIES)
    rng, moments = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="vuleval-kills-") as name:
        root, took = Path(name), []
        (whole := root / "trial").mkdir()
        for step, arguments in enumerate(STUDY):
            # So that `score` has all its work to do.
            if arguments == ["score"]:
                shutil.rmtree(whole / "workspace/results/default/.cache/scores")
                (whole / "workspace/results/default/scores.parquet").unlink()
            shutil.copytree(whole, root / f"before-{step}")
            took.append(run(whole, arguments) or 0.0)
        expected = result(whole)
        for number in range(options.kills):
            step, share, workers = number % len(STUDY), rng.random(), rng.random() < 0.5
            print(f"{number + 1:3}  {' '.join(STUDY[step]):40} at {share:4.0%}  ", end="", flush=True)
            moments[moment := trial(root, step, share, took, workers, expected)] += 1
            print(f"{moment}, equal", flush=True)
    print(
        f"{options.kills} kills, {moments['amid a write']} of them amid a write. "
        f"Every resumed study equals the unbroken one in all {len(expected)} files."
    )


if __name__ == "__main__":
    main()
