import os
import shlex
import sys

import pytest

from tests import own
from tests.own import functions_of, predictions, summary, write
from tests.samples import build, candidate, outcomes
from vuleval.core.errors import VulevalError
from vuleval.core.records import Sample, Verdict

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("True", Verdict("a", True)),
        ("numpy.False_", Verdict("a", False)),
        ("numpy.array([0.25], 'float32')", Verdict("a", False, 0.25)),
        ("1", Verdict("a", True, 1.0)),
        *((value, "unreadable") for value in ("None", "'no'", "3.0", "float('nan')", "[]", "numpy.zeros(2)")),
        ("sys.exit(0)", "crash"),
    ],
)
def test_answers(returned, expected):
    write("mine.py", f"import numpy, sys\ndef f(code): return {returned}")
    found = outcomes(build("py:mine:f"), [Sample("a", "")])["a"]
    assert getattr(found, "kind", found) == expected


def test_an_exception_is_a_failure_with_its_place(study):
    write("mine.py", "import json\nprint('loading')\ndef f(code):\n    print('noise')\n    return json.loads('{')")
    result = study.attempt("run", "-m", "py:mine:f")
    assert "JSONDecodeError at mine.py, line 5" in result.error
    assert result.out == ""


def test_one_bad_sample_does_not_cost_a_class_its_batch():
    body = "return [Verdict(s.id, numpy.True_, numpy.float32(1 / len(s.code))) for s in samples]"
    write("mine.py", f"import numpy\nfrom vuleval import Verdict\nclass M:\n def predict(self, samples): {body}")
    found = outcomes(build("py:mine:M"), [Sample(str(n), "" if n == 3 else "ab") for n in range(7)])
    assert found.pop("3").detail.startswith("ZeroDivisionError at mine.py, line 4")
    assert {(each.predicted, type(each.score), each.score) for each in found.values()} == {(True, float, 0.5)}


def test_a_class_with_fit_learns_from_the_training_part_alone(study):
    write(
        "mine.py",
        "from vuleval import Verdict\nclass M:\n"
        " def __init__(self, setup): self.seed = setup.seed\n"
        " def fit(self, train, valid): self.n = len(train)\n"
        " def predict(self, samples): return [Verdict(s.id, False, self.n + self.seed) for s in samples]\n",
    )
    run = study.run("-m", "py:mine:M", "--seed", 5)
    assert set(predictions(run)["score"]) == {len(functions_of(study, "train")) + 5}


def test_a_retriever_may_be_a_function_or_a_class():
    write(
        "mine.py",
        "def f(a, b): return len(a + b)\nclass M:\n def score(self, t, cs): return [len(cs), 1 / len(t.code)]",
    )
    given = [candidate("b"), candidate("bb")]
    assert build("py:mine:f", kind="retriever").score(Sample("a", "a"), given) == [2, 3]
    assert build("py:mine:M", kind="retriever").score(Sample("a", "a"), given) == [2, 1]
    assert build("py:mine:M", kind="retriever").score(Sample("a", ""), given).kind == "crash"


def test_an_edit_to_an_imported_module_is_run_even_if_size_and_time_stay(study, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("pack/__init__.py", "")
    write("pack/main.py", "def f(code):\n    from .inner import ANSWER\n    return ANSWER")
    for value in (0, 1):
        write("pack/inner.py", f"ANSWER = {value}")
        os.utime("pack/inner.py", (1000, 1000))
        assert set(predictions(study.run("-m", "py:pack.main:f"))["predicted"]) == {value}
    assert "run: cache hit" in study("run", "-m", "py:pack.main:f").err


def test_an_edit_between_the_key_and_the_run_is_refused(study):
    write("second.py", "def f(code): return True")
    write("first.py", "def f(code):\n    open('second.py', 'w').write('def f(code): return False')\n    return True")
    assert "changed after the command began" in study.attempt("run", "-m", "py:first:f", "py:second:f").error


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("py:mine", "", "py:MODULE:NAME"),
        ("py:mine.py:f", "", "py:MODULE:NAME"),
        ("py:absent:f", "", "No module named 'absent'"),
        ("py:code:f", "", "Rename your file"),
        ("py:mine:g", "", "has no 'g'"),
        ("py:mine:f", "\ndef f(:", "mine.py, line 2"),
        ("py:mine:f", "\n1 / 0", "ZeroDivisionError at mine.py, line 2"),
        ("py:mine:f", "def f(a, b): ...", "must take the arguments (code)"),
        ("py:mine:f", "class f: ...", "a class with predict()"),
    ],
)
def test_a_wrong_name_says_what_to_do(name, source, said):
    write("mine.py", source)
    with pytest.raises(VulevalError) as raised:
        build(name)
    assert said in str(raised.value)


CARD = 'name = "{0}"\nentry = "py:mine:f"\n[params]\ndata = "./data"\nthreshold = 1\n'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_cards_find_their_own_files(study, folder, encoding):
    for name, sign in (("one", ""), ("two", "not")):
        write(f"{name}/mine.py", f"def f(code, data): return {sign} open(data).read() == 'y'")
        write(f"{name}/data", "y")
        (folder / name / "card.toml").write_text(CARD.format(name), encoding, newline="\r\n")
    rows = study("run", "-m", "one/card.toml", "two/card.toml", "--json").json
    assert {row["method"]: row["value"] for row in rows if row["metric"] == "recall"} == {"one": 1, "two": 0}
    run = study.run("-m", "one/card.toml")
    assert f"cache hit, {run.name}" in study(*shlex.split(summary(run)["command"])[1:]).err
    write("one/data", "n")
    assert set(predictions(study.run("-m", "one/card.toml"))["predicted"]) == {0}
    for text, expected in (("y", 1), ("n", 0)):
        write("other", text)
        assert set(predictions(study.run("-m", "one/card.toml", "--set", "data=other"))["predicted"]) == {expected}


def test_any_edit_to_a_card_over_a_built_in_changes_the_key(study):
    write("card.toml", 'name = "toss"\nextends = "coin"')
    first = study.run("-m", "card.toml")
    write("card.toml", 'name = "toss"\nextends = "coin"\norigin = true')
    assert study.run("-m", "card.toml") != first


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('name = "tfidf"\nentry = "cmd:cat {file}"', "built-in"),
        ('name = "a"\nentry = "cmd:cat {file}"\n[params]\ntimeout = 3', "no parameter 'timeout'"),
        ('name = "a"\nentry = "cmd:cat {file}"\n[params]\nok_exits = 1', "a value like [0]"),
        ('name = "a"\nentry = "cmd:cat {file}"\n[params]\nfiles = ["gone"]', "does not exist"),
        ('name = "a"\nextends = "bm25"\nkind = "retriever"', "card of a retriever"),
        ('name = "a"\nentry = "vuleval.nothing:Here"', "No module named"),
    ],
)
def test_a_wrong_card_says_what_to_do(study, text, said):
    write("card.toml", text)
    assert said in study.attempt("run", "-m", "card.toml").error


def test_a_broken_plugin_breaks_no_other(study, folder, monkeypatch):
    write("site/plug-1.2.dist-info/METADATA", "Name: plug\nVersion: 1.2\n")
    points = "[vuleval.detectors]\ngood = plug:f\nbad = broken:f\nnever = plug:f\n"
    write("site/plug-1.2.dist-info/entry_points.txt", points)
    write("site/plug.py", "def f(code): return True")
    write("site/broken.py", "raise SystemExit('no licence')")
    monkeypatch.syspath_prepend(folder / "site")
    listed = [(row["name"], row["available"]) for row in study("methods", "--json").json]
    assert {("good", True), ("bad", False), ("never", True), ("never", False)} <= set(listed)
    assert "From plug 1.2." in study("methods").out
    assert "no licence" in study.attempt("run", "-m", "bad").error
    assert set(predictions(study.run("-m", "never"))["predicted"]) == {0}
    assert set(predictions(study.run("-m", "good"))["predicted"]) == {1}
    write("site/plug.py", "def f(code): return False")
    assert set(predictions(study.run("-m", "good"))["predicted"]) == {0}
