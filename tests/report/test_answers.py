"""What the first screen says."""

import pytest

from tests.importing import code
from tests.report.studies import answers, exported, imported, supply
from tests.support import needs_program

pytestmark = pytest.mark.usefixtures("undrawn")

SEEDED = """
import vuleval

class Lucky:
    "Perfect under seed 0 and 1, and worse than its rival under seed 2."

    def __init__(self, setup):
        self.seed = setup.seed

    def fingerprint(self):
        return {}

    def predict(self, samples):
        for sample in samples:
            number = int(sample.code.split("(")[0].removeprefix("int f"))
            yield vuleval.Verdict(sample.id, number % (4 if self.seed < 2 else 16) == 0)
"""


def test_a_narrow_lead_could_be_chance(workspace):
    functions = imported(workspace)
    supply(workspace, functions, "one", 2)
    supply(workspace, functions, "other", 2)
    workspace("report")
    _, real, _ = answers(workspace)
    assert real.startswith("It could be chance.") and "It does beat every trivial baseline." in real


def test_a_lead_that_one_seed_loses_is_not_real(workspace, tmp_path, monkeypatch):
    supply(workspace, imported(workspace), "steady", 2)
    (tmp_path / "seeded_detector.py").write_text(SEEDED)
    monkeypatch.chdir(tmp_path)
    workspace("run", "-m", "py:seeded_detector:Lucky", "--split", "none", "--seed", "0,1,2")
    workspace("report", "--export", "csv")
    best, real, _ = answers(workspace)
    assert "over 3 seeds" in best
    assert exported(workspace, "the-lead-*").p["steady"] < 0.05
    assert real.startswith("It could be chance.") and "not hold for every seed" in real


def test_an_oracle_never_wins_and_is_marked_wherever_it_is_shown(workspace):
    callee = {"kind": "callee", "name": "g", "code": "void g(void) { }"}
    supply(workspace, imported(workspace, dependencies=lambda n: [callee | {"related": n % 4 == 0}]), "honest", 2)
    rows = workspace("run", "--task", "repo", "-m", "always", "--context", "upper", "--split", "none", "--json").json
    assert [
        row["value"] for row in rows if (row["method"], row["group"], row["metric"]) == ("has_context", "all", "mcc")
    ] == [1]
    workspace("report", "--export", "md,svg")
    best, real, _ = answers(workspace)
    assert best.startswith("honest.") and "An oracle scores more" in best
    assert real.startswith("Yes.")
    naming = [path for path in (workspace.results / "export").iterdir() if "has_context" in path.read_text()]
    assert {path.suffix for path in naming} == {".md", ".svg"}
    for path in naming:
        lines = [line for line in path.read_text().splitlines() if "has_context" in line and line.strip()[0] in "|<"]
        marked = "(oracle)" in path.read_text() if path.suffix == ".svg" else all("oracle" in line for line in lines)
        assert marked or path.name.startswith(("examples-and-remedies", "departures")), path.name
    assert "| always | none |" in exported(workspace, "repository-level-no-split-strict-protocol.md")
    assert "no oracles" in workspace.attempt("report", "--vote", "honest,has_context").error


def test_no_method_wins_at_chance(workspace):
    supply(workspace, imported(workspace), "backwards", -2)
    workspace("report")
    best, real, _ = answers(workspace)
    assert best.startswith("None. No method has an MCC above 0") and real.startswith("There is none.")


def test_a_leak_is_named_and_the_soundest_sample_comes_first(workspace):
    imported(workspace, code=lambda n: code(n % 200) + "\n" * (n % 4 == 0) + "/**/" * (n % 4 == 0))
    workspace("run", "-m", "coin", "--split", "random", "--protocol", "paper")
    workspace("report")
    assert answers(workspace)[2].startswith("No, it leaks.") and "copies across parts" in answers(workspace)[2]
    workspace("run", "-m", "coin", "--split", "none")
    workspace("run", "-m", "length", "--split", "random", "--protocol", "paper")
    workspace("report")
    assert "(no split, strict protocol)" in answers(workspace)[2]


def test_a_large_dataset_is_audited_only_when_asked(study, monkeypatch):
    monkeypatch.setattr("vuleval.report.writing.MOST_AUDITED", 10)
    assert "audit:" not in study("report").err
    assert "Run 'vuleval audit --split time --protocol strict'" in answers(study)[2]
    study("audit")
    study("report")
    assert answers(study)[2].startswith("No, it is synthetic. The audit finds")


@needs_program("semgrep")
def test_semgrep_on_the_bundled_rules_is_marked_in_the_answers(study):
    study("run", "--method", "semgrep", "--split", "none")
    study("report")
    assert answers(study)[0].startswith("semgrep (vuleval's rules).")
