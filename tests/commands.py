"""Runs the real command line, in this process."""

import contextlib
import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from vuleval.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def prose(self):
        """The output without the line breaks that fit it into 80 columns."""
        return " ".join(self.out.split())

    @property
    def error(self):
        """The one line that a failed command ends with."""
        assert self.code != 0
        assert "Traceback" not in self.err
        return self.err.splitlines()[-1]


class Workspace:
    # Most tests are about one method, and count its runs.
    baselines = False

    def __init__(self, path, dataset="default"):
        self.path = Path(path)
        self.data = self.path / "data" / dataset
        self.results = self.path / "results" / dataset

    def attempt(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        if "run" in arguments[:3] and not self.baselines:
            arguments = (*arguments, "--no-baselines")
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main(["-w", str(self.path), "-j", "1", *map(str, arguments)])
            except SystemExit as leaving:
                code = leaving.code
        return Result(code, out.getvalue(), err.getvalue())

    def __call__(self, *arguments):
        result = self.attempt(*arguments)
        assert result.code == 0, result.err
        return result

    def table(self, name):
        return pd.read_parquet(self.data / f"{name}.parquet")

    def run(self, *arguments):
        """The folder of the first run that the command prints."""
        return self.results / "runs" / self("run", *arguments, "--json").json[0]["run"]

    def collect(self, project, *rows):
        """Each row is a commit, or (commit, cve) or (commit, cve, cwe)."""
        self.path.mkdir(parents=True, exist_ok=True)
        cells = [(row,) if isinstance(row, str) else row for row in rows]
        lines = [",".join([str(getattr(project, "path", project)), *row, *[""] * (3 - len(row))]) for row in cells]
        (self.path / "fixes.csv").write_text("\n".join(["repo,commit,cve,cwe", *lines]) + "\n")
        return self.attempt("collect", self.path / "fixes.csv")

    def copy(self, path):
        shutil.copytree(self.path, path)
        return Workspace(path, self.data.name)
