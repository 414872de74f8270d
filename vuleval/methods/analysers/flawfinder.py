"""Flawfinder: a lexical search for risky library calls."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import FailureKind, Finding
from vuleval.methods.analysers.adapter import Analyser, FileReport, FileResult
from vuleval.methods.cards.params import require
from vuleval.system.process import Finished

_COLUMNS = {"File", "Line", "Level", "Name", "Warning", "CWEs"}
_LOST_ITS_PLACE = re.compile(rb"File ended while in (?:string|comment)")


class Flawfinder(Analyser):
    program = "flawfinder"
    # Level 0 still has to rank above no finding at all.
    scores: ClassVar[Mapping[str, float]] = {"0": 0.1, "1": 0.2, "2": 0.4, "3": 0.6, "4": 0.8, "5": 1.0}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require(setup.params, "min_level", str(setup.params["min_level"]) in self.scores, "from 0 to 5")

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        return ["--csv", "--neverignore", f"--minlevel={self.setup.params['min_level']}", *files]

    def environment(self, folder: Path) -> Mapping[str, str]:
        return {**super().environment(folder), "PYTHONUTF8": "1"}

    def read(self, finished: Finished, files: Sequence[str]) -> Mapping[str, FileResult] | NoVerdict:
        # After a stray quote it reads code as text, and exits 0 without naming the file.
        if lost := _LOST_ITS_PLACE.search(finished.stderr):
            return NoVerdict(FailureKind.UNPARSABLE, f"flawfinder: {lost[0].decode().lower()}")
        text = finished.stdout.decode(errors="replace")
        # A row quotes its whole source line, however long.
        csv.field_size_limit(2**31 - 1)
        rows = csv.DictReader(io.StringIO(text, newline=""))
        unreadable = NoVerdict(FailureKind.CRASH, "flawfinder did not print its table of findings")
        if not _COLUMNS.issubset(rows.fieldnames or ()):
            return unreadable
        # It examines every regular file that it is given by name, or else exits with an error.
        found = {file: FileReport() for file in files}
        for row in rows:
            if row["File"] not in found or row["Level"] not in self.scores or row["CWEs"] is None:
                return unreadable
            cwes = tuple(dict.fromkeys(re.findall(r"CWE-\d+", row["CWEs"])))
            finding = Finding(row["Name"], int(row["Line"]), row["Level"], cwes, row["Warning"])
            found[row["File"]].findings.append(finding)
        return found
