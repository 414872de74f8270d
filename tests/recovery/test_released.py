"""What a released version stored stays a cache hit. `released.py` says how its workspace was made.

A failure here means that an upgrade would cost users their datasets, trained models or paid replies. Mend the code, not
these digests: they are the release's own. Comparing the `key` of two manifests shows what has changed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import vuleval
from tests.recovery.released import (
    DATASETS,
    DEVIGN,
    LANGUAGE_MODEL_RUNS,
    ONLY_STORED,
    RUNS,
    STUDY,
    carry_out,
    require_installed,
    unpack,
)
from vuleval.languages.c.linking.files import own_name
from vuleval.languages.c.linking.linkage import Resolution
from vuleval.languages.c.linking.resolver import Resolver
from vuleval.methods.registry import find_card

KEYS = {
    "collect": "data/main/.cache/collect/8956e6c1957c1b0267414e37",
    "slice": "data/main/.cache/slice/80c1e857024c02e7d79298eb",
    "deps": "data/main/.cache/deps/7bf1cf780bc22d5896bf2cd8",
    "split": "data/main/.cache/split/cda3adcfd2ee8a183f89777b",
    "function run": "results/main/runs/tfidf-4f0b6edea3",
    "repo run": "results/main/runs/tfidf-34fd4b1559",
    "dependency run": "results/main/runs/ranker-2e2c9f394d",
    "type run": "results/main/runs/coin-897d46679f",
    "run on another dataset's model": "results/brought/runs/py_mine_Words-28862d54d5",
    "supplied predictions": "results/main/runs/supplied-5fbe5e63f7",
    "fine-tuned model": "data/main/.cache/models/be8b4b274c6fc161528e372b",
    "graph network": "data/.cache/graph-networks/afd81f17f03f85dcd9ba209e",
    "card with a built-in entry": "results/main/runs/my-coin-32b64b9563",
    "card that extends another": "results/main/runs/my-llm-421f4bdaf4",
    "card with a command": "results/main/runs/my-scanner-a67c4407e1",
    "Python function": "results/main/runs/py_mine_detect-4a3d715f9e",
    "paid reply": "data/.cache/replies/e0/62c5a801f796d131da4dd71bfcbdcc5beb4f346bc8081aa1878718b8ecd3d8.json",
}
ANALYSER_RUNS = {"cppcheck-4561d53528", "flawfinder-734532c311", "rats-e7c4117a2c", "semgrep-7163bcb6ce"}
# These stages have been corrected since, and run again once. The release's `VERSION` of each is here.
CORRECTED = {"slice": 2, "deps": 2, "split": 3}
# So have these cards, which had version 1. Their models are trained again.
CORRECTED_CARDS = ("epvd", "pdbert", "pilot", "vulberta")
# The release left these calls unresolved, each given by its caller and its name.
CORRECTED_CALLS = {("repeatLast", "resize"), ("play", "load"), ("loadMask", "load")}
CACHES = [f"data/*/.cache/{stage}/*" for stage in ("collect", *CORRECTED, "rank", "models")]
CACHES += ["data/.cache/graph-networks/*", "data/.cache/replies/*/*"]
NAMED_BY_KEY = [*CACHES, "results/*/runs/*"]


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    """The user's module is imported into this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def released(tmp_path, undrawn):
    require_installed()
    return unpack(tmp_path / "released")


def names(workspace, patterns=NAMED_BY_KEY):
    return {str(path.relative_to(workspace.path)) for pattern in patterns for path in workspace.path.glob(pattern)}


def stamps(workspace, patterns=NAMED_BY_KEY):
    """A file that is written again gets another stamp, even if its bytes are the same."""
    found = [workspace.path / name for name in names(workspace, patterns)]
    files = [file for path in found for file in (path, *path.rglob("*")) if file.is_file() and file.suffix != ".lock"]
    return {str(file.relative_to(workspace.path)): file.stat().st_mtime_ns for file in files}


def emptied(workspace):
    """Only the user's own files are left."""
    for folder in ("data", "results"):
        shutil.rmtree(workspace.path / folder)
    return workspace


def misses(said, stages="collect|import|slice|deps|split|run"):
    """A table that stays only because it cannot be built again is also called a cache hit."""
    missed = re.compile(rf"^({stages}): (?!cache hit)|another release")
    return [(command, line) for command, text in said.items() for line in text.splitlines() if missed.search(line)]


@pytest.fixture
def uncorrected_cards(monkeypatch):
    """Without their new versions and values, the corrected cards have the release's keys."""
    for name in CORRECTED_CARDS:
        monkeypatch.setitem(vars(find_card("detector", name)), "version", 1)
    monkeypatch.setitem(find_card("detector", "pdbert").params, "clip_norm", 1.0)


def test_the_corrected_cards_have_a_new_version():
    assert {name: find_card("detector", name).version for name in CORRECTED_CARDS} == dict.fromkeys(CORRECTED_CARDS, 2)


@pytest.fixture
def uncorrected_calls(monkeypatch):
    """With those calls unresolved again, `deps` gives the release's tables."""
    resolve = Resolver.resolve

    def as_released(self, call, caller, made):
        is_corrected = (own_name(caller.definition.name), call.name) in CORRECTED_CALLS
        return Resolution(rivals=1) if is_corrected else resolve(self, call, caller, made)

    monkeypatch.setattr(Resolver, "resolve", as_released)


def test_the_corrected_calls_are_new_dependencies_and_leave_other_runs_alone(released):
    then = released.table("dependencies")
    said, _ = carry_out(released, ["deps -d main", RUNS[0], "run --task repo -m has_context -d main"])
    now = released.table("dependencies")
    added = now[~now.dependency_id.isin(then.dependency_id)]
    assert len(now) - len(added) == len(then)
    assert set(added.name[added.kind == "callee"]) == {"pixmill::Image::load", "pixmill::Image::resize"}
    assert {command for command, _ in misses(said, "run")} == {"run --task repo -m has_context -d main"}


@pytest.fixture
def uncorrected(monkeypatch, uncorrected_cards, uncorrected_calls):
    """Without their new versions, the corrected stages have the release's keys."""
    for stage, version in CORRECTED.items():
        monkeypatch.setattr(f"vuleval.datasets.stages.{stage}.VERSION", version)
    monkeypatch.setattr("vuleval.languages.c.syntax.fingerprint.RULES", "e15e14209022")


@pytest.mark.usefixtures("uncorrected_cards", "uncorrected_calls")
def test_the_corrected_stages_run_again_and_all_that_rests_on_them_is_a_cache_hit(released):
    """But for the sweep's dataset, whose test part had two versions of a function."""
    before, lock = stamps(released), (released.path / "main.lock.json").read_text()
    said, calls = carry_out(released, [command for command in (*STUDY, *ONLY_STORED) if "sweep" not in command])
    assert misses(said, "collect|import|run") == []
    assert calls == []
    after = stamps(released)
    assert before.items() <= after.items()
    assert {name.split("/")[3] for name in after.keys() - before.keys()} == set(CORRECTED)
    assert json.loads((released.path / "main.lock.json").read_text())["tables"] == json.loads(lock)["tables"]


@pytest.mark.usefixtures("uncorrected")
def test_every_command_is_a_cache_hit(released):
    before, lock = stamps(released), (released.path / "main.lock.json").read_text()
    said, calls = carry_out(released, [*STUDY, *ONLY_STORED])
    assert misses(said) == []
    assert all("cache hit" in said[command] for command in said if command.startswith(("run", "slice", "deps")))
    assert calls == []
    assert stamps(released) == before
    assert json.loads((released.path / "main.lock.json").read_text())["tables"] == json.loads(lock)["tables"]


@pytest.mark.usefixtures("uncorrected")
def test_deleted_runs_come_back_without_training_or_paying(released, tmp_path):
    before = stamps(released, CACHES)
    (released.path / "results").rename(old := tmp_path / "old")
    said, calls = carry_out(released, [*RUNS, LANGUAGE_MODEL_RUNS])
    assert calls == []
    assert misses(said, "collect|import|slice|deps|split") == []
    assert stamps(released, CACHES) == before

    runs = list(released.path.glob("results/*/runs/*"))
    assert len(runs) == 70
    for run in runs:
        stored = old / run.relative_to(released.path / "results")
        assert stored.is_dir(), f"the release had no run {run.name}"
        for table in stored.glob("*.parquet"):
            then, now = pd.read_parquet(table), pd.read_parquet(run / table.name)
            # A later release may add columns, and another processor rounds otherwise.
            pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-5, obj=f"{run.name}/{table.name}")


@pytest.mark.usefixtures("uncorrected")
def test_a_new_workspace_has_the_released_keys(released):
    stored = names(released)
    carry_out(emptied(released), STUDY)
    made = names(released)
    assert {what: name for what, name in KEYS.items() if name not in made} == {}
    assert made - stored == set()


@pytest.mark.usefixtures("uncorrected")
def test_the_analysers_have_the_released_keys(released, tmp_path, monkeypatch):
    """A key holds the program's version, so a stub gives one. It cannot scan, but a failed run is stored too."""
    programs = ["cppcheck", "flawfinder", "rats", "semgrep"]
    (folder := tmp_path / "programs").mkdir()
    for name in programs:
        (folder / name).write_text("#!/bin/sh\necho 'RATS v1 Entries in c database: 1'\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    before = names(released)
    for name in programs:
        assert "has no scores" in released.attempt("run", "-m", name, "--limit", 1, "-d", "main").error
    assert {Path(name).name for name in names(released) - before} == ANALYSER_RUNS


@pytest.mark.usefixtures("uncorrected_calls")
def test_the_lock_file_rebuilds_the_dataset_in_an_empty_workspace(released, workspace):
    rebuilt = workspace("collect", released.path / "main.lock.json", "--json").json
    assert rebuilt["identical"]
    tables = [row["table"] for row in rebuilt["tables"]]
    assert {"fixes", "functions", "dependencies", "splits/time", "splits/project", "splits/random-paper"} <= set(tables)
    for name in tables:
        then = released.table(name)
        pd.testing.assert_frame_equal(workspace.table(name)[then.columns], then, obj=name)


def test_a_comment_in_every_source_file_rebuilds_nothing(tmp_path):
    require_installed(versions={})
    workspace = emptied(unpack(tmp_path / "workspace"))
    commands = [*DATASETS[:3], "run --task repo -m tfidf", "run --task dependency -m ranker --set trees=3", DEVIGN]
    carry_out(workspace, commands)
    before = stamps(workspace)

    source, copy = Path(vuleval.__file__).parents[1], tmp_path / "commented"
    for folder in ("vuleval", "configs"):
        shutil.copytree(source / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in copy.rglob("*.py"):
        file.write_bytes(file.read_bytes() + b"\n# A comment.\n")
    script = """if True:
        import json, sys, vuleval
        from tests.commands import Workspace
        from tests.recovery.released import carry_out
        print(json.dumps([vuleval.__file__, carry_out(Workspace(sys.argv[1]), sys.argv[2:])[0]]))
    """
    environment = os.environ | {"PYTHONPATH": f"{copy}{os.pathsep}{Path(__file__).parents[2]}"}
    command = [sys.executable, "-c", script, workspace.path, *commands]
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    used, said = json.loads(done.stdout)
    assert Path(used).resolve().is_relative_to(copy.resolve())
    assert misses(said) == []
    assert all("run: cache hit" in said[command] for command in commands[3:])
    assert stamps(workspace) == before
