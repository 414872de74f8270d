import json
from pathlib import Path

import pytest

from tests.support import SHARED
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Origin, Sample
from vuleval.methods.own.answers import Shown, read_output
from vuleval.methods.own.sarif import Step, read_sarif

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
    assert (len(found), len({alarm.path for alarm in found})) == (count, files)
    assert rules in (None, len({alarm.rule for alarm in found}))
    assert (found[0].path, found[0].line, found[0].level, found[0].cwes)[: len(first)] == first
    if name == "codeql-driver-c":
        assert [alarm.line for alarm in found] == [131, 121, 112, 102]
    if name == "semgrep-c":
        assert {(a.level, a.cwes) for a in found if a.rule.endswith("argv-envp-access")} == {("note", ("CWE-15",))}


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
        (log(externalPropertyFileReferences={"results": [{"location": {"uri": "more.json"}}]}), "unreadable"),
        (
            log(
                tool={"driver": {"notifications": [{"id": "N", "defaultConfiguration": {"level": "error"}}]}},
                invocations=[{"toolExecutionNotifications": [{"descriptor": {"index": 0}}]}],
            ),
            "crash",
        ),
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


def only(*results, **fields):
    (alarm,) = read_sarif(log(*results, **fields)).findings
    return alarm


@pytest.mark.parametrize(
    ("taxon", "cwes"),
    [
        # As GCC writes it.
        ({"id": "415", "toolComponent": {"name": "cwe"}}, ("CWE-415",)),
        ({"id": "CWE-787"}, ("CWE-787",)),
        ({"id": "416", "toolComponent": {"guid": "ab-1"}}, ("CWE-416",)),
        ({"index": 0, "toolComponent": {"index": 1}}, ("CWE-415",)),
        ({"guid": "cd-2"}, ("CWE-415",)),
        ({"id": "415", "toolComponent": {"name": "MISRA"}}, ()),
        ({"id": "415", "toolComponent": {"name": "CERT"}}, ()),
    ],
)
def test_a_taxon_is_found_however_it_is_named(taxon, cwes):
    taxonomies = [{"name": "MISRA"}, {"name": "CWE", "guid": "AB-1", "taxa": [{"id": "415", "guid": "CD-2"}]}]
    assert only(result(taxa=[taxon]), taxonomies=taxonomies).cwes == cwes


def test_a_rule_gives_only_the_weaknesses_that_its_results_fall_into():
    kinds = {"1": "superset", "2": "disjoint", "3": "canPrecede", "4": "equal", "5": "incomparable"}
    links = [{"target": {"id": n, "toolComponent": {"name": "CWE"}}, "kinds": [kind]} for n, kind in kinds.items()]
    rule = {"id": "R", "relationships": links, "properties": {"cwe": ["CWE-6"], "tags": ["external/cwe/cwe-007"]}}
    assert only(result(), tool={"driver": {"rules": [rule]}}).cwes == ("CWE-1", "CWE-4", "CWE-6", "CWE-7")


@pytest.mark.parametrize(
    "reference",
    [
        {"ruleId": "X/md5"},
        {"ruleId": None, "rule": {"guid": "g", "toolComponent": {"guid": "e"}}},
        {"ruleId": None, "ruleIndex": 0, "rule": {"toolComponent": {"index": 0}}},
        {"ruleId": "X", "ruleIndex": -1, "rule": {"index": 0, "toolComponent": {"name": "pack"}}},
    ],
)
def test_a_rule_gives_its_level_rank_and_message(reference):
    rule = {"id": "X", "guid": "g", "defaultConfiguration": {"level": "error", "rank": 80}}
    rule["messageStrings"] = {"a": {"text": "{1} in {{{0}}}"}}
    tool = {"driver": {"rules": [{"id": "R"}]}, "extensions": [{"name": "pack", "guid": "e", "rules": [rule]}]}
    alarm = only(result(rank=-1, message={"id": "a", "arguments": ["f", "{0}"]}, **reference), tool=tool)
    assert (alarm.rule[0], alarm.level, alarm.score, alarm.message) == ("X", "error", 0.8, "{0} in {f}")


def test_a_trace_has_its_own_steps_and_those_that_the_run_shares():
    freed, used = (result(path, line)["locations"][0] for path, line in (("a%20b.c", 3), ("c.c", 9)))
    steps = [{"index": 0}, {"location": used}]
    shared = [{"location": freed | {"message": {"text": "freed"}}}]
    alarm = only(result(codeFlows=[{"threadFlows": [{"locations": steps}]}]), threadFlowLocations=shared)
    assert alarm.trace == (Step("a b.c", 3, "freed"), Step("c.c", 9, ""))
    assert (alarm.rank, alarm.score) == (None, 2 / 3)


@pytest.mark.parametrize("region", [{"charOffset": 6}, {"byteOffset": 9}])
def test_an_offset_gives_its_line(tmp_path, region):
    (tmp_path / "a.c").write_text("ééé\nx\ny\nz\n", encoding="utf-8")
    places = [{"logicalLocations": []}, {"physicalLocation": {"artifactLocation": {"uri": "a.c"}, "region": region}}]
    shown = Shown([Sample("f", "\n" * 3, origin=Origin("a.c", "f", 1, 4))], None, tmp_path, {"a.c"}, False)
    assert read_output(json.dumps(log(result(locations=places))).encode(), shown, 0.5)[0].lines == (3,)
