"""A key covers the files that a user's Python code really used."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import vuleval
from tests import own
from tests.own import predictions, write

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
ON_PATH = "import sys; sys.path.insert(0, 'src')"
WRAPPERS = {
    "path": f"{ON_PATH}\nimport model\ndef f(code): return model.ANSWER",
    "lazy": f"def f(code):\n {ON_PATH}\n import model\n return model.ANSWER",
    "by name": f"import importlib\n{ON_PATH}\ndef f(code): return importlib.import_module('mo' + 'del').ANSWER",
    "by file": "import importlib.util as u\ns = u.spec_from_file_location('m', 'src/model.py')\n"
    "m = u.module_from_spec(s)\ns.loader.exec_module(m)\ndef f(code): return m.ANSWER",
    "data": "TEXT = open('src/model.py').read()\ndef f(code): return '1' in TEXT",
    "class": "from pathlib import Path\nfrom vuleval import Verdict\nclass f:\n"
    " def __init__(self): self.text = Path('src/weights').absolute().read_text()\n"
    " def predict(self, samples): return [Verdict(s.id, '1' in self.text) for s in samples]",
}


def answer(value):
    for name in ("src/model.py", "src/weights"):
        write(name, f"ANSWER = {value}")
        os.utime(name, (1000, 1000))


def said(run):
    return set(predictions(run)["predicted"])


@pytest.mark.parametrize("how", WRAPPERS)
def test_an_edit_is_run_and_going_back_is_a_cache_hit(study, monkeypatch, how):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("wrap.py", WRAPPERS[how])
    runs = []
    for value in (0, 1):
        answer(value)
        runs.append(study.run("-m", "py:wrap:f"))
        assert said(runs[-1]) == {value}
    for value in (1, 0):
        answer(value)
        assert f"run: cache hit, {runs[value].name}" in study("run", "-m", "py:wrap:f").err


def test_a_new_process_knows_what_an_earlier_one_imported_late(study):
    write("wrap.py", WRAPPERS["lazy"])
    command = [sys.executable, "-m", "vuleval", "-w", study.path, "run", "-m", "py:wrap:f", "--no-baselines", "--json"]
    environment = os.environ | {"PYTHONPATH": str(Path(vuleval.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": ""}
    for value, hit in ((0, False), (1, False), (1, True)):
        if not hit:
            answer(value)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert said(study.results / "runs" / json.loads(done.stdout)[0]["run"]) == {value}
        assert ("run: cache hit" in done.stderr) == hit


def test_an_editable_package_counts_even_if_a_notebook_imported_it_first(study, tmp_path, monkeypatch):
    write(tmp_path / "checkout/library/__init__.py", "from .inner import ANSWER")
    write(inner := tmp_path / "checkout/library/inner.py", "ANSWER = 0")
    monkeypatch.syspath_prepend(tmp_path / "checkout")
    __import__("library")
    write("wrap.py", "import library\ndef f(code): return library.ANSWER")
    assert said(study.run("-m", "py:wrap:f")) == {0}
    write(inner, "ANSWER = 1")
    assert said(study.run("-m", "py:wrap:f")) == {1}


def test_two_methods_that_share_a_module_both_see_its_edit(study):
    write("one.py", WRAPPERS["by name"])
    write("two.py", WRAPPERS["by name"])
    for value in (0, 1):
        answer(value)
        rows = study("run", "-m", "py:one:f", "py:two:f", "--seed", "0,1", "--json").json
        assert [row["value"] for row in rows if (row["metric"], row["group"]) == ("recall", "all")] == [value] * 4


def test_a_retriever_ranks_again_after_its_data_changes(study):
    write("near.py", "def f(a, b): return len(b) * int(open('sign').read())")
    found = []
    for sign in ("1", "-1"):
        write("sign", sign)
        found.append((study.run("--task", "dependency", "-m", "py:near:f") / "rankings.parquet").read_bytes())
    assert found[0] != found[1]


def test_its_own_output_changes_no_key(study):
    write("count", "0")
    body = "n = int(Path('count').read_text())\n Path('count').write_text(str(n + 1))\n open('log', 'a').close()"
    write("mine.py", f"from pathlib import Path\ndef f(code):\n {body}\n return True")
    study.run("-m", "py:mine:f")
    write("log", "more")
    assert "run: cache hit" in study("run", "-m", "py:mine:f").err
