"""The scan task in sweeps, on a cluster, after a kill, and from Python."""

import subprocess
import sys
from collections import Counter

import pytest

import vuleval
from tests.cluster import differences, running_cluster
from tests.runs import scan_detectors
from tests.runs.scanning import flawed_project
from tests.support import needs_program

OFF = "--split", "none", "--isolate", "off"
SWEEP = 'baselines = false\n[defaults]\ntask = "scan"\nsplit = "none"\n[[runs]]\n'

# What a command reads, and how it answers.
TOOLS = {
    "file": ("$1", """grep -q strcpy $1 && ! grep -q '> 8' $1 && v=true; printf '{"vulnerable": %s}' ${v:-false}"""),
    "tree": ("$1/src/*.c", r"""cd $1; grep -L '> 8' src/*.c | xargs -r printf '{"path": "%s", "line": 8}\n'"""),
}


@pytest.fixture
def flawed(workspace, project):
    flawed_project(workspace, project, fixes=4, others=1)
    return workspace


def counting(folder, kind, more=""):
    """A command that knows the flaws, and the file in which it notes what it was given, and who asked."""
    calls, script = folder / f"{kind}.calls", folder / f"{kind}.sh"
    given, answer = TOOLS[kind]
    script.write_text(f"cat {given} | cksum >> {calls}\n{more}\n{answer}\n")
    return f"cmd:sh {script} {{{kind}}}", calls


def swept(workspace, text, *more):
    (workspace.path / "s.toml").write_text(text)
    return workspace("sweep", workspace.path / "s.toml", "--json", *more)


def test_a_sweep_makes_the_runs_that_run_makes_with_their_baselines(flawed, tmp_path):
    direct = flawed.copy(tmp_path / "direct")
    direct.baselines = True
    for scope in ("tree", "files"):
        for budget in (6, 2000):
            options = "--scope", scope, "--budget-lines", budget, "--level", "warning"
            direct("run", "--task", "scan", "-m", "never", "--split", "none", *options)
    axes = 'method = "never"\nscope = ["tree", "files"]\nbudget_lines = [6, 2000]\nlevel = "warning"'
    assert len(swept(flawed, SWEEP.partition("\n")[2] + axes).json["runs"]) == 4 * 4
    assert differences(flawed.path, direct.path) == []


@needs_program("flawfinder")
def test_shards_give_the_same_tables_and_judge_nothing_twice(flawed, tmp_path):
    pytest.importorskip("distributed")
    (by_function, functions), (by_tree, trees) = (counting(tmp_path, kind) for kind in ("file", "tree"))
    direct = flawed.copy(tmp_path / "direct")
    for budget in (6, 2000):
        methods = "-m", by_function, "-m", by_tree, "-m", "flawfinder"
        rows = direct("run", "--task", "scan", *methods, *OFF, "--budget-lines", budget, "--json").json
    assert [row["value"] for row in rows if (row["group"], row["metric"]) == ("all", "net_recall")] == [1, 1, 0]
    once = [sorted(calls.read_text().splitlines()) for calls in (functions, trees)]
    assert list(map(len, once)) == [4 * 3, 4 * 2]
    functions.unlink(), trees.unlink()

    text = f'method = {[by_function, by_tree, "flawfinder"]}\nisolate = "off"\nbudget_lines = [6, 2000]\nshard_size = 3'
    with running_cluster(tmp_path / "dask", 0, 0) as cluster:
        assert "with 12 shards" in swept(flawed, SWEEP + text, "--scheduler", cluster.address).err

    assert differences(flawed.path, direct.path) == []
    assert [sorted(calls.read_text().splitlines()) for calls in (functions, trees)] == once


@pytest.mark.parametrize(("kind", "calls_in_all"), [("file", 12), ("tree", 8)])
def test_a_killed_scan_goes_on_where_it_was(flawed, tmp_path, kind, calls_in_all):
    # The fifth call waits until the answers before it are saved, and then kills the command.
    saved = f"cat {flawed.data}/.cache/scans/*/*.jsonl | grep -c checksum"
    wait = f"for _ in $(seq 600); do [ $({saved}) = 4 ] && break; sleep 0.1; done"
    kill = f"if [ $(wc -l < {tmp_path}/{kind}.calls) = 5 ]; then {wait}; kill -9 $(cat {tmp_path}/pid); fi"
    method, calls = counting(tmp_path, kind, kill)
    command = "run", "--task", "scan", "-m", method, *OFF, "--json"
    with subprocess.Popen([sys.executable, "-m", "vuleval", "-w", flawed.path, "-j", "1", *command]) as process:
        (tmp_path / "pid").write_text(str(process.pid))
    assert process.returncode == -9
    before = Counter(calls.read_text().splitlines())

    rows = flawed(*command).json

    assert [row["value"] for row in rows if row["group"] == "all" and row["metric"] in ("net_recall", "coverage")] == [
        1,
        1,
    ]
    # Only the call that was under way is made again.
    assert (before.total(), len(calls.read_text().splitlines())) == (5, calls_in_all + 1)


def test_evaluate_takes_the_task_and_its_options(flawed):
    dataset = vuleval.load_dataset(workspace=flawed.path)

    def scores(method, **options):
        with pytest.warns(UserWarning, match="only 4 fixes|near-perfect"):
            found = vuleval.evaluate(method, dataset, task="scan", split="none", **options)
        return found.query("group == 'all'").set_index("metric").value[["net_recall", "recall"]].tolist()

    assert scores(scan_detectors.knows) == [1, 1]
    assert scores(scan_detectors.blind, scope="files", budget_lines=1) == [0, 1]
    assert scores(scan_detectors.knows, rules=["other"]) == [0, 0]
