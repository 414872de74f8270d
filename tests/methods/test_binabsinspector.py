"""No registry has Ghidra, so a script stands in for it, and prints in the form that the tool's source gives."""

import json
import os
import subprocess

import pandas as pd
import pytest

from tests.samples import build, outcomes
from tests.support import needs_program
from tests.vulbench import by_key, elf, imported, write_tree
from vuleval.core.errors import SetupError
from vuleval.core.records import Executable, Sample
from vuleval.methods.analysers.binabsinspector import load_offset

STARTED = "INFO  ANALYZING all memory and code (HeadlessAnalyzer)\nLoaded config: Config{z3TimeOut=1000}"


def record(message, logger="CWE", level="WARN"):
    return json.dumps({"timestamp": "2024-01-01T00:00:00", "level": level, "logger": logger, "message": message})


def error(message):
    return record(message, "BinAbsInspector", "ERROR")


@pytest.fixture
def ghidra(tmp_path, monkeypatch):
    """Call it with the lines to print."""
    home = tmp_path / "ghidra"
    for path, text in {
        "Ghidra/application.properties": "application.name=Ghidra\napplication.version=10.1.2\n",
        "Ghidra/Extensions/BinAbsInspector/lib/BinAbsInspector.jar": "one",
        "support/analyzeHeadless": f'#!/bin/sh\necho "$@" >> {home}/calls\ncat {home}/output\n. {home}/ending\n',
    }.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    (home / "support/analyzeHeadless").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home / 'support'}{os.pathsep}{os.environ['PATH']}")

    def prints(*lines, ending="exit 0"):
        (home / "output").write_text("\n".join(lines) + "\n")
        (home / "ending").write_text(ending)
        return home

    return prints


def judged(content=None, **params):
    sample = Sample("one", "", executable=Executable(content or elf(), 0x700, 0x73F))
    return outcomes(build("binabsinspector", params), [sample])["one"]


def test_findings_go_to_functions_by_address_and_each_program_is_read_once(ghidra, workspace):
    home = ghidra(
        STARTED,
        error("Failed to get ALoc for return of puts"),
        record('CWE134: Potentially externally controlled format string "printf()" call @ 00100700'),
        record("CWE787: Stack Out-of-Bound Write @ 0010073f [ 00100790 (idle), 00100750 (echo) ]"),
        record('CWE134: Potentially externally controlled format string "printf()" call @ 00100740'),
        record("CWE416: Use After Free Read for chunk allocated at 00100785, when access @ 001007a0 [  ]"),
    )
    ids = by_key(imported(workspace))["function_id"]
    run = workspace.run("--task", "type", "-m", "binabsinspector", "--view", "ctf_ida")
    said = pd.read_parquet(run / "predictions.parquet").set_index("function_id")["predicted_type"]
    assert [said[ids[f"ctf_ida/shop/{name}"]] for name in ("take", "echo", "idle", "(all)")] == [
        "Buffer-Overflow", "Format-String-Vulnerability", "No-Vulnerability", "Buffer-Overflow",
    ]  # fmt: skip
    calls = (home / "calls").read_text().splitlines()
    assert len(calls) == 2 and all(call.endswith("/program -postScript BinAbsInspector @@-json -all") for call in calls)


@pytest.mark.parametrize(
    ("lines", "ending", "kind"),
    [
        (["ERROR Abort due to Headless analyzer error"], "exit 0", "crash"),
        ([STARTED, "ERROR REPORT SCRIPT ERROR: java.lang.NullPointerException"], "exit 0", "crash"),
        ([STARTED], "exit 1", "crash"),
        ([STARTED], "sleep 60", "timeout"),
        ([STARTED, error("Failed to analyze the program: no entrypoint.")], "exit 0", "rejected"),
        ([STARTED, record("CWE787: somewhere")], "exit 0", "unreadable"),
    ],
)
def test_an_analysis_that_did_not_finish_is_a_failure(ghidra, lines, ending, kind):
    ghidra(*lines, ending=ending)
    assert judged(timeout_s=0.2 if kind == "timeout" else 60.0).kind == kind


def test_programs_that_it_cannot_read_are_failures(ghidra):
    ghidra(STARTED)
    assert judged().predicted is False
    assert {judged(content).kind for content in (elf(machine=8), b"MZ", elf()[:70])} == {"rejected"}


def test_a_broken_installation_stops_the_run(ghidra):
    home = ghidra(STARTED, error("Cannot detect z3 solver library, please check your z3 solver installation"))
    with pytest.raises(SetupError, match="z3=false"):
        judged()
    before, (jar,) = build("binabsinspector").fingerprint(), home.rglob("*.jar")
    jar.write_text("two")
    assert build("binabsinspector").fingerprint() != before
    jar.unlink()
    with pytest.raises(SetupError, match="lacks the BinAbsInspector extension"):
        build("binabsinspector").fingerprint()


def test_samples_without_executables_are_refused(ghidra, workspace, tmp_path):
    assert "has none" in imported(workspace, executables=False).attempt("run", "-m", "binabsinspector").error
    workspace("import", "vulbench", "--replace", write_tree(tmp_path / "whole"))
    assert "--view ctf_ida" in workspace.attempt("run", "-m", "binabsinspector").error


def test_only_position_independent_programs_are_moved():
    assert [load_offset(elf(wide, base)) for wide in (True, False) for base in (0, 0x8000)] == [0x100000, 0, 0x10000, 0]


@needs_program("gcc")
@pytest.mark.parametrize(("option", "offset"), [("-pie", 0x100000), ("-no-pie", 0)])
def test_a_compilers_headers_are_read(tmp_path, option, offset):
    command = ["gcc", "-x", "c", "-fPIE", option, "-o", tmp_path / "own", "-"]
    subprocess.run(command, input=b"int main(void) { return 0; }", check=True)
    assert load_offset((tmp_path / "own").read_bytes()) == offset
