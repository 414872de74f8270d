"""Studies whose pages the browser tests read. Each function fills a workspace and writes its report."""

import shutil
from pathlib import Path

import pytest

from tests.llm import serving
from tests.report.studies import imported, supply
from tests.runs import scanning
from tests.support import Project

TRAP = "</script><img src=x onerror=window.trapped=1> | \\input{x} $\\frac{$ \x1b[2J"
METHOD = f"=cmd() {TRAP}"
# The commonest first. The last is on no list.
CWES = [787] * 4 + [119] * 3 + [120, 120, 125, 20, 22, 190, 362, 399, 400, 416, 476, 835, 99999]
_WIDE = "if (s == NULL || a_very_long_name_that_has_no_place_to_break_and_runs_past_a_phone(s) > SIZE_MAX) return 0;"


def trap(workspace):
    """Its names, code and replies try to be more than text."""
    callee = {"kind": "callee", "name": f"g {TRAP}", "code": f"void g(void) {{ /* callee {TRAP} */ }}"}
    functions = imported(
        workspace,
        code=lambda n: f"int f{n}(char *s) {{\n  /* code {TRAP} */\n  return s[{n}];\n}}",
        fixed_code=lambda n: f"int f{n}(char *s) {{\n  /* fix {TRAP} */\n  return 0;\n}}" if n % 4 == 0 else None,
        name=lambda n: f"=cmd() f{n} {TRAP}",
        path=lambda n: f"{TRAP}.c",
        repo=lambda n: f"=cmd() {n // 4 % 2} {TRAP}",
        dependencies=lambda n: [callee | {"related": n % 8 == 0}],
    )
    for name, skill in ((METHOD, 3), ("fair", 1.5), ("backwards", -1)):
        supply(workspace, functions, name, skill)
    with serving() as server:
        server.answer = lambda call: f"reply {TRAP}\nVULNERABLE: {'YES' if '0]' in call.query else 'NO'}"
        workspace(*server.command("--task", "repo", "--context", "upper", "--limit", 16, method="gpt-4"))
    workspace.printed = workspace("report", "--export", "csv,md,tex,svg", "--cases", 2), workspace("score")


def _many_kinds(workspace):
    """Many CWEs and projects. Each fix only inserts a line, and some functions of each label copy a string."""

    def code(n, mended=False):
        body = [_WIDE] * mended + ["strcpy(s, from);"] * (n % 20 == 1 or n % 8 == 0) + ["n++;"] * (n % 4 == 0) * (n % 7)
        body += ["m--;"] * (n % 4 > 0) * (n % 9)
        return f"int f{n}(char *s) {{\n" + "".join(f"  {line}\n" for line in body) + f"  return s[{n}];\n}}"

    return imported(
        workspace,
        code=code,
        fixed_code=lambda n: code(n, True) if n % 4 == 0 else None,
        start_line=lambda n: 100,
        cwes=lambda n: f"CWE-{CWES[n // 4 % len(CWES)]}",
        repo=lambda n: f"https://example.org/owner{n // 4 % 13}/project{n // 4 % 13 % 12}",
    )


def study(workspace):
    """More detectors than a figure holds, and a second split, which leaks and ranks two of them the other way."""
    functions = _many_kinds(workspace)
    for number in range(6):
        supply(workspace, functions, f"mine{number}", 2.5 - number / 2, lost=0.02)
    workspace("run", "-m", "flawfinder,coin" if shutil.which("flawfinder") else "coin", "--split", "none")
    leaky = "--split", "random", "--protocol", "paper"
    workspace("run", "-m", "length", *leaky)
    for name, skill in (("mine1", 1), ("mine0", -1)):
        supply(workspace, functions, name, skill, split=leaky)
    workspace("report", "--cases", 2)


def types(workspace):
    _many_kinds(workspace)
    said = {True: "YES\nTYPE: Buffer-Overflow", False: "NO\nTYPE: No-Vulnerability"}
    with serving() as server:
        server.answer = lambda call: f"{'Thinking_' * 40}\nVULNERABLE: {said['n++' in call.query]}"
        workspace(*server.command("--task", "type", "--limit", 40))
    workspace("run", "--task", "type", "-m", "never", "--split", "none", "--limit", 40)
    workspace("report", "--cases", 2)


def scans(workspace):
    cwes = [f"CWE-{number}" for number in dict.fromkeys(CWES)]
    scanning.flawed_project(workspace, Project(workspace.path.with_name("project")), len(cwes), 1, cwes)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(Path(scanning.__file__).parent)
        patch.syspath_prepend(".")
        for method in ("coin", "py:scan_detectors:lucky", "py:scan_detectors:unsure_once_fixed"):
            scanning.scan(workspace, method)
    workspace("report")
