"""Reading and expanding sweep files. Nothing here runs a method."""

from collections import Counter

import pytest

from vuleval.core.progress import Progress
from vuleval.runs.sweeps.files import builtin_sweeps, read_sweep
from vuleval.runs.sweeps.grid import Overrides
from vuleval.runs.sweeps.sweep import plan_sweep
from vuleval.runs.sweeps.work import Site, gpus_for, shards_for
from vuleval.tasks.base.options import PROTOCOL, RETRIEVER, SPLIT, TRIALS
from vuleval.tasks.repository.options import CONTEXT

DATASET = '[datasets.d]\nsources = ["synthetic:"]\n'


def planned(folder, name, **overrides):
    return plan_sweep(read_sweep(str(name)), Site(folder, Progress(), 1), None, Overrides(**overrides))


def cells(folder, text, baselines=False, **overrides):
    (folder / "s.toml").write_text(f"baselines = {str(baselines).lower()}\n{DATASET}{text}")
    return planned(folder, folder / "s.toml", **overrides).cells


@pytest.mark.parametrize("name", builtin_sweeps())
def test_each_builtin_sweep_expands_to_a_valid_plan_and_writes_nothing(name, tmp_path):
    sweep = planned(tmp_path, name)

    assert len(set(sweep.cells)) == len(sweep.cells) > (5 if name == "scan" else 10)
    assert {"always", "length" if name == "scan" else "never"} <= {cell.method for cell in sweep.cells}
    assert read_sweep(name).summary
    assert not list(tmp_path.iterdir())


def test_the_vuleval_sweep_has_a_run_for_each_cell_of_the_papers_tables(tmp_path):
    sweep = planned(tmp_path, "vuleval")
    asked = [cell.request for cell in sweep.cells if not cell.baseline and cell.method != "has_context"]

    assert Counter((each.task, each[SPLIT], each[CONTEXT], each[RETRIEVER]) for each in asked) == {
        **{("function", by, None, None): 19 for by in ("random", "time")},
        **{("dependency", by, None, None): 7 for by in ("random", "time")},
        **{("repo", by, "upper", None): 12 for by in ("random", "time")},
        ("repo", "random", "predicted", "jaccard"): 12,
        ("repo", "time", "predicted", "edit"): 12,
    }
    assert {each[PROTOCOL] for each in asked} == {"paper"}
    assert sweep.recipes["vuleval"].entry.values == {
        "sources": [],
        "engine": "cflow",
        "dates": ["2018-03-21", "2022-07-21"],
    }


def test_the_vulbench_sweep_asks_16_models_with_two_examples_and_14_with_five(tmp_path):
    asked = [cell.request for cell in planned(tmp_path, "vulbench").cells if "shots" in cell.request.changes]

    assert Counter((each.task, each.changes["shots"], each[TRIALS]) for each in asked) == {
        (task, shots, 5): models for task in ("function", "type") for shots, models in ((2, 16), (5, 14))
    }


def test_an_axis_multiplies_only_the_runs_that_it_shapes(tmp_path):
    text = """[[runs]]
    task = ["function", "repo"]
    method = ["tfidf", "coin"]
    context = ["predicted", "upper"]
    k = [1, 3]
    train_limit = [50, 100]
    [[runs]]
    task = "repo"
    method = "coin"
    """
    found = Counter(cell.method for cell in cells(tmp_path, text))

    # Function level, two k and the oracle. The second entry is the default k again.
    assert found == {"tfidf": 8, "coin": 4, "has_context": 1}


def test_baselines_come_once_per_sample_and_not_where_they_were_asked_for(tmp_path):
    text = '[[runs]]\nmethod = ["coin", "tfidf"]\nseed = [1, 2]\n[[runs]]\nmethod = "coin"\nsplit = "none"'
    added = [(cell.method, cell.request[SPLIT]) for cell in cells(tmp_path, text, True) if cell.baseline]

    assert added == [("always", None), ("never", None), ("length", None), ("always", "none"), ("never", "none")]


def test_a_parameter_comes_from_the_command_then_the_entry_then_the_defaults(tmp_path):
    text = '[defaults]\nset.tfidf.c = 2\nset.length.c = 2\n[[runs]]\nmethod = ["tfidf", "length", "coin"]\n'

    def changes(more, **overrides):
        return [cell.request.changes for cell in cells(tmp_path, text + more, **overrides)]

    assert changes("") == [{"c": "2"}, {"c": "2"}, {}]
    assert changes("set.c = 3") == [{"c": "3"}, {"c": "3"}, {}]
    assert changes("set.tfidf.c = 3", changes={"length.c": "4"}) == [{"c": "3"}, {"c": "4"}, {}]
    assert changes("", methods=["length"]) == [{"c": "2"}]


@pytest.mark.parametrize(
    ("method", "changes", "gpus", "shards"),
    [
        ("tfidf", "", 0, 0),
        ("coin", "", 0, 0),
        ("cppcheck", "", 0, 3),
        ("codebert", "", 1, 0),
        ("codebert", 'set.device = "cpu"', 0, 0),
        ("tfidf", 'task = "repo"\nretriever = "unixcoder"', 1, 0),
        ("llama-7b", "set.tensor_parallel = 4", 4, 3),
    ],
)
def test_what_a_run_asks_of_a_cluster(tmp_path, method, changes, gpus, shards):
    (cell,) = cells(tmp_path, f'[[runs]]\nmethod = "{method}"\n{changes}')
    plan = cell.plan(Site(tmp_path, Progress(), 1).study("d"))

    assert (gpus_for(plan), len(shards_for(cell, plan, 4001))) == (gpus, shards)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[runs]]\nmethods = "coin"', "[[runs]] 1: unknown key 'methods'. Did you mean 'method'?"),
        ('[[run]]\nmethod = "coin"', "unknown key 'run'. Did you mean 'runs'?"),
        ('[[runs]]\nmethod = "coin"\n[[runs]]\nmethod = "tfdif"', "[[runs]] 2: unknown method 'tfdif'. Did you mean"),
        ('[[runs]]\nmethod = "coin"\nsplit = "tme"', "unknown split 'tme'. Did you mean 'time'?"),
        ('[[runs]]\nmethod = "coin"\nseed = ["1"]', "'seed' takes a whole number from 0"),
        ('[[runs]]\nmethod = "coin"\nlimit = true', "'limit' takes a whole number from 1"),
        ("[[runs]]\nmethod = []", "'method' is an empty list"),
        ('[[runs]]\ntask = "repo"', "add the key 'method'"),
        ('[[runs]]\nmethod = "coin"\nk = 5', "'k' has no effect on any of these runs"),
        ('[[runs]]\nmethod = "tfidf"\nset.cc = 1', "unknown parameter 'cc'. Did you mean 'c'?"),
        ('[[runs]]\nmethod = "tfidf"\nset.c = "much"', "expected a value like 1.0"),
        ('[defaults]\nset.cc = 1\n[[runs]]\nmethod = "tfidf"', "[defaults]: unknown parameter 'cc'"),
        ('[[runs]]\nmethod = "devign"\ntask = "repo"', "devign does not run --task repo"),
        ('[[runs]]\nmethod = "coin"\ndataset = "dd"', "unknown dataset 'dd'. Did you mean 'd'?"),
        ('egine = "cflow"\n[[runs]]\nmethod = "coin"', "[datasets.d]: unknown key 'egine'. Did you mean 'engine'?"),
        ('dates = [2020-01-01]\n[[runs]]\nmethod = "coin"', "write 'dates' like"),
        ('[datasets.e]\nimport = "devgn"\n[[runs]]\nmethod = "coin"', "Did you mean 'devign'?"),
        ('[[contrasts]]\nname = "x"\nmethod = "coin"\nfirst = {}', "[[contrasts]] 1: add the key 'second'"),
        ("[[runs]]\nmethod = coin", "not valid TOML: Invalid value (at line 4"),
        ("[[runs]]\nmethod = \u201ccoin\u201d", "Use straight quotes"),
        ("", "names no run"),
        ('[[runs]]\nmethod = "coin"\nmax_cost = 5', "[[runs]] 1: 'max_cost' holds for the whole sweep. Move it"),
        ('[datasets."a b"]\n[[runs]]\nmethod = "coin"', "[datasets.a b]: 'a b' cannot name a dataset"),
        pytest.param("limit = " + "9" * 5000, "a number is too long", id="long"),
        pytest.param("repos = " + "[" * 3000, "nest too deeply", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_place_before_anything_is_built(workspace, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(DATASET + text)

    error = workspace.attempt("sweep", tmp_path / "s.toml").error

    assert message in error
    assert "s.toml" in error
    assert not workspace.path.exists()


@pytest.mark.parametrize("line", ['set.api_key = "sk-secret"', 'set.base_url = "http://me:sk-secret@127.0.0.1:1/v1"'])
def test_a_key_in_the_file_is_refused_and_not_shown(workspace, tmp_path, line):
    (tmp_path / "s.toml").write_text(f'{DATASET}[[runs]]\nmethod = "gpt-4"\n{line}')

    result = workspace.attempt("sweep", tmp_path / "s.toml")

    assert result.code == 2
    assert "sk-secret" not in result.err + result.out


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, end):
    text = "# é\n" + builtin_sweeps()["smoke"].read_text()
    (tmp_path / "s.toml").write_bytes(text.replace("\n", end).encode(encoding))

    assert planned(tmp_path, tmp_path / "s.toml").cells == planned(tmp_path, "smoke").cells


def test_builtin_sweeps_are_listed_and_a_near_name_is_suggested(workspace):
    assert {row["name"] for row in workspace("sweep", "--json").json} >= {"smoke", "laptop", "vuleval", "vulbench"}
    assert "Did you mean 'laptop'?" in workspace.attempt("sweep", "labtop").error


@pytest.mark.parametrize("dates", ["none", "2019-01-01,2021-01-01"])
def test_the_laptop_sweep_goes_on_with_the_dataset_of_an_earlier_release(workspace, undrawn, dates):
    workspace("collect", "synthetic:", "-d", "laptop")
    workspace("split", "--dates", dates)
    before = [(workspace.path / "data/laptop" / name).read_bytes() for name in ("dataset.json", "claims.parquet")]

    assert "used as it is" in workspace("sweep", "laptop", "--method", "coin").err
    assert [
        (workspace.path / "data/laptop" / name).read_bytes() for name in ("dataset.json", "claims.parquet")
    ] == before
    assert len(list((workspace.path / "results/laptop/runs").glob("coin-*"))) == 3
