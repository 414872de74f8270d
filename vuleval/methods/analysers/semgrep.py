"""Semgrep: pattern rules over syntax trees. It runs on local rules alone, and reports to no one.

Files are renamed, so a rule's `paths` cannot be relied on.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from vuleval.core.errors import SetupError, UsageError
from vuleval.core.hashing import file_digest, opaque_id
from vuleval.core.interfaces import Noting, NoVerdict, Setup
from vuleval.core.records import FailureKind, Finding
from vuleval.core.resources import configs_dir, user_cache_dir
from vuleval.methods.analysers.adapter import Analyser, FileReport, FileResult, Gap, last_words
from vuleval.system.process import Finished

OWN_RULES_NOTE = "vuleval's own rules, not the paper's or the registry's"
_OPTIONS = (
    *("scan", "--json", "--metrics=off", "--disable-version-check", "--oss-only", "--jobs=1"),
    *("--disable-nosem", "--no-git-ignore", "--max-target-bytes=0", "--no-rewrite-rule-ids"),
)
# Such a rule can name rules of the registry, which semgrep would fetch.
_JOIN_RULE = re.compile(rb"""\bmode["']?\s*:\s*["']?join\b""")
_BAD_RULES_EXITS = (4, 5, 7, 8)
_ERROR_KINDS = {
    "Timeout": FailureKind.TIMEOUT,
    "Out of memory": FailureKind.CRASH,
    "Stack overflow": FailureKind.CRASH,
    "Fatal error": FailureKind.CRASH,
}


def _rule_files(rules: str) -> list[Path]:
    place = Path(rules).expanduser().absolute() if rules else configs_dir() / "rules"
    inside = (path for path in place.rglob("*") if path.suffix in (".yaml", ".yml") and path.is_file())
    # Hidden folders hold a repository's own settings, and .test.yaml files are inputs for rules.
    visible = (path for path in inside if not re.search(r"(?:^|/)\.|\.test\.", path.relative_to(place).as_posix()))
    files = [place] if place.is_file() else sorted(visible)
    if not files:
        raise UsageError(
            f"--set rules={rules}: give a YAML file, or a folder that holds some. Rules are never fetched."
        )
    for path in files:
        try:
            joins = _JOIN_RULE.search(path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read the rules in {path}: {error.strerror}.") from None
        if joins:
            raise UsageError(f"{path} has a rule in join mode, which may fetch other rules. Remove that rule.")
    return files


class Semgrep(Analyser, Noting):
    program = "semgrep"
    # `read` sorts out the others: semgrep also exits 2 for a bad rule, and for some faults of one file.
    good_exits = (0, 2, *_BAD_RULES_EXITS)
    scores: ClassVar[Mapping[str, float]] = {
        "CRITICAL": 1.0, "ERROR": 0.75, "HIGH": 0.75, "WARNING": 0.5, "MEDIUM": 0.5, "INFO": 0.25, "LOW": 0.25,
    }  # fmt: skip
    files_worth_a_start = 100

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._rules = _rule_files(setup.params["rules"])
        self._digests = sorted(file_digest(path) for path in self._rules)

    def notes(self) -> Sequence[str]:
        """Copies of our rules are still ours, wherever they are."""
        return [OWN_RULES_NOTE] if {file_digest(path) for path in _rule_files("")}.issuperset(self._digests) else []

    def environment(self, folder: Path) -> Mapping[str, str]:
        # A settings file of its own keeps the user's login, and so semgrep's servers, out of the run.
        return {
            **super().environment(folder),
            "SEMGREP_SEND_METRICS": "off",
            "SEMGREP_ENABLE_VERSION_CHECK": "0",
            "SEMGREP_SETTINGS_FILE": str(folder / "settings.yml"),
            "SEMGREP_LOG_FILE": str(folder / "semgrep.log"),
        }

    def _memo(self) -> Path:
        path = Path(shutil.which(self.program) or self.program).resolve()
        status = path.stat()
        return user_cache_dir() / "versions" / opaque_id(str(path), status.st_size, status.st_mtime_ns)

    def version(self) -> str:
        """Remembered, as semgrep takes over a second to say it."""
        memo = self._memo()
        with suppress(OSError, ValueError):
            return json.loads(memo.read_text(encoding="utf-8"))
        version = super().version()
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            # As JSON, so that half of it is not read as a version.
            memo.write_text(json.dumps(version), encoding="utf-8")
        return version

    def fingerprint(self) -> Mapping[str, Any]:
        return {**super().fingerprint(), "rules": self._digests}

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        limit = f"--timeout={self.setup.params['rule_timeout_s']}"
        return [*_OPTIONS, limit, *(f"--config={path}" for path in self._rules), *files]

    def read(self, finished: Finished, files: Sequence[str]) -> Mapping[str, FileResult] | NoVerdict:
        try:
            return self._results(json.loads(finished.stdout), finished)
        except (ValueError, KeyError, TypeError):
            if finished.returncode:
                # Semgrep reports a fault of the code in its JSON, so this one would come back for every file.
                raise SetupError(f"semgrep exited {finished.returncode}: {last_words(finished)}") from None
            return NoVerdict(FailureKind.CRASH, "semgrep did not print its findings as JSON")

    def _results(self, output: Mapping[str, Any], finished: Finished) -> Mapping[str, FileResult] | NoVerdict:
        errors = [error for error in output["errors"] if re.search("Rule|Pattern|Yaml|Lang|Plugin", _type(error))]
        if errors or finished.returncode in _BAD_RULES_EXITS:
            raise SetupError(f"semgrep cannot use the rules: {_message((errors or output['errors'] or [{}])[0])}")
        # A launcher, such as pyenv's, stays the same when the program behind it changes.
        if output["version"] != self.version():
            self._memo().unlink(missing_ok=True)
            raise SetupError(f"semgrep has changed to version {output['version']}. Run the command again.")
        reports = {_file(path): FileReport() for path in output["paths"]["scanned"]}
        for result in output["results"]:
            extra, severity = result["extra"], result["extra"]["severity"]
            # The other severities mark rules that only take stock.
            if severity in self.scores:
                cwes = tuple(dict.fromkeys(re.findall(r"CWE-\d+", str(extra.get("metadata", {}).get("cwe")))))
                finding = Finding(result["check_id"], result["start"]["line"], severity, cwes, extra["message"])
                reports[_file(result["path"])].findings.append(finding)
        faults: dict[str, FileResult] = {}
        for error in output["errors"]:
            fault = NoVerdict(_ERROR_KINDS.get(_type(error), FailureKind.UNPARSABLE), f"semgrep: {_type(error)}")
            if not error.get("path"):
                return NoVerdict(FailureKind.CRASH, f"semgrep: {_message(error)}")
            if _type(error) == "PartialParsing":
                gaps = [Gap(span["start"]["line"], span["end"]["line"], fault) for span in error["type"][1]]
                reports[_file(error["path"])].gaps += gaps
            else:
                faults[_file(error["path"])] = fault
        if finished.returncode and not faults:
            return NoVerdict(FailureKind.CRASH, f"semgrep exited {finished.returncode}: {last_words(finished)}")
        return {**reports, **faults}


def _file(path: str) -> str:
    return f"./{Path(path).name}"


def _type(error: Mapping[str, Any]) -> str:
    return error["type"] if isinstance(error["type"], str) else error["type"][0]


def _message(error: Mapping[str, Any]) -> str:
    return " ".join(str(error.get("message") or error.get("long_msg") or "no message").split())[:400]
