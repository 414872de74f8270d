import json
from pathlib import Path

import pytest

from tests.support import SHARED
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Origin, Sample
from vuleval.methods.own.answers import Shown, read_output, read_sarif

SAMPLES = SHARED / "data" / "formats" / "sarif"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the real SARIF samples are not here")


def result(uri="src/a.c", line=12, **fields):
    place = {"artifactLocation": uri if isinstance(uri, dict) else {"uri": uri}, "region": {"startLine": line}}
    return {"ruleId": "R", "message": {"text": "m"}, "locations": [{"physicalLocation": place}], **fields}


def log(*results, **fields):
    return {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "t"}}, "results": list(results), **fields}]}


def judged(document):
    """Outcomes of src/a.c lines 10-14, src/a.c lines 20-24 and lib/a.c lines 10-14."""
    places = [("src/a.c", 10), ("src/a.c", 20), ("lib/a.c", 10)]
    samples = [Sample(f"{path}{n}", "\n" * 4, origin=Origin(path, "f", n, n + 4)) for path, n in places]
    shown = Shown(samples, None, Path("/t m/tree"), {"src/a.c", "lib/a.c", "src/b.c"}, False)
    return read_output(json.dumps(document).encode(), shown, 0.5)


@needs_samples
@pytest.mark.parametrize(
    ("name", "count", "rules", "files", "first"),
    [
        ("codeql-driver-c", 4, 1, 1, ("driver/driver_snippet.c", 131, "warning", ())),
        ("codeql-misra-cpp", 40, 3, 15, ("cereal/messaging/bridge.cc", 33, "error", ())),
        ("semgrep-c", 40, 10, 4, ("rules/c/argv-envp-access.c", 12)),
        ("flawfinder", 53, None, 13, ("src/tree/param.cc", 29, "error", ("CWE-327",))),
    ],
)
def test_real_logs(name, count, rules, files, first):
    found = read_sarif(json.loads((SAMPLES / f"{name}.sarif").read_bytes())).findings
    assert (len(found), len({file for file, _ in found})) == (count, files)
    assert rules in (None, len({finding.rule for _, finding in found}))
    file, finding = found[0]
    assert (file, finding.line, finding.severity, finding.cwes)[: len(first)] == first
    if name == "codeql-driver-c":
        assert [finding.line for _, finding in found] == [131, 121, 112, 102]
    if name == "semgrep-c":
        assert {(f.severity, f.cwes) for _, f in found if f.rule.endswith("argv-envp-access")} == {
            ("note", ("CWE-15",))
        }


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({}, True),
        ({"kind": "fail", "baselineState": "unchanged", "suppressions": []}, True),
        ({"suppressions": [{"kind": "external", "status": "rejected"}]}, True),
        ({"suppressions": [{"kind": "inSource"}, {"kind": "external", "status": "underReview"}]}, True),
        ({"suppressions": [{"kind": "inSource"}]}, False),
        ({"baselineState": "absent"}, False),
        ({"level": "none"}, False),
        *(({"kind": kind}, False) for kind in ("pass", "open", "review", "informational", "notApplicable")),
    ],
)
def test_which_results_count(fields, counts):
    assert [outcome.predicted for outcome in judged(log(result(**fields)))] == [counts, False, False]


@pytest.mark.parametrize(
    "uri",
    [
        *("src/a.c", "./src/a.c", "src\\a.c", "/t m/tree/src/a.c", "file:///t%20m/tree/src/a.c", "/mount/src/a.c"),
        {"index": 0},
        {"uri": "a.c", "uriBaseId": "SRC"},
    ],
)
def test_a_result_goes_to_the_function_at_its_file_and_line(uri):
    bases = {"ROOT": {"uri": "file:///t%20m/tree/"}, "SRC": {"uri": "src/", "uriBaseId": "ROOT"}}
    fields = {"artifacts": [{"location": {"uri": "src/a.c"}}], "originalUriBaseIds": bases}
    found = judged(log(result(uri, 14), result(uri, 15), result(uri, 20, level="error"), **fields))
    assert [(outcome.lines, outcome.score) for outcome in found] == [((5,), 2 / 3), ((1,), 1), ((), 0)]


def test_an_invocation_overrides_the_level_of_a_rule_in_an_extension():
    tool = {"driver": {}, "extensions": [{"rules": [{"id": "R", "defaultConfiguration": {"level": "note"}}]}]}
    override = {"descriptor": {"id": "R"}, "configuration": {"level": "error"}}
    invocations = [{"executionSuccessful": True, "ruleConfigurationOverrides": [override]}]
    assert judged(log(result(), tool=tool))[0].score == 1 / 3
    assert judged(log(result(), tool=tool, invocations=invocations))[0].score == 1


@pytest.mark.parametrize(
    ("document", "kind"),
    [
        (log(invocations=[{"executionSuccessful": False}]), "crash"),
        (log(invocations=[{"toolExecutionNotifications": [{"level": "error", "message": {"text": "no"}}]}]), "crash"),
        ({"runs": []}, "crash"),
        ({"runs": [{"tool": {}}]}, "crash"),
        ({"runs": [{"results": {}}]}, "unreadable"),
        ({"runs": [{"results": ["x"]}]}, "unreadable"),
        (log() | {"version": "1.0.0"}, "unreadable"),
        (log(result("elsewhere.c")), "unreadable"),
        (log(result("a.c")), "unreadable"),
        ({"vulnerable": False}, "unreadable"),
    ],
)
def test_a_log_that_proves_nothing_is_not_safe(document, kind):
    with pytest.raises(NoVerdict) as raised:
        judged(document)
    assert raised.value.kind == kind


def test_an_error_in_one_file_fails_only_its_functions():
    invocation = {"executionSuccessful": True, "toolExecutionNotifications": [result("lib/a.c", level="error")]}
    found = judged(log(result(), invocations=[invocation]))
    assert [found[0].predicted, found[1].predicted, found[2].kind] == [True, False, "unparsable"]
