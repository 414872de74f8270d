"""A workspace as format version 1 stored it. Every later release must open it, so the archive is never made again.

`default` is twelve synthetic fixes with four runs and a lock file. `brought` is an import whose source is gone.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from tests.commands import Workspace
from tests.faults import contents, later_release, tables


@pytest.fixture(params=["as stored", "later release", "later release, no caches"])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    if "later" in request.param:
        later_release(monkeypatch)
    if "no caches" in request.param:
        for cache in list(tmp_path.glob("stored/**/.cache")):
            shutil.rmtree(cache)
    return Workspace(tmp_path / "stored")


def kept(before, after):
    """A later release may add columns."""
    return [{name: new[name] for name in old} for old, new in zip(before, after, strict=True)] == before


@pytest.mark.usefixtures("undrawn")
def test_it_opens_whole(stored):
    before, runs = tables(stored), contents(stored.results / "runs")
    for name in ("default", "brought"):
        old = before.pop(f"results/{name}/scores.parquet")
        new = {(row["run"], row["group"], row["metric"]): row for row in stored("score", "-d", name, "--json").json}
        # The release's intervals were too narrow, and are worked out again.
        old = [{name: row[name] for name in row.keys() - {"low", "high"}} for row in old]
        assert old and kept(old, [new[row["run"], row["group"], row["metric"]] for row in old])
        stored("report", "-d", name)
        report = (stored.path / "results" / name / "report.md").read_text()
        assert all(row["run"] in report for row in old)
    stored("lock", "--check", stored.path / "default.lock.json", "-d", "default")
    reply = next(rows[0] for path, rows in before.items() if path.endswith("replies.parquet") and rows)
    assert reply["text"] in stored("show", reply["function_id"], "-d", "default").out

    after = tables(stored)
    assert [path for path, rows in before.items() if not kept(rows, after[path])] == []
    assert contents(stored.results / "runs") == runs


@pytest.mark.parametrize(("name", "earlier"), [("default", "flawfinder"), ("brought", "coin")])
def test_a_new_run_can_be_compared_with_a_stored_one(stored, name, earlier):
    """The release's random split of `default` had two versions of a function, so that method has to run again."""
    split = ["--split", "random"] if name == "default" else []
    if split:
        stored("run", "--method", earlier, *split, "-d", name)
    stored("run", "--method", "always", *split, "-d", name)
    assert "recall" in {row["metric"] for row in stored("compare", "always", earlier, "-d", name, "--json").json}
