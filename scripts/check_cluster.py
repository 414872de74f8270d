"""Whether a sweep gives equal tables on this machine, on a Dask cluster, and on one that loses a worker.

Each starts from an empty workspace. The cluster is a scheduler and two worker processes on loopback. Exits 1 if any
table differs.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.cluster import differences, half_of_the_runs, running_cluster, sweep_process, tables_in

WAYS = {
    "local": None,
    "cluster": None,
    "killed-in-runs": half_of_the_runs,
    "killed-in-build": lambda line: line.startswith("split: "),
}


def check(sweep: str, way: str, folder: Path) -> bool:
    started, before = time.monotonic(), os.times()
    with nullcontext() if way == "local" else running_cluster(folder / f"dask-{way}", 0, 0) as cluster:
        code, log, killed = sweep_process(folder / way, sweep, cluster=cluster, kill_at=WAYS[way])
    (folder / f"{way}.log").write_text(log)
    if code or bool(killed) != bool(WAYS[way]):
        print(log, f"{way}: the sweep exited {code}, and the killed task was {killed}", sep="\n")
        return False
    cpu = sum(os.times()[:4]) - sum(before[:4])
    tables, unequal = tables_in(folder / way), differences(folder / "local", folder / way)
    print(
        f"{way:16} {time.monotonic() - started:5.0f} s wall {cpu:5.0f} s CPU  {len(tables)} tables, "
        f"{sum(map(len, tables.values())):,} rows, {len(unequal)} differ" + f"  (killed in {killed})" * bool(killed),
        *unequal,
        sep="\n  ",
        flush=True,
    )
    return not unequal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="laptop")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the workspaces and logs here")
    parser.add_argument("--only", choices=WAYS, help="one way, to compare with the local one in the kept folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        passed = [check(options.sweep, way, folder) for way in ([options.only] if options.only else WAYS)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
