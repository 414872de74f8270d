"""A user's folder, and what their runs stored."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from vuleval.core.scans import Scan


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder. What a test imports from it is forgotten afterwards."""
    path = tmp_path / "my work"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


def write(name, text, executable=False):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755 if executable else 0o644)


def predictions(run):
    return pd.read_parquet(run / "predictions.parquet").set_index("function_id")


def summary(run):
    return json.loads((run / "manifest.json").read_text())["summary"]


def functions_of(study, part="test"):
    parts = study.table("splits/time")
    return study.table("functions").set_index("function_id").loc[parts[parts["part"] == part]["function_id"]]


class Files:
    """A tree, from each file's text. None stands for a file that the clone lacks."""

    def __init__(self, texts):
        self._texts = texts

    def versions(self):
        return {path: repr(text) for path, text in self._texts.items()}

    def read(self, path):
        if self._texts.get(path) is None:
            raise FileNotFoundError(path)
        return self._texts[path].encode()


def scans_of(scanner, trees, files=()):
    """The outcomes, in the order of the trees."""
    scans = [Scan(str(number), Files(tree), tuple(files)) for number, tree in enumerate(trees)]
    found = sorted(scanner.scan(scans), key=lambda outcome: int(outcome.id))
    assert [outcome.id for outcome in found] == [scan.id for scan in scans]
    return found
