"""Flawfinder, and RATS, the Rough Auditing Tool for Security: lexical searches for risky library calls.

RATS's text output is read, not its XML, which gives a whole group of findings the severity of the first, and loses
closing tags when `-w` leaves a member out.

No registry has RATS, so most of its tests use a script that answers in its format. One runs the real program where
it is installed, and has passed with RATS 2.4 built from source.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from vuleval.core.errors import SetupError
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import FailureKind, Finding
from vuleval.languages.c.comments import CLOSED_CHARACTER, CLOSED_COMMENT
from vuleval.languages.c.tokens import OPEN_STRING, pattern
from vuleval.methods.analysers.adapter import Analyser, FileReport, FileResult, ScannedFile, last_words
from vuleval.methods.cards.params import require, require_one_of
from vuleval.system.process import Finished

_COLUMNS = {"File", "Line", "Level", "Name", "Warning", "CWEs"}
_LOST_ITS_PLACE = re.compile(rb"File ended while in (?:string|comment)")
_LEVELS = ("high", "medium", "low")
_ANALYSED = re.compile(r"^Analyzing (\S+)$", re.MULTILINE)
_FINDING = re.compile(r"^(\./\S+):(\d+): (High|Medium|Low|Default): (.+)$", re.MULTILINE)
_IGNORE = re.compile(r"(?:rats|its4)(?=:\s*ignore)", re.IGNORECASE)
_TEXT = pattern(rf'//[^\n]*|{CLOSED_COMMENT}|(?P<character>{CLOSED_CHARACTER})|{OPEN_STRING}"|"')
# RATS names no CWE, so this mapping is ours.
_CWES = {
    "CWE-120": r"gets|v?[fs]?scanf|(?:str|wcs)n?(?:cpy|cat)|v?sprintf|memcpy|bcopy|realpath|getwd",
    "CWE-119": r"fixed size \w+ buffer",
    "CWE-134": r"v?f?printf|v?snprintf|syslog",
    "CWE-78": r"system|popen|exec[lv]p",
    "CWE-367": r"access|l?stat",
    "CWE-377": r"mktemp|tmpnam|tempnam|tmpfile",
    "CWE-338": r"s?rand(?:om)?|[delmnjs]rand48",
}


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


def _quotes_paired(found: re.Match[str]) -> str:
    """RATS reads from any other double quote to the next as one string, and stops counting lines meanwhile."""
    return found[0].replace('"', " ") if found["character"] or found[0] == '"' else found[0]


class Rats(Analyser):
    program = "rats"
    # `Default` is for an entry of its database that names no severity. It is reported at every level.
    scores: ClassVar[Mapping[str, float]] = {"High": 1.0, "Medium": 0.6, "Default": 0.6, "Low": 0.3}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require_one_of(setup.params, "min_severity", _LEVELS)

    def version(self) -> str:
        # It has no --version, and exits 1 after its help.
        finished = self.ask("-h")
        if not (found := re.match(rb"RATS v(\S+)", finished.stdout)):
            raise SetupError(f"'rats -h' does not name a version of RATS ({last_words(finished)}). Install it again.")
        return found[1].decode(errors="replace")

    def fingerprint(self) -> Mapping[str, Any]:
        # With only another language's database, it finds nothing and exits 0.
        found = re.search(rb"Entries in c database: ([1-9]\d*)", self.ask("-l", "c", "--nofooter", ".").stdout)
        if not found:
            raise SetupError("rats cannot load rats-c.xml, its database for C. Install it again.")
        return {**super().fingerprint(), "entries": int(found[1])}

    def prepare(self, source: ScannedFile) -> tuple[str, Mapping[str, str]]:
        return _TEXT.sub(_quotes_paired, _IGNORE.sub("note", source.text())), {}

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        level = _LEVELS.index(self.setup.params["min_severity"]) + 1
        return ["--noheader", "-l", "c", "-w", str(level), *files]

    def read(self, finished: Finished, files: Sequence[str]) -> Mapping[str, FileResult] | NoVerdict:
        text = finished.stdout.decode(errors="replace")
        if "Total lines analyzed" not in text:
            return NoVerdict(FailureKind.CRASH, "rats did not finish its report")
        reports = {file: FileReport() for file in _ANALYSED.findall(text)}
        for file, line, severity, rule in _FINDING.findall(text):
            cwes = tuple(cwe for cwe, names in _CWES.items() if re.fullmatch(names, rule))
            reports.setdefault(file, FileReport()).findings.append(Finding(rule, int(line), severity, cwes))
        return reports
