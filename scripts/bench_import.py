"""Imports a generated Big-Vul file, and prints the import's peak memory and its CPU time against a bare read.

As in the real file, most bytes are in columns that the import passes over, and some cells are very long. The file
goes in a temporary folder, and is removed afterwards.

    python scripts/bench_import.py --gigabytes 2
"""

import argparse
import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HEADER = (
    "Unnamed: 0,CVE ID,CWE ID,commit_id,project,lang,vul,func_before,func_after,vul_func_with_fix,patch,files_changed"
)
ROWS_PER_COMMIT = 50
MOST_BYTES = 1 << 30


def csv_row(*cells: object) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(cells)
    return text.getvalue().encode()


def function(number: int, bound: str) -> str:
    steps = "".join(f'    if (n {bound} {number + step}) log_step("step {step}", p[n]);\n' for step in range(20))
    return f"static int parse_{number}(char *p, int n)\n{{\n{steps}    return 0;\n}}"


def generate(path: Path, size: int) -> int:
    """Returns the number of rows. Each has about 55 kB, as Big-Vul's have on average."""
    patch = "".join(f'+    count[{line}] = lookup(table, "key", {line});\n' for line in range(100))
    usual, long = (csv_row(patch, json.dumps({"patch": patch * times})) for times in (8, 250))
    rows = 0
    with path.open("wb") as file:
        file.write(HEADER.encode() + b"\r\n")
        while file.tell() < size:
            fix, label = rows // ROWS_PER_COMMIT, int(rows % 17 == 0)
            before, after = function(rows, "<="), function(rows, "<" if label else "<=")
            facts = rows, f"CVE-2019-{1000 + fix}", "CWE-125", f"a{fix:039x}", f"project{fix % 300}", "C", label
            file.write(csv_row(*facts, before, after, before) + b"," + (usual if rows % 100 else long) + b"\r\n")
            rows += 1
    return rows


def bare_read_s(path: Path, size: int) -> float:
    """CPU seconds for Python's csv module to walk the whole file, from its first tenth."""
    csv.field_size_limit(2**31 - 1)
    started, read = time.process_time(), 0
    with path.open(newline="", encoding="utf-8") as file:
        for _ in csv.reader(file):
            if (read := file.buffer.tell()) > size / 10:
                break
    return (time.process_time() - started) * size / read


def timed_import(workspace: Path, path: Path) -> tuple[dict[str, object], float, int]:
    """The command's summary, its CPU seconds and its peak resident bytes."""
    command = [sys.executable, "-m", "vuleval", "-w", str(workspace), "import", "bigvul", str(path), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The import failed.")
    return (
        json.loads(output),
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=2, help="the size of the file")
    parser.add_argument("--folder", type=Path, help="where to put it, if not with other temporary files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path, workspace = Path(folder, "MSR_data_cleaned.csv"), Path(folder, "workspace")
        rows = generate(path, int(options.gigabytes * 1e9))
        size = path.stat().st_size
        bare_s = bare_read_s(path, size)
        summary, cpu_s, peak = timed_import(workspace, path)
        _, again_s, _ = timed_import(workspace, path)
    print(f"File         {size / 1e9:.2f} GB, {rows:,} rows; {summary['functions']:,} functions imported")
    print(f"Peak memory  {peak / 2**20:,.0f} MiB, {peak / size:.2f} of the file")
    print(f"CPU          {cpu_s:.1f} s, {cpu_s / bare_s:.2f} times a bare read by the csv module")
    print(f"Cache hit    {again_s:.2f} s of CPU")
    if summary["functions"] != rows or peak >= MOST_BYTES:
        raise SystemExit("Rows were lost, or the import took 1 GiB or more.")


if __name__ == "__main__":
    main()
