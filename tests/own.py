"""A user's folder, and what their runs stored."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest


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
