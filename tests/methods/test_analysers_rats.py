"""RATS is in no registry. A script answers in its format, and the last test runs wherever the real one is."""

import os
import shutil
import sys

import pytest

from tests.analysers import GETS, SAFE, brief, judged
from tests.samples import build
from vuleval.core.errors import SetupError

IMITATION = """
import sys
if "-h" in sys.argv: print("RATS v2.4 - Rough Auditing Tool for Security"); sys.exit(1)
if "--noheader" not in sys.argv: print("Entries in php database: 55\\nEntries in c database: ENTRIES")
texts = {name: open(name).read() for name in sys.argv if name.endswith(".c")}
for name, text in texts.items():
    if text != "skip": print("Analyzing", name)
for name, text in texts.items():
    if text == "cut": sys.exit()
    if text == "risky": print(f"{name}:4: Medium: access\\nAdvice.\\n5 (fopen)\\n")
    if text == "risky": print(f"{name}:7: High: fixed size local buffer")
print("Total lines analyzed: 9")
"""


@pytest.fixture
def imitate(tmp_path, monkeypatch):
    def install(entries):
        (tmp_path / "rats").write_text(f"#!{sys.executable} -IS\n" + IMITATION.replace("ENTRIES", str(entries)))
        (tmp_path / "rats").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return build("rats")

    return install


def test_its_report_is_read_and_a_missing_part_is_a_failure(imitate):
    found = judged(imitate(334), "risky", "fine", "skip", "cut")
    assert list(map(brief, found)) == [(7, 4), (), "rejected", "crash"]
    assert [(item.rule, item.severity, item.cwes) for item in found[0].findings] == [
        ("fixed size local buffer", "High", ("CWE-119",)),
        ("access", "Medium", ("CWE-367",)),
    ]


def test_it_needs_its_database_for_c(imitate):
    assert imitate(334).fingerprint() == {"rats": "2.4", "entries": 334}
    with pytest.raises(SetupError, match=r"rats-c\.xml"):
        imitate(0).fingerprint()


@pytest.mark.skipif(not shutil.which("rats"), reason="rats is not installed, and no registry has it")
def test_the_real_program_is_not_silenced_or_misled():
    lines = ["/* RATS: ignore */", "#error can't", "c = '\"';", 'puts("a\\"b");', "/* caf\xe9 */"]
    codes = [f'void f(char *b) {{\n{line}\n  gets(b); puts("");\n}}' for line in lines]
    found = judged(build("rats"), GETS, SAFE, *codes)
    assert list(map(brief, found)) == [(2,), (), *[(3,)] * len(lines)]
