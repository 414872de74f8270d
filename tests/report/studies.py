"""An imported dataset that is large enough for statistics, and ways to read a report back."""

import random
import re

import numpy as np
import pandas as pd

from tests.importing import jsonl

SIZE = 400


def imported(workspace, **more):
    """Four functions a fix, one of them vulnerable. `more` replaces columns."""
    rows = [
        {"id": n, "code": f"int f{n}(char *s) {{\n  return s[{n}];\n}}", "name": f"f{n}", "label": int(n % 4 == 0)}
        | {"repo": f"project{n // 4 % 3}", "commit": f"a{n // 4:039x}", "cwes": f"CWE-{(787, 125)[n // 4 % 2]}"}
        | {"fixed_code": f"int f{n}(char *s) {{\n  return s ? s[{n}] : 0;\n}}" if n % 4 == 0 else None}
        | {column: value(n) for column, value in more.items()}
        for n in range(SIZE)
    ]
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    return workspace.table("functions").set_index("function_id")


def supply(workspace, functions, name, skill, lost=0.0, split=("--split", "none")):
    """Stores a run whose scores are the label times `skill`, plus noise. Gives its verdicts, NaN where it has none."""
    rng = random.Random(name)
    scores = pd.Series([round(skill * label + rng.gauss(0, 1), 1) for label in functions.label], functions.index)
    scores[[rng.random() < lost for _ in scores]] = np.nan
    path = workspace.path / "scores.csv"
    scores.dropna().rename("score").to_csv(path)
    workspace("score", "--predictions", path, "--name", name, *split, "--threshold", 1)
    return (scores >= 1).astype(float).where(scores.notna())


def exported(workspace, pattern):
    (path,) = (workspace.results / "export").glob(pattern)
    return pd.read_csv(path, index_col=0) if path.suffix == ".csv" else path.read_text()


def answers(workspace):
    """The three paragraphs that open report.md."""
    text = (workspace.results / "report.md").read_text().replace("\\", "")
    return re.findall(r"(?m)^\*\*[^*]+\?\*\* (.*)", text)
