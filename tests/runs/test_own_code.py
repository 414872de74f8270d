"""`vuleval scan`, on a folder without labels."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests import own
from tests.commands import Workspace
from tests.own import summary, write
from tests.runs import scan_detectors
from tests.runs.scanning import flawed_project, function, scan, table
from tests.support import SHARED, needs_program
from vuleval.methods.own.alarms import read_alarms

folder = own.folder
OWN = "py:scan_detectors:"
SCHEMA = SHARED / "data" / "sarif-schema-2.1.0.json"
ODD = "dir 1/café #%.c"
SCANNER = f"""
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.c"):
    try:
        path.write_text("spoilt")
    except OSError:
        pass
trace = [["a.c", 2], [{ODD!r}, 1]]
print(json.dumps(dict(path="a.c", line=33, score=7, cwe=787, message="if (n) {{ {{0}}", trace=trace)))
print(json.dumps(dict(path={ODD!r}, line=3, score=9, rule="copy", level="error")))
print(json.dumps(dict(path="/usr/include/string.h", line=0, score=-1)))
print(json.dumps(dict(line=4)))
"""
KEEPER = """
import vuleval

class Keeper:
    def __init__(self, setup):
        self.folder = setup.model_dir

    def fit(self, train, valid):
        if not self.folder.exists():
            self.folder.mkdir(parents=True)
            (self.folder / "size").write_text(str(len(train)))
        self.size = int((self.folder / "size").read_text())

    def predict(self, samples):
        return (vuleval.Verdict(it.id, True, self.size + ("strcpy" in it.code)) for it in samples)
"""


@pytest.fixture
def here(folder):
    """No workspace, and a folder `src` of sources."""
    write("src/a.c", function("large", 30) + function("flaw", 10, True) + function("small", 4))
    write(f"src/{ODD}", function("mended", 19, True, True))
    write("src/.git/b.c", function("hidden", 90, True))
    shutil.copy(scan_detectors.__file__, folder)
    write("scanner.py", SCANNER)
    return Workspace(".")


def places(result):
    return [(row["path"], row["line"], row["function"]) for row in result["findings"]]


def listing():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if "__pycache__" not in path.parts}


def test_the_list_is_ranked_and_ends_at_the_budget(here):
    before = listing()
    result = here("scan", "src", "-m", OWN + "longest", "--budget-lines", 50, "--json").json
    assert (places(result), result["past_budget"]) == ([("a.c", 1, "large"), (ODD, 1, "mended")], 2)
    out = here("scan", "src", "-m", "length", "--budget-lines", 51).out
    assert "3 findings in 2 C or C++ files, and 1 more past the budget" in out and "a.c:31" in out
    assert places(here("scan", "src/a.c", "-m", OWN + "knows", "--json").json) == [("a.c", 31, "flaw")]
    assert listing() == before


@pytest.mark.parametrize("isolate", [(), ("--isolate", "off")])
def test_a_scanner_gets_a_copy_and_its_sarif_reads_back(here, tmp_path, isolate):
    before, log = listing(), tmp_path / "out.sarif"
    command = "scan", "src", "-m", f"cmd:{sys.executable} scanner.py {{tree}}", "--json", *isolate
    result = here(*command, "--sarif", log).json
    assert places(result) == [
        (ODD, 3, "mended"),
        ("a.c", 33, "flaw"),
        ("/usr/include/string.h", None, None),
        (None, 4, None),
    ]
    assert listing() == before
    first, second, *rest = read_alarms(log.read_bytes(), {"a.c", ODD}, Path("src").resolve()).alarms
    assert (first.path, first.line, first.rule, first.level) == (ODD, 3, "copy", "error")
    assert (second.cwe, second.message, second.trace) == ("CWE-787", "if (n) { {0}", (("a.c", 2), (ODD, 1)))
    assert first.score > second.score > rest[0].score > rest[1].score
    filtered = here(*command, "--rule", "copy").json
    assert (len(filtered["findings"]), filtered["filtered_out"]) == (1, 3)


@pytest.mark.skipif(not SCHEMA.exists(), reason=f"{SCHEMA} is missing")
def test_the_sarif_fits_the_schema(here):
    jsonschema = pytest.importorskip("jsonschema")
    validator = jsonschema.Draft4Validator(json.loads(SCHEMA.read_text()))
    for method in (f"cmd:{sys.executable} scanner.py {{tree}}", "cmd:false {tree}", OWN + "unsure_once_fixed", "never"):
        here.attempt("scan", "src", "-m", method, "--sarif", "out.sarif")
        assert list(validator.iter_errors(json.loads(Path("out.sarif").read_text()))) == []
        Path("out.sarif").unlink()


def test_a_failure_never_passes_for_no_finding(here):
    result = here("scan", "src", "-m", OWN + "unsure_once_fixed", "--sarif", "out.sarif")
    assert all(text in result.out for text in ("No verdict", "mended", "incomplete"))
    assert read_alarms(Path("out.sarif").read_bytes(), {"a.c", ODD}, Path("src").resolve()).failed_files == (ODD,)
    write("broken.py", "def judge(code):\n    raise ValueError('broken')\n")
    for method in ("cmd:false {tree}", "cmd:echo {tree}", "py:broken:judge"):
        result = here.attempt("scan", "src", "-m", method, "--sarif", "out.sarif")
        assert result.code == 1 and "failed to scan" in result.error and "0 findings" not in result.out
        assert read_alarms(Path("out.sarif").read_bytes(), (), "src").kind == "crash"
    # A scanner may say that it could not read one of the files.
    here("scan", "src", "-m", OWN + "unsure_once_fixed", "--sarif", "out.sarif")
    write("again.sh", f"#!/bin/sh\ncat <<'END'\n{Path('out.sarif').read_text().replace('SRCROOT', 'X', 1)}END\n", True)
    assert [row["path"] for row in here("scan", "src", "-m", "cmd:./again.sh {tree}", "--json").json["failures"]] == [
        ODD
    ]


@needs_program("flawfinder")
def test_an_analyser_names_its_lines_and_rules(here):
    result = here("scan", "src", "-m", "flawfinder", "--json").json
    assert sorted(places(result)) == [("a.c", 33, "flaw"), (ODD, 4, "mended")]
    assert {(row["rule"], row["cwe"]) for row in result["findings"]} == {("strcpy", "CWE-120")}


@needs_program("cppcheck")
def test_a_function_that_an_analyser_never_saw_is_listed(here):
    write("other/a.h", "int declared(void);\n")
    write(
        "other/a.c", "int seen(void)\n{\n    int a[2];\n    return a[5];\n}\n#if 1 > 2\nvoid unseen(void) {}\n#endif\n"
    )
    result = here("scan", "other", "-m", "cppcheck", "--json").json
    assert {row["function"] for row in result["findings"]} == {"seen"}
    assert [(row["path"], row["function"]) for row in result["failures"]] == [("a.c", "unseen")]


def test_what_cannot_work_is_refused_with_the_remedy(here):
    Path("empty").mkdir()
    for words, remedy in (
        (("src", "-m", "tfidf"), "vuleval run --method tfidf"),
        (("src",), "--method M or --run RUN"),
        (("src", "--run", "tfidf"), "no dataset"),
        (("empty", "-m", "coin"), "no C or C++ file"),
        (("src", "-m", "coin", "--sarif", "src/a.c"), "names a source file"),
        (("src", "-m", "coin", "--sarif", "absent/a.sarif"), "cannot be written"),
    ):
        assert remedy in here.attempt("scan", *words).error


def test_a_language_model_is_priced_limited_and_paid_once(here, server):
    server.answer = lambda call: f"VULNERABLE: {'YES' if scan_detectors.knows(call.query) else 'NO'}"
    changes = server.params | {"input_price": 1, "output_price": 2}
    command = ["scan", "src", "-m", "llm", "--json", *(f"--set={key}={value}" for key, value in changes.items())]
    assert here(*command, "--dry-run").json[0]["requests"] == 4
    assert "--max-cost" in here.attempt(*command, "--max-cost", 0).error
    assert not server.calls
    assert [places(here(*command).json) for _ in range(2)] == [[("a.c", 31, "flaw")]] * 2
    assert len(server.calls) == 4 and not Path("data").exists()


@pytest.mark.parametrize("task", ["function", "scan"])
def test_a_run_keeps_its_model_when_the_dataset_grows_and_the_clones_go(here, study, project, task):
    write("keeper.py", KEEPER)
    run = study.run("--task", task, "-m", "py:keeper:Keeper", "--limit", 20, "--seed", 3)
    (kept,) = study.data.glob(".cache/models/*/size")
    kept.write_text("5000")
    flawed_project(study, project)
    study("split")
    study("clean")
    shutil.rmtree(project.path)
    result = study("scan", "src", "--run", run.name, "--json").json
    assert sorted(row["score"] for row in result["findings"]) == [5000, 5000, 5001, 5001]
    assert (result["threshold"], result["run"]) == (summary(run)["threshold"], run.name)
    assert "trained on synthetic data" in result["notes"]
    assert "another model" in study.attempt("scan", "src", "--run", run.name, "--set", "version=2").error
    write("keeper.py", KEEPER + "\nSIZE = 1\n")
    del sys.modules["keeper"]
    assert "changed since" in study.attempt("scan", "src", "--run", run.name).error


def test_a_model_that_is_not_kept_is_learned_again_as_it_was(here, study, project):
    run = study.run("-m", "tfidf", "--split", "project", "--set", "c=3")
    rows = table(run, "predictions").merge(study.table("functions"), on="function_id")
    for row in rows.itertuples():
        write(f"tested/{row.function_id}.{'c' if row.language == 'c' else 'cpp'}", row.code + "\n")
    flawed_project(study, project)
    study("split", "--by", "project")
    result = study("scan", "tested", "--run", "tfidf", "--budget-lines", 10**6, "--json").json
    flagged = rows[rows.predicted == 1].set_index("function_id").score.to_dict()
    assert flagged and {Path(row["path"]).stem: row["score"] for row in result["findings"]} == flagged


def test_a_run_that_does_not_learn_lends_its_parameters(here, workspace, project, monkeypatch):
    flawed_project(workspace, project, fixes=2)
    run, _ = scan(workspace, OWN + "longest", "--set", "threshold=0.65")
    monkeypatch.chdir("src")
    result = workspace("scan", ".", "--run", run.name, "--json").json
    assert [row["function"] for row in result["findings"]] == ["large", "mended"]
    other = workspace.run("--task", "repo", "-m", "coin", "--split", "none")
    assert "--task repo" in workspace.attempt("scan", ".", "--run", other.name).error


@pytest.mark.parametrize("task", ["function", "scan"])
def test_a_model_from_another_dataset_is_found_there(here, study, project, tmp_path, task):
    write("keeper.py", KEEPER)
    flawed_project(Workspace(tmp_path / "other"), project, fixes=2)
    study("collect", tmp_path / "other" / "fixes.csv", "-d", "other")
    run = study.run("-d", "other", "--task", task, "-m", "py:keeper:Keeper", "--split", "none", "--train-on", "default")
    (kept,) = study.data.glob(".cache/models/*/size")
    kept.write_text("5000")
    result = study("scan", "src", "-d", "other", "--run", run.name, "--json").json
    assert result["findings"][0]["score"] == 5001
    assert "trained on synthetic default (time split)" in result["notes"]
