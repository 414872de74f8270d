import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from sklearn.metrics import matthews_corrcoef

import vuleval
from tests import own
from tests.own import functions_of, write
from tests.vulbench import imported

folder = own.folder
pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore:the test sample has only")]
DOCS = Path(__file__).parents[1] / "docs"


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def metric(scores, name):
    return scores.query("group == 'all'").set_index("metric")["value"][name]


def test_a_dataset_gives_the_stored_tables(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    for name in ("fixes", "functions", "labels", "dependencies"):
        assert dataset.table(name).equals(study.table(name))
    assert list(dataset.part("valid")["function_id"]) == sorted(functions_of(study, "valid").index)
    assert len(dataset.part("test", split="none")) > len(dataset.part("train"))


def test_a_closure_is_never_answered_from_the_cache(study):
    dataset, test, limit = vuleval.load_dataset(workspace=study.path), functions_of(study), [0]

    def long(code):
        return len(code) > limit[0]

    assert metric(vuleval.evaluate(long, dataset), "recall") == 1
    limit[0] = test["code"].str.len().median()
    scores = vuleval.evaluate(long, dataset)
    assert metric(scores, "mcc") == pytest.approx(matthews_corrcoef(test["label"], test["code"].map(long))) != 0
    assert scores["run"][0] in study("score").out


def test_names_parameters_and_retrievers(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    assert vuleval.evaluate("coin", dataset)["run"][0] == study.run("-m", "coin").name
    assert metric(vuleval.evaluate(lambda code: 0.6, dataset, params={"threshold": 0.7}), "recall") == 0
    assert metric(vuleval.evaluate(lambda a, b: len(b), dataset, task="dependency"), "coverage") == 1


def test_a_parameter_is_checked_and_keyed_as_on_the_command_line(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    with pytest.raises(vuleval.VulevalError, match="threshold=null: expected a value like"):
        vuleval.evaluate(lambda code: 0.6, dataset, params={"threshold": None})
    assert (
        vuleval.evaluate("length", dataset, params={"c": 2})["run"][0] == study.run("-m", "length", "--set", "c=2").name
    )


def test_the_command_of_a_run_changes_no_parameter_of_its_retriever(study):
    write("both.py", "def detect(code):\n    return True\n\ndef near(a, b):\n    return len(b)\n")
    methods = "-m", "py:both:detect", "--retriever", "py:both:near"
    run = study.run("--task", "repo", *methods, "--set", "py:both:detect.version=2")
    assert study.run(*shlex.split(own.summary(run)["command"])[2:]) == run


@pytest.mark.parametrize(
    "wrong",
    [
        {"task": "repository"},
        {"protocol": "lax"},
        {"limit": 0},
        {"params": {"x": 1}},
        {"params": [1]},
        {"name": "tfidf"},
        {"trials": 0},
        {"pairs": "yes"},
        {"views": [1]},
        {"max_cost": float("nan")},
        {"scope": "program"},
    ],
)
def test_wrong_arguments_are_refused(study, wrong):
    with pytest.raises(vuleval.VulevalError, match=next(iter(wrong))[:5]):
        vuleval.evaluate(lambda code: True, vuleval.load_dataset(workspace=study.path), **wrong)


def test_a_misspelt_option_is_refused_as_by_any_function():
    with pytest.raises(TypeError, match="unexpected keyword argument 'trails'"):
        vuleval.evaluate("coin", trails=2)


def test_views_are_a_list_or_text(workspace):
    bench = imported(workspace)
    dataset, run = vuleval.load_dataset(workspace=bench.path), bench.run("-m", "coin", "--view", "d2a,ctf_ida")
    for views in (["ctf_ida", "D2A"], "ctf_ida, d2a"):
        scores = vuleval.evaluate("coin", dataset, views=views)
        assert set(scores["run"]) == {run.name}
    assert {group for group in scores["group"] if group.startswith("view=")} == {"view=ctf_ida", "view=d2a"}


def test_max_cost_stops_a_paid_run(study, server):
    params = {"base_url": server.url, "model": "m", "input_price": 1, "output_price": 1e5, "max_new_tokens": 5}
    with pytest.raises(vuleval.VulevalError, match=r"stopped at --max-cost \$1.20"):
        vuleval.evaluate("llm", vuleval.load_dataset(workspace=study.path), limit=6, max_cost=1.2, params=params)
    assert len(server.calls) == 2


def test_the_public_names_are_documented_and_load_nothing_heavy():
    from vuleval import api

    page = (DOCS / "reference/python-api.md").read_text()
    assert vuleval.__all__ == api.__all__
    assert len(api.__all__) >= 14 and set(api.__all__) < set(dir(vuleval))
    assert [name for name in vuleval.__all__ if f"`{name}" not in page] == []
    code = "import sys; from vuleval import *; print({'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=DOCS.parent, text=True) == "set()\n"


def test_the_example_of_the_api_page(study, monkeypatch):
    monkeypatch.chdir(study.path)
    ((_, code),) = blocks((DOCS / "reference/python-api.md").read_text())
    write("example.py", code)
    assert metric(runpy.run_path("example.py")["scores"], "coverage") == 1


def install(project):
    """Leaves the metadata that installing the package would."""
    info = f"site/{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    write(f"{info}/METADATA", f"Name: {project['name']}\nVersion: {project['version']}\n")
    for group, points in project["entry-points"].items():
        write(f"{info}/entry_points.txt", "\n".join([f"[{group}]", *map(" = ".join, points.items())]))


def test_the_examples_of_your_own_detector(study, monkeypatch):
    monkeypatch.chdir(study.path)
    ran, lines = [], 0
    for language, text in blocks((DOCS / "guides/your-detector.md").read_text()):
        lines += text.count("\n")
        if language != "sh":
            write(text.split()[1], text)
            if text.split()[1] == "pyproject.toml":
                install(tomllib.loads(text)["project"])
                monkeypatch.syspath_prepend("site")
            continue
        assert lines < 15
        lines = 0
        for program, *words in map(shlex.split, text.splitlines()):
            if program == "python3":
                runpy.run_path(*words)
                continue
            rows = study(*words, "--limit", 10, "--json").json
            assert {row["value"] for row in rows if (row["metric"], row["group"]) == ("coverage", "all")} == {1}
            ran.append(rows[0]["method"])
    assert len(set(ran)) == 9
