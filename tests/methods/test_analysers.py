import os
import signal
import sys
import threading
import time
from typing import ClassVar

import pytest

from tests.analysers import GETS, SAFE, Tree, judged, within
from tests.samples import build, outcomes
from tests.support import needs_program
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure, FailureKind, Finding, Verdict
from vuleval.methods.analysers.adapter import Analyser, FileReport
from vuleval.methods.binding import Method
from vuleval.methods.registry import find_card

flawfinder = needs_program("flawfinder")


@flawfinder
def test_findings_come_worst_first_and_give_the_score():
    risky, safe = judged(build("flawfinder"), "void f(char *s) {\n  char b[8];\n  gets(b);\n}", SAFE)
    assert (risky.predicted, risky.score, risky.lines) == (True, 1.0, (3, 2))
    assert [(item.rule, item.severity, item.cwes) for item in risky.findings] == [
        ("gets", "5", ("CWE-120", "CWE-20")),
        ("char", "2", ("CWE-119", "CWE-120")),
    ]
    assert safe == Verdict("1", False, 0.0)


@flawfinder
def test_min_level_decides_what_counts():
    code = "void f(void) { char b[8]; }"
    assert [judged(build("flawfinder", {"min_level": level}), code)[0].predicted for level in (2, 3)] == [True, False]


@flawfinder
def test_a_latin1_byte_costs_neither_its_file_nor_the_next():
    tree = Tree({"a.c": b"void f(char *a) {\n/* caf\xe9 */\nstrcpy(a, b);\n}", "b.c": GETS.encode()})
    found = outcomes(build("flawfinder"), [within(tree, "a.c", 1, 4), within(tree, "b.c", 1, 3)])
    assert (found["a.c:1"].lines, found["b.c:1"].lines) == ((3,), (2,))


@flawfinder
@pytest.mark.parametrize("comment", ["/* Flawfinder: ignore */", "// flawfinder: ignore", "/* RATS: ignore */"])
def test_the_code_cannot_silence_the_tool(comment):
    assert judged(build("flawfinder"), f"void f(char *b) {{\n  gets(b); {comment}\n}}")[0].lines == (2,)


@flawfinder
@pytest.mark.parametrize("before", ["\r", "\f", "\0", "/* \u2028\x85 */", "x" * 200_000 + ";"], ids=range(5))
def test_odd_text_moves_no_line(before):
    assert judged(build("flawfinder"), f"void f() {{\r\n{before} gets(b);\r\n}}")[0].lines == (2,)


@flawfinder
def test_code_that_it_read_as_a_string_is_a_failure_of_that_file_alone():
    first, lost, last = judged(build("flawfinder"), GETS, "#error can't\n" + GETS, SAFE)
    assert (first.predicted, lost.kind, last.predicted) == (True, FailureKind.UNPARSABLE, False)


@flawfinder
def test_findings_in_a_real_file_go_to_functions_by_line():
    path = "tests/-a, b.c"
    tree = Tree({path: f"char outside[8];\n{SAFE}\n{GETS}\n{SAFE}\n".encode()})
    later = Tree({path: f"{SAFE}\n".encode() * 6}, id="later")
    spans = {"before": (2, 2), "risky": (3, 5), "after": (6, 6)}
    samples = [within(tree, path, *span, id=name) for name, span in spans.items()]
    samples += [within(later, path, 3, 5, id="later"), within(tree, "gone.c", 1, 1, id="gone")]
    found = outcomes(build("flawfinder", jobs=2), samples)
    assert [found[name].lines for name in (*spans, "later")] == [(), (2,), (), ()]
    assert found["gone"] == Failure("gone", FailureKind.REJECTED, "the clone lacks gone.c")
    assert tree.reads.count(path) == 1


@flawfinder
def test_the_fingerprint_is_the_version():
    assert build("flawfinder").fingerprint()["flawfinder"].startswith("2.")


FAULTY = """
import os, pathlib, sys, time
for name in sys.argv[1:]:
    text = open(name).read()
    if text == "crash": sys.exit("it broke")
    if text.startswith("hang"):
        if text[4:]: pathlib.Path(text[4:]).write_text(str(os.getpid()))
        time.sleep(60)
    if text != "skip": print(name, text == "bad")
"""


class Faulty(Analyser):
    program = sys.executable
    scores: ClassVar = {"error": 1.0}

    def __init__(self, timeout_s=60):
        super().__init__(Setup({"timeout_s": timeout_s, "batch_files": 50}))

    def arguments(self, files, folder):
        return ["-IS", "-c", FAULTY, *files]

    def read(self, finished, files):
        rows = (line.split() for line in finished.stdout.decode().splitlines())
        return {name: FileReport([Finding("rule", 1, "error")] * (bad == "True")) for name, bad in rows}


def test_a_bad_file_costs_only_itself():
    found = judged(Faulty(timeout_s=1.5), "hang", "bad", "crash", "fine", "skip", "bad")
    assert [getattr(item, "kind", None) or item.predicted for item in found] == [
        *("timeout", True, "crash", False, "rejected", True)
    ]
    assert "it broke" in found[2].detail


@pytest.mark.parametrize("name", ["cppcheck", "flawfinder", "semgrep"])
def test_two_versions_of_a_tool_give_two_keys(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    card, keys = find_card("detector", name), []
    for version in ("1.9", "1.10", "1.9"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
        keys.append(Method(card, Setup(card.resolve())).identity)
    assert keys[0] == keys[2] != keys[1]


def test_ctrl_c_ends_the_program(tmp_path):
    started = tmp_path / "pid"

    def interrupt():
        for _ in range(600):
            if started.exists() and started.read_text():
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            judged(Faulty(), f"hang{started}", "fine")
    finally:
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)
