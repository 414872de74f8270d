import json
import socket

import pandas as pd
import pytest

pytest.importorskip("distributed")

from tests.cluster import differences, half_of_the_runs, running_cluster, sweep_process
from vuleval.core.errors import SetupError
from vuleval.core.progress import Progress
from vuleval.system.workers import cluster as backend

KEY = "sk-never-leaves-the-command"


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask"), 1, 0) as running:
        yield running


@pytest.fixture
def cluster(_cluster):
    """Two workers, of which the first has a GPU."""
    living = [worker for worker in _cluster.workers if worker.poll() is None]
    with_gpu = any(facts["resources"] for facts in _cluster.client.scheduler_info(n_workers=-1)["workers"].values())
    _cluster.add_workers(*[int(not with_gpu)] * (2 - len(living)))
    return _cluster


def swept(study, cluster, text, *more):
    (study.path / "s.toml").write_text(f"baselines = false\n{text}")
    return study.attempt("sweep", study.path / "s.toml", "--scheduler", cluster.address, "--json", *more)


def test_the_cluster_stays_on_loopback(cluster):
    assert cluster.hosts() == {"127.0.0.1"}


def test_gpu_work_goes_to_the_worker_that_has_one_and_a_request_that_none_can_meet_ends(study, cluster):
    (study.path / "model.py").write_text("import os\ndef judge(code, device):\n    return os.getppid() / 1e9\n")
    (study.path / "model.toml").write_text('name = "own"\nentry = "py:model:judge"\n[params]\ndevice = "auto"\n')
    text = '[[runs]]\nmethod = ["model.toml", "llama-7b"]\nset = { tensor_parallel = 2 }'

    result = swept(study, cluster, text, "--wait", "0.02")

    assert result.out, result.err
    own, large = result.json["runs"]
    scores = pd.read_parquet(study.results / "runs" / own["run"] / "predictions.parquet")["score"]
    assert set((scores * 1e9).round()) == {cluster.workers[0].pid}
    assert "Warning: no worker has 2 GPUs. Waiting up to 1 s" in result.err
    assert (result.code, large["state"]) == (1, "cannot run")
    assert '--resources "GPU=2"' in result.error
    foreseen = swept(study, cluster, text, "--dry-run").json["runs"]
    assert [row["state"] for row in foreseen] == ["cached", "cannot run"]


def test_one_budget_holds_for_all_runs_and_the_key_stays_with_the_command(study, cluster, server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    params = server.params | {"api_key_env": "TEST_KEY", "input_price": 1, "output_price": 1e5, "max_new_tokens": 5}
    changes = "\n".join(f"set.{name} = {json.dumps(value)}" for name, value in params.items())

    # A reply costs $0.50 and a run has 15 functions, so the limit would pay for either run alone.
    result = swept(study, cluster, f'max_cost = 10.2\n[[runs]]\nmethod = "llm"\nseed = [0, 1]\n{changes}')

    assert len(server.calls) == 20
    assert [row["state"] for row in result.json["runs"]] == ["ran", "failed"]
    assert "stopped at --max-cost" in result.error
    assert {call.headers["authorization"] for call in server.calls} == {f"Bearer {KEY}"}
    written = [path.read_bytes() for path in (*study.path.rglob("*"), cluster.log) if path.is_file()]
    assert not any(KEY.encode() in data for data in (*written, result.out.encode(), result.err.encode()))


def test_a_worker_that_does_not_share_the_folder_says_so(cluster, tmp_path):
    with backend.connect(str(cluster.file), tmp_path, Progress(), 60) as connected:
        (mark,) = tmp_path.iterdir()
        assert list(connected.as_they_end([connected.submit(abs, -3)])) == [(0, 3)]
        mark.unlink()
        ((_, lost),) = connected.as_they_end([connected.submit(abs, -3)])
    assert isinstance(lost.error, SetupError)
    assert f"does not see {tmp_path}" in str(lost.error)


@pytest.mark.parametrize("address", ["", "localhost", ":8786", "inproc://x/1/1"])
def test_an_address_needs_a_host_and_a_port(study, address):
    assert "--scheduler takes an address" in study.attempt("sweep", "smoke", "--scheduler", address).error


def test_a_scheduler_that_does_not_answer_is_one_line(study, monkeypatch):
    monkeypatch.setattr(backend, "_CONNECT_S", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert (
            f"no Dask scheduler answers at {address}" in study.attempt("sweep", "smoke", "--scheduler", address).error
        )


def test_a_worker_lost_within_a_shard_loses_none_of_its_verdicts(study, cluster):
    calls = study.path / "calls"
    # The seventh call kills the worker that made it.
    (study.path / "tool.sh").write_text(
        f'n=$(flock {calls} sh -c "cksum < $1 >> {calls}; wc -l < {calls}")\n'
        "sleep 0.25\n"
        "[ $n = 7 ] && kill -9 $PPID\n"
        "echo '{\"vulnerable\": true}'\n"
    )
    method = f"cmd:sh {study.path}/tool.sh {{file}}"

    result = swept(study, cluster, f'[[runs]]\nmethod = "{method}"\nshard_size = 8')

    assert result.code == 0, result.err
    assert "with 2 shards" in result.err
    assert sum(worker.poll() is None for worker in cluster.workers) == 1
    predictions = pd.read_parquet(study.results / "runs" / result.json["runs"][0]["run"] / "predictions.parquet")
    assert list(predictions["status"]) == ["ok"] * 15
    asked = calls.read_text().splitlines()
    assert len(set(asked)) == 15
    # Only the call that was under way is made again, and at most one that had just ended.
    assert 16 <= len(asked) <= 17
    assert not list(study.results.glob(".cache/journals/*.jsonl"))


def test_the_smoke_sweep_gives_equal_tables_here_and_on_a_cluster_that_loses_a_worker(workspace, cluster, tmp_path):
    here = workspace("sweep", "smoke", "--json").json

    code, log, killed = sweep_process(tmp_path / "there", "smoke", cluster=cluster, kill_at=half_of_the_runs)

    assert (code, bool(killed)) == (0, True), log
    assert differences(workspace.path, tmp_path / "there") == []
    assert {row["state"] for row in here["runs"] if not row["optional"]} == {"ran"}
    assert {row["task"] for row in here["runs"]} == {"function", "dependency", "repo"}
    assert (tmp_path / "there" / "results" / "smoke" / "report.html").is_file()
