"""Times `vuleval report`, cold and repeated, on a generated dataset and on one ten times as large.

A small import is repeated under new ids, as importing millions of rows would take far longer than the report. Each
function has seven dependencies, as in the catalogue. Two detectors judge the whole test part, and one judges a sample
of it with context. Neither dataset is audited: scripts/bench_audit.py times that.

    python scripts/bench_report.py --functions 230000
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

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.dataset import DatasetFolder

BLOCK, PER_FIX, DEPENDENCIES = 2300, 50, 7
MOST_MIB, MOST_HIT_S = 2048, 2
DETECTORS = """
import zlib

def sharp(code, context=()):
    return zlib.crc32(code.encode()) / 2**33 + 0.3 * ("gets" in code)

def blunt(code):
    return zlib.adler32(code.encode()) % 997 / 1900 + 0.1 * ("gets" in code)
"""
# The command line, with a limit of 0 on the functions that a report audits by itself.
PROGRAM = "import vuleval.report.writing as s; s.MOST_AUDITED = 0; from vuleval.cli.main import main; main()"


def rows() -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    for number in range(BLOCK):
        label, fix = rng.random() < 0.04, number // PER_FIX
        lines = [f"    put(v{rng.randrange(999)}, {rng.randrange(999)});\n" for _ in range(rng.randint(3, 30))]
        lines += ["    gets(s);\n"] * (rng.random() < 0.1 + 0.5 * label)
        callee = {"kind": "callee", "name": "put", "code": "void put(int a, int b) { }"}
        yield {
            "code": f"void f{number}(char *s)\n{{\n{''.join(lines)}}}",
            "label": int(label),
            "repo": f"project{fix % 40}",
            "commit": f"a{fix:035x}0000",
            "cwes": f"CWE-{100 + fix % 20}",
            "date": str(date(2005, 1, 1) + timedelta(fix)),
            "dependencies": [callee | {"related": label and not at} for at in range(DEPENDENCIES)],
        }


def renamed(table: pa.Table, copy: int) -> pa.Table:
    for name in {"function_id", "fix_id", "dependency_id", "text_hash", "commit"}.intersection(table.column_names):
        spelt = pc.binary_join_element_wise(pc.utf8_slice_codeunits(table[name], 0, -4), f"{copy:04x}", "")
        table = table.set_column(table.column_names.index(name), name, spelt)
    return table


def repeat_import(dataset: DatasetFolder, copies: int) -> None:
    block = open_artifact(dataset.import_dir)
    assert isinstance(block, Artifact)

    def build(output: Output) -> dict[str, Any]:
        for name in block.manifest["tables"]:
            table = pq.read_table(block.path(name))
            with output.writer(name, table.schema) as writer:
                for batch in (batch for copy in range(copies) for batch in renamed(table, copy).to_batches()):
                    writer.add_batch(batch)
        sizes = ("functions", "vulnerable", "fixes", "dated", "dependencies", "related")
        return dict(block.summary) | {name: copies * block.summary[name] for name in sizes}

    create_artifact(
        dataset.import_dir, Key("import", 1, {"source": str(copies)}, block.manifest["key"]["params"]), build
    )


def timed(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """Seconds of wall and CPU time, and the peak in MiB."""
    started, command = time.perf_counter(), [sys.executable, "-c", PROGRAM, "-j", "1", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        said = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def prepare(folder: Path, functions: int) -> None:
    folder.mkdir(parents=True)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows()))
    (folder / "generated.py").write_text(DETECTORS)
    timed(folder, "import", "table", "rows.jsonl")
    repeat_import(DatasetFolder(folder, "default"), max(1, functions // BLOCK))
    timed(folder, "run", "--no-baselines", "-m", "py:generated:sharp", "-m", "py:generated:blunt")
    with_context = ["--task", "repo", "--context", "upper", "--limit", "2000"]
    timed(folder, "run", "--no-baselines", "-m", "py:generated:sharp", *with_context)


def measure(folder: Path, functions: int) -> float:
    if not folder.exists():
        prepare(folder, functions)
    page = folder / "results" / "default" / "report.html"
    page.unlink(missing_ok=True)
    (wall, cpu, peak), (hit_wall, hit_cpu, _) = timed(folder, "report"), timed(folder, "report")
    print(
        f"{functions:10,} functions: {wall:5.1f} s wall {cpu:5.1f} s CPU, peak {peak:5,.0f} MiB, page "
        f"{page.stat().st_size / 1024:,.0f} KiB; repeated {hit_wall:.2f} s wall {hit_cpu:.2f} s CPU",
        flush=True,
    )
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--functions", type=int, default=230_000, help="in the smaller dataset")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the studies here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="vuleval-bench-") as temporary:
        sizes = options.functions, 10 * options.functions
        small, large = (measure((options.keep or Path(temporary)).absolute() / str(size), size) for size in sizes)
    print(f"ratio {large / small:.1f} x CPU. The targets are {MOST_MIB:,} MiB, and {MOST_HIT_S} s when repeated.")


if __name__ == "__main__":
    main()
