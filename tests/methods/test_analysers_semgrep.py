import json
import os
import shutil

import pytest

from tests.analysers import GETS, SAFE, Tree, brief, judged, within
from tests.samples import build, outcomes
from tests.support import needs_program
from vuleval.core.errors import SetupError, UsageError
from vuleval.core.records import Sample
from vuleval.core.resources import configs_dir
from vuleval.methods.analysers.semgrep import OWN_RULES_NOTE
from vuleval.system.process import Finished

pytestmark = needs_program("semgrep")
RULE = "rules:\n- {id: mine, languages: [c], severity: INFO, message: m, pattern: 'mine(...)'}\n"
# For each of our rules, statements that it must flag and a near miss.
EXAMPLES = {
    "unbounded-read": ('sscanf(a, "%d %s", &n, b);', 'sscanf(a, "%7s", b);'),
    "unbounded-copy": ("strcat(a, b);", 'strcpy(a, "b");'),
    "unbounded-format": ('sprintf(a, "%s", b);', 'snprintf(a, n, "%s", b);'),
    "variable-format": ("printf(a);", 'printf("a" "b");'),
    "variable-command": ("system(a);", 'popen("ls", "r");'),
    "product-as-size": ("a = malloc(n * 4);", "a = calloc(n, 4);"),
    "variable-stack-allocation": ("a = alloca(n);", "a = malloc(n);"),
    "freed-twice": ("free(a); use(b); free(a);", "free(a); a = make(); free(a);"),
    "variable-copy-length": ("memcpy(a, b, n);", "memcpy(a, b, 4); memcpy(a, b, sizeof(*a));"),
    "guessable-temporary-file": ("mktemp(a);", "mkstemp(a);"),
}
PARTLY = f'void h(char *b) {{\n  x = = 3 @;\n  strcpy(b, "a");\n}}\n{GETS}\n{SAFE}\n'


@pytest.fixture(scope="module")
def found():
    """One run for all, as semgrep is slow to start."""
    big = "/*" + "some padding.\n" * 150_000 + "*/"
    files = {"src/a.c": GETS, "tests/a.c": GETS + "\n", "big.c": big + GETS, "partly.c": PARTLY}
    tree = Tree({path: text.encode() for path, text in files.items()})
    samples = [within(tree, "src/a.c", 1, 3), within(tree, "tests/a.c", 1, 3), within(tree, "big.c", 150_001, 150_003)]
    samples += [within(tree, "partly.c", *span) for span in ((1, 4), (5, 7), (8, 8))]
    samples += [Sample("nosem", GETS.replace(";", "; // nosemgrep")), Sample("latin", f"/* caf\xe9 */ {GETS}")]
    samples += [Sample("method", "explicit Pool(char *b) : v(b) {\n  gets(b);\n}", "c++")]
    samples += [Sample("k&r", "int f(b) char *b; {\n  gets(b);\n}")]
    for rule, pair in EXAMPLES.items():
        samples += [Sample(f"{rule}-{at}", f"void f(char *a, char *b) {{ {code} }}") for at, code in enumerate(pair)]
    return outcomes(build("semgrep"), samples)


def test_no_file_is_passed_over_for_its_folder_or_size(found):
    assert [brief(found[key]) for key in ("src/a.c:1", "tests/a.c:1", "big.c:150001")] == [(2,)] * 3


def test_comments_and_odd_heads_hide_nothing(found):
    assert [brief(found[key]) for key in ("nosem", "latin", "method", "k&r")] == [(2,)] * 4
    assert (found["nosem"].score, found["nosem"].findings[0].cwes) == (0.75, ("CWE-120",))


def test_a_parse_error_costs_only_the_function_that_holds_it(found):
    assert [brief(found[f"partly.c:{line}"]) for line in (1, 5, 8)] == ["unparsable", (2,), ()]


def test_each_of_our_rules_flags_its_example_and_spares_the_near_miss(found):
    rules = {rule: [[item.rule for item in found[f"{rule}-{at}"].findings] for at in (0, 1)] for rule in EXAMPLES}
    assert rules == {rule: [[rule], []] for rule in EXAMPLES}
    assert (configs_dir() / "rules" / "c.yaml").read_text().count("- id:") == len(EXAMPLES)


def test_the_users_rules_replace_ours_and_a_language_without_rules_is_not_safe(tmp_path):
    (tmp_path / "mine.yml").write_text(RULE)
    detector = build("semgrep", {"rules": str(tmp_path)})
    samples = [Sample("mine", "void f() { mine(1); }"), Sample("gets", GETS), Sample("c++", GETS, "c++")]
    found = outcomes(detector, samples)
    assert [brief(found[sample.id]) for sample in samples] == [(1,), (), "rejected"]
    assert detector.notes() == []
    before = detector.fingerprint()
    (tmp_path / "mine.yml").write_text(RULE.replace("INFO", "ERROR"))
    assert build("semgrep", {"rules": str(tmp_path)}).fingerprint() != before


def test_our_rules_say_so_wherever_they_are(tmp_path):
    copy = shutil.copy(configs_dir() / "rules" / "c.yaml", tmp_path)
    assert build("semgrep").notes() == build("semgrep", {"rules": copy}).notes() == [OWN_RULES_NOTE]


@pytest.mark.parametrize("text", ["rules: [", RULE.replace("mine(...)", "mine(")], ids=["yaml", "pattern"])
def test_broken_rules_stop_the_run(text, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(SetupError, match="cannot use the rules"):
        judged(build("semgrep", {"rules": str(tmp_path / "bad.yaml")}), GETS, SAFE)


@pytest.mark.parametrize("rules", ["auto", "p/c", "join.yaml"])
def test_rules_that_would_be_fetched_are_refused_before_semgrep_starts(rules, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "join.yaml").write_text("rules:\n- id: a\n  mode: join\n")
    with pytest.raises(UsageError, match="fetch"):
        build("semgrep", {"rules": rules})


def test_the_version_is_asked_once_with_reporting_off_and_forgotten_if_it_was_wrong(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = f"#!/bin/sh\necho $SEMGREP_SEND_METRICS $SEMGREP_ENABLE_VERSION_CHECK >>'{tmp_path}/log'\necho 1.0\n"
    (tmp_path / "semgrep").write_text(script)
    (tmp_path / "semgrep").chmod(0o755)
    assert [build("semgrep").fingerprint()["semgrep"] for _ in range(2)] == ["1.0", "1.0"]
    assert (tmp_path / "log").read_text() == "off 0\n"
    with pytest.raises(SetupError, match=r"changed to version 2\.0"):
        build("semgrep").read(Finished(0, b'{"version": "2.0", "errors": []}', b""), [])
    build("semgrep").fingerprint()
    assert (tmp_path / "log").read_text() == "off 0\n" * 2


def test_a_rule_that_times_out_fails_its_file_alone():
    detector = build("semgrep")
    errors = [{"type": "Timeout", "path": "a.c"}]
    output = {"version": detector.version(), "results": [], "errors": errors, "paths": {"scanned": ["a.c", "b.c"]}}
    results = detector.read(Finished(0, json.dumps(output).encode(), b""), ["./a.c", "./b.c"])
    assert (results["./a.c"].kind, results["./b.c"].gaps) == ("timeout", [])
