"""Times `vuleval audit` on a generated dataset, and on one ten times as large.

As in real data, some functions are copies and some are near-copies, and one family of near-copies grows with the
dataset: listing all its pairs would take a hundred times as long.

    python scripts/bench_audit.py --functions 23000
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

PER_FIX = 40
MOST_RATIO = 15


def rows(count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghiklmnoprstuv", k=6)) for _ in range(5000)]

    def line() -> str:
        one, two, three, four = rng.choices(words, k=4)
        return f"    if ({one} < {two}) {three}({four}, {rng.randrange(99)});\n"

    bodies = [[line() for _ in range(20)]]
    for number in range(count):
        kind, fix = rng.random(), number // PER_FIX
        if kind < 0.6:
            body = [line() for _ in range(rng.randint(3, 40))]
            bodies.append(body)
        else:
            body = list(bodies[0] if kind < 0.65 else rng.choice(bodies))
            if kind < 0.8:
                body[rng.randrange(len(body))] = line()
        yield {
            "id": number,
            "code": f"int f{len(body)}(void)\n{{\n    /* {rng.choice(words)} */\n{''.join(body)}}}",
            "name": "_".join(rng.choices(words, k=2)),
            "label": int(rng.random() < 0.04),
            "repo": f"project{fix % 40}",
            "commit": f"a{fix:039x}",
            "cves": f"CVE-2020-{1000 + fix}",
            "date": str(date(2005, 1, 1) + timedelta(fix)),
        }


def timed_audit(folder: Path, count: int) -> tuple[float, float]:
    source = folder / f"{count}.jsonl"
    with source.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows(count))
    command = [sys.executable, "-m", "vuleval", "-w", str(folder / str(count))]
    for stage in (["import", "table", str(source)], ["split", "--by", "time", "--protocol", "paper"]):
        subprocess.run([*command, *stage], check=True, capture_output=True)
    started = time.perf_counter()
    with subprocess.Popen([*command, "audit", "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        found = {row["check"]: row["count"] for row in json.load(process.stdout)}
        usage = os.wait4(process.pid, 0)[2]
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(
        f"{count:9,} functions {wall:6.1f} s wall {cpu:6.1f} s CPU {usage.ru_maxrss / 1024:6,.0f} MiB; "
        f"across parts: {found['copies_across']:,} copies, {found['near_copies_across']:,} near-copies",
        flush=True,
    )
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--functions", type=int, default=23_000, help="in the smaller dataset")
    functions = parser.parse_args().functions
    with tempfile.TemporaryDirectory(prefix="vuleval-bench-") as folder:
        small, large = (timed_audit(Path(folder), count) for count in (functions, 10 * functions))
    print(f"ratio {large[0] / small[0]:.1f} x wall, {large[1] / small[1]:.1f} x CPU; the target is {MOST_RATIO}")


if __name__ == "__main__":
    main()
