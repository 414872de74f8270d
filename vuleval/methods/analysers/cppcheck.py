"""Cppcheck: a flow-aware checker with a preprocessor of its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.records import FailureKind, Finding
from vuleval.methods.analysers.adapter import Analyser
from vuleval.methods.analysers.includes import HEADER_PREFIX, with_headers, without_headers
from vuleval.methods.analysers.probes import PROBE_NAME, with_probes, within_class
from vuleval.methods.analysers.reports import Fault, FileResult, Gap, Report
from vuleval.methods.analysers.sources import Source
from vuleval.system.process import Finished

# These have the severity `error`, but say that cppcheck gave up on a configuration.
_PARSE_ERRORS = {"syntaxError", "unknownMacro", "internalAstError", "preprocessorErrorDirective", "cppcheckLimit"}
# These may come half way through the checks, after a probe was reported.
_OWN_ERRORS = {"cppcheckError", "internalError", "instantiationError"}
# It compares the files of a batch with each other.
_ACROSS_FILES = "ctuOneDefinitionRuleViolation"
_TWIN = "probed"
_UNSEEN = Fault(FailureKind.REJECTED, "cppcheck saw no such function in any #if configuration that it tried")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Cppcheck(Analyser):
    program = "cppcheck"
    scores: ClassVar[Mapping[str, float]] = {"error": 1.0, "warning": 0.5}
    needs_headers = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        for name in ("function_configs", "file_configs"):
            if setup.params[name] < 1:
                raise UsageError(f"--set {name}={setup.params[name]}: it must be at least 1.")

    def prepare(self, source: Source) -> tuple[str, Mapping[str, str]]:
        text = source.text()
        probed = with_probes(source, text)
        if source.tree:
            # A probe in a callee would hide what it returns from its callers, so a real file's go in a twin.
            text, headers = with_headers(source.tree, source.path, text)
            probed, _ = with_headers(source.tree, source.path, probed)
            return text, {**headers, f"{_TWIN}.{source.suffix}": probed}
        probed = without_headers(probed)
        return within_class(probed) if source.suffix == "cpp" else probed, {}

    def run(self, files: Sequence[str], folder: Path, **variables: str) -> Mapping[str, FileResult] | Fault:
        results = super().run(files, folder, **variables)
        twin = f"./{_TWIN}{Path(files[0]).suffix}"
        if isinstance(results, Fault) or not (folder / twin).exists():
            return results
        # Value flow is most of the work, and no probe needs it.
        twins = super().run([twin], folder, DISABLE_VALUEFLOW="1")
        real, probed = results[files[0]], twins if isinstance(twins, Fault) else twins[twin]
        return {files[0]: _with_reach(real, probed)}

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        params = self.setup.params
        configs = params["file_configs" if self.setup.whole_project else "function_configs"]
        # Without --inline-suppr, `cppcheck-suppress` comments do nothing. The platform is fixed so that verdicts do
        # not depend on the machine.
        options = ["--quiet", "--xml", "--platform=unix64", f"--max-configs={configs}"]
        # Or else the few configurations go to the headers' #ifs, which are for other compilers and platforms.
        options.append(f"--config-exclude={HEADER_PREFIX}")
        if not self.setup.whole_project:
            # The class that a lone constructor is put in has no members, so `size(size)` would be a false alarm.
            options.append("--suppress=selfInitialization")
        return [*options, *(["--enable=warning"] if params["warnings"] else []), *files]

    def read(self, finished: Finished, files: Sequence[str]) -> Mapping[str, FileResult] | Fault:
        try:
            errors = ElementTree.fromstring(_CONTROL.sub("?", finished.stderr.decode(errors="replace")))
        except ElementTree.ParseError:
            return Fault(FailureKind.CRASH, "cppcheck did not print its findings as XML")
        reports = {Path(file).name: Report(unreached=_UNSEEN) for file in files}
        for error in errors.iter("error"):
            # The first location is where the fault shows. The others lead up to it.
            place = next((location.attrib for location in error.iter("location")), {})
            name, line = Path(place.get("file", "")).name, int(place.get("line", 0))
            rule, severity, message = (error.get(key, "") for key in ("id", "severity", "msg"))
            if rule in _PARSE_ERRORS | _OWN_ERRORS:
                fault = Fault(FailureKind.UNPARSABLE, f"cppcheck: {rule}: {message[:200]}")
                if name not in reports and len(files) > 1:
                    return fault
                report = reports.get(name) or reports[Path(files[0]).name]
                _note_fault(report, fault, line if name in reports else None, rule in _OWN_ERRORS)
            elif name in reports and PROBE_NAME in message:
                reports[name].reached.add(line)
            elif name in reports and severity in self.scores and rule != _ACROSS_FILES:
                cwes = (f"CWE-{error.get('cwe')}",) if error.get("cwe") else ()
                reports[name].findings.append(Finding(rule, line, severity, cwes, message))
        return {file: reports[Path(file).name] for file in files}


def _with_reach(real: FileResult, probed: FileResult) -> FileResult:
    """The twin speaks for the real file unless cppcheck gave up on that in some other way."""
    if isinstance(real, Fault):
        return real
    if isinstance(probed, Fault):
        return replace(real, unreached=probed)
    if real.unreached is _UNSEEN or (real.unreached, real.gaps) == (probed.unreached, probed.gaps):
        return replace(real, reached=probed.reached, unreached=probed.unreached)
    return real


def _note_fault(report: Report, fault: Fault, line: int | None, everywhere: bool) -> None:
    """A parse error costs a configuration: so the function that holds it, and those that no other one reached."""
    if report.unreached is _UNSEEN:
        report.unreached = fault
    if everywhere:
        report.gaps.append(Gap(1, 2**31, fault))
    elif line:
        report.gaps.append(Gap(line, line, fault))
