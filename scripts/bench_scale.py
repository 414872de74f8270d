"""Times `split`, a baseline `run`, `score` and `report` on a generated dataset, and on one ten times as large.

The smaller has the paper's size: 232,000 functions, 2% of them vulnerable, and 350,000 dependencies. Lengths are
spread as in the catalogue, and a fifth of the functions are copies. Each command is a process of its own, with
nothing cached. The larger dataset takes about 4 GB in a temporary folder, which is removed afterwards.

    python scripts/bench_scale.py [--functions 232000]
"""

import argparse
import hashlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from vuleval.report.writing import MOST_AUDITED

MOST_RATIO = 13
MOST_BYTES = 4 << 30
PER_FIX = 50
DEPENDENCIES_EACH = 350 / 232
COMMANDS = {
    "split": ["split"],
    # This ranks each test function's dependencies, and also runs the baselines that stand in every table.
    "run": ["run", "--task", "repo", "--method", "coin"],
    "score": ["score"],
    # The report audits only a small dataset. Done beforehand, that does not flatter the report's ratio.
    "audit": ["audit"],
    "report": ["report"],
}

Row = dict[str, Any]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_bytes: int


class Code:
    """Functions with their own names over a stock of bodies, with a median of 0.5 kB and a mean of 1.3 kB."""

    def __init__(self) -> None:
        from vuleval.languages.c.tokens import tokens

        rng = random.Random(0)
        words = ["".join(rng.choices("abcdefghiklmnoprstuv", k=6)) for _ in range(20_000)]
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        form = "    if ({} < {}) {}({}, 8);\n"
        lines = [form.format(*rng.choices(words, cum_weights=weights, k=4)) for _ in range(30_000)]
        read = [(line, "\0".join(tokens(line))) for line in lines]
        self._bodies = []
        for _ in range(20_011):
            chosen = rng.choices(read, k=min(2000, 1 + int(rng.lognormvariate(2.3, 1.45))))
            texts, found = zip(*chosen, strict=True)
            self._bodies.append(("".join(texts), "\0".join(found), len(chosen)))

    def text(self, number: int) -> str:
        return f"int f{number}(void)\n{{\n{self._bodies[number % len(self._bodies)][0]}}}"

    def columns(self, number: int) -> Row:
        _, found, lines = self._bodies[number % len(self._bodies)]
        text_hash = hashlib.sha256(f"int\0f{number}\0(\0void\0)\0{{\0{found}\0}}".encode()).hexdigest()[:20]
        return {"name": f"f{number}", "code": self.text(number), "text_hash": text_hash, "end_line": lines + 3}


def claims(count: int) -> Iterator[Row]:
    for number in range(count):
        commit = hashlib.sha1(str(number).encode()).hexdigest()
        yield {
            "repo": f"https://example.invalid/generated/project{number % 200}",
            **dict.fromkeys(("revision", "commit", "parent"), commit),
            "cves": [f"CVE-0000-{10_000 + number}"],
            "cwes": [f"CWE-{100 + number % 37}"],
            "mined": False,
            "date": datetime(2005, 1, 1, tzinfo=UTC) + timedelta(days=7000 * number / count),
        }


def functions(code: Code, fix: Row, first: int, rng: random.Random) -> Iterator[Row]:
    shared = {"fix_id": fix["fix_id"], "path": "a.c", "language": "c", "start_line": 1, "start_byte": 0}
    for number in range(first, first + PER_FIX):
        row = shared | code.columns(rng.randrange(number + 1) if rng.random() < 0.2 else number)
        row |= {"function_id": identity(number), "label": 0, "types": [], "sole_change": False, "changed_lines": []}
        if number == first:
            row |= {"label": 1, "types": fix["cwes"], "sole_change": True, "changed_lines": [3]}
            row["fixed_code"] = row["code"].replace("<", "<=", 1)
        yield row


def dependencies(code: Code, first: int, rng: random.Random) -> Iterator[Row]:
    owners = [first, *rng.choices(range(first, first + PER_FIX), k=int(PER_FIX * DEPENDENCIES_EACH + rng.random()) - 1)]
    for at, owner in enumerate(sorted(owners)):
        other = rng.randrange(first + PER_FIX)
        yield {
            "dependency_id": identity(f"{owner} {at}"),
            "function_id": identity(owner),
            "kind": ("callee", "caller")[at % 2],
            "path": "b.c",
            "name": f"f{other}",
            "start_line": 1,
            "code": code.text(other),
            "call_lines": [3],
            "related": at == 0,
        }


def identity(name: object) -> str:
    return hashlib.sha1(str(name).encode()).hexdigest()[:20]


def generate(workspace: Path, size: int) -> tuple[int, int]:
    """Stores the tables as `slice` and `deps` would. With no clone to build them again from, they stay."""
    from vuleval.core.choices import BUILTIN, engine_id
    from vuleval.datasets.stages.collect import collected
    from vuleval.datasets.stages.deps import FILES
    from vuleval.datasets.stages.runner import Stage
    from vuleval.datasets.study import Study
    from vuleval.store import schemas
    from vuleval.store.artifacts import Key, Output
    from vuleval.store.dataset import DatasetFolder
    from vuleval.store.tables import read_rows

    study, code, rng = Study(DatasetFolder(workspace, "generated")), Code(), random.Random(0)
    study.dataset.remember()
    study.dataset.write_claims(list(claims(size // PER_FIX)))
    table = collected(study)
    fixes = read_rows(table.path("fixes"))
    blocks = [range(start, min(start + 40, len(fixes))) for start in range(0, len(fixes), 40)]

    def cut(output: Output) -> Row:
        with output.writer("functions", schemas.FUNCTIONS) as writer:
            for block in blocks:
                writer.add_rows(row for at in block for row in functions(code, fixes[at], at * PER_FIX, rng))
        return {"fixes": len(fixes), "functions": writer.rows, "vulnerable": len(fixes), "skipped": {}}

    def link(output: Output) -> Row:
        with output.writer("dependencies", schemas.DEPENDENCIES) as writer:
            for block in blocks:
                writer.add_rows(row for at in block for row in dependencies(code, at * PER_FIX, rng))
        output.write("unresolved", schemas.UNRESOLVED, [])
        return {"dependencies": writer.rows, "related": len(fixes), "unresolved": 0, "skipped": {}}

    inputs, params = {"fixes": table.digest("fixes")}, {"include_tests": False}
    with study.exclusively():
        stage = Stage(study, Key("slice", 0, inputs, params))
        sliced = stage.create(cut)
        stage.show(sliced, {"functions": "functions.parquet"}, "generated")
        inputs = inputs | {"functions": sliced.digest("functions")}
        stage = Stage(study, Key("deps", 0, inputs, params | {"engine": engine_id(BUILTIN)}))
        linked = stage.create(link)
        stage.show(linked, FILES, "generated")
    return sliced.rows("functions"), linked.rows("dependencies")


def timed(workspace: Path, arguments: list[str]) -> Cost:
    command = [sys.executable, "-m", "vuleval", "-w", str(workspace), "-j", "1", *arguments]
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"vuleval {' '.join(arguments)} failed:\n{log.read()}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak)


def measure(workspace: Path, size: int) -> dict[str, Cost]:
    # In another process, as a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        print("{:,} functions, {:,} dependencies".format(*pool.submit(generate, workspace, size).result()), flush=True)
    costs = {}
    for name, arguments in COMMANDS.items():
        if name == "audit" and size > MOST_AUDITED:
            continue
        if name == "score":
            # The run has already scored itself.
            shutil.rmtree(workspace / "results" / "generated" / ".cache" / "scores")
        cost = costs[name] = timed(workspace, arguments)
        peak_mib = cost.peak_bytes >> 20
        print(f"  {name:7}{cost.wall_s:7.1f} s wall {cost.cpu_s:7.1f} s CPU {peak_mib:6,} MiB at most", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--functions", type=int, default=232_000, help="the size of the smaller dataset")
    size = parser.parse_args().functions
    with tempfile.TemporaryDirectory(prefix="vuleval-scale-") as folder:
        small, large = (measure(Path(folder) / str(each), each) for each in (size, 10 * size))
    print("Ten times the data takes")
    missed = []
    for name in (name for name in COMMANDS if name != "audit"):
        wall, cpu = large[name].wall_s / small[name].wall_s, large[name].cpu_s / small[name].cpu_s
        print(f"  {name:7}{wall:7.1f} times the wall time and {cpu:.1f} times the CPU time")
        missed += [name] * (wall > MOST_RATIO or max(small[name].peak_bytes, large[name].peak_bytes) >= MOST_BYTES)
    if missed:
        sys.exit(f"Over {MOST_RATIO} times the wall time, or over {MOST_BYTES >> 30} GiB: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
