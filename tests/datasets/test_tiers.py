"""Label tiers: each sign on a fix that was made to show it, and what the tiers do to runs."""

import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

import vuleval
from tests.recovery.released import unpack
from vuleval.datasets.tiers.signs import FixStory, signs_of
from vuleval.datasets.tiers.trust import rules, tiers_of
from vuleval.languages.c.mentions import defined_name, names_in

COPY = "int copy(char *to, char *from, int n)\n{\n    memcpy(to, from, n);\n    return 0;\n}"
CHECKED = COPY.replace("n)\n{\n", "n, int size)\n{\n    if (n > size)\n        return -1;\n")
CALLER = "int greet(char *name, int n)\n{\n    char b[8];\n    copy(b, name, n);\n    return 0;\n}"
FOLLOWING = CALLER.replace("name, n);", "name, n, 8);")
OTHER = 'void banner(void)\n{\n    puts("1.0");\n}'


def story(*edits, message="Change", is_merge=False, advised=(), commits=1):
    functions = [
        {"function_id": str(at), "name": defined_name(old), "path": f"src/file{at}.c", "code": old, "fixed_code": new}
        | {"sole_change": len(edits) == 1}
        for at, (old, new) in enumerate(edits)
    ]
    return FixStory(functions, message, is_merge, advised, commits)


def with_line(code, line):
    return code, code.replace("{\n", f"{{\n    {line}\n", 1)


BOTH = (COPY, CHECKED), (CALLER, FOLLOWING)
RENAMED = [
    (f"int {name}(void)\n{{\n    return old;\n}}", f"int {name}(void)\n{{\n    return young;\n}}") for name in "fg"
]
PASSED_ON = CALLER.replace("copy(b, name, n);", "int rc = copy(b, name, n, 8);\n    if (rc < 0)\n        return rc;")
WRAPPED = COPY.replace("memcpy(to, from, n);", "if (!memcpy(to, from, n)) abort();")
# A sign, a fix, and which of its functions show the sign.
SIGNS = [
    ("check", story(*BOTH), [1, 0]),
    ("check", story((COPY, CHECKED), (CALLER, PASSED_ON)), [1, 0]),
    ("check", story(with_line(COPY, "#if A > 1 || B\n#endif")), [0]),
    ("check_other", story(*BOTH), [0, 1]),
    ("repeated_check", story(*(with_line(code, "if (n < 0) return 0;") for code in (COPY, CALLER))), [1, 1]),
    ("follows", story(*BOTH), [0, 1]),
    ("follows", story(*RENAMED), [1, 1]),
    ("new_parameter", story(*BOTH), [1, 0]),
    ("calls_changed", story(*BOTH), [0, 1]),
    ("tests_old_call", story((COPY, WRAPPED), with_line(CALLER, "if (n < 0) return 0;")), [1, 0]),
    ("logs", story(with_line(COPY, 'log_debug("copying");'), (CALLER, FOLLOWING)), [1, 0]),
    ("only_removes", story(with_line(COPY, "n++;")[::-1], (CALLER, None)), [1, 0]),
    ("message", story(*BOTH, message="Stay inside the buffer in copy()"), [1, 0]),
    ("message", story(*BOTH, message="Do not copy too much"), [0, 0]),
    ("message_other", story(*BOTH, message="Mend the function greet"), [1, 0]),
    ("advisory", story(*BOTH, advised={"copy"}), [1, 0]),
    ("advisory_other_file", story(*BOTH, advised={"file0.c"}), [0, 1]),
    ("second_try", story(BOTH[0], message='Revert "Speed up"'), [1]),
    ("builds", story(BOTH[0], message="Add support for tapes"), [1]),
    ("builds", story(BOTH[0], message="Add a missing check"), [0]),
    ("sole_for_cve", story(BOTH[0]), [1]),
    ("sole_for_cve", story(BOTH[0], commits=3), [0]),
]


@pytest.mark.parametrize(("sign", "fix", "shown"), SIGNS, ids=[sign for sign, *_ in SIGNS])
def test_a_sign_is_seen_where_it_was_put(sign, fix, shown):
    assert [signs[sign] for signs in signs_of(fix)] == shown


def test_every_sign_has_a_weight_and_a_reason():
    assert set(signs_of(story(*BOTH))[0]) == set(rules()["signs"])
    assert all(rule["weight"] and rule["reason"] for rule in rules()["signs"].values())


@pytest.mark.parametrize("code", ["", "{", "f(", "#define F\n", "int f(\n#if A\n) {\n#else\n) {\n#endif\n= }", "\0"])
def test_broken_code_still_gets_a_tier(code):
    for row in tiers_of(story((COPY, code), (CALLER, None), message="")):
        assert 0 <= row["trust"] <= 1
        assert row["reasons"]


@pytest.mark.parametrize(
    ("prose", "names"),
    [
        ("The read function in src/tif_dir.c allows a crash", {"read", "tif_dir.c"}),
        ("Overflow in Exiv2::Jp2Image::load, via parseBox().", {"Jp2Image", "load", "parseBox"}),
        ("This function may read too much; see https://example.invalid/a_b.c", {"may"}),
    ],
)
def test_names_are_found_in_prose(prose, names):
    assert names_in(prose) == names


def tiers(workspace):
    workspace("slice")
    return workspace.table("labels").merge(workspace.table("functions")).set_index("name")


@pytest.fixture
def tangled(workspace, project):
    project.commit({"a.c": "\n".join([COPY, CALLER, OTHER, "int one(void) { return 1; }"])})
    fixed = "\n".join([CHECKED, FOLLOWING, OTHER.replace("1.0", "1.1"), "int one(void) { return 1; }"])
    workspace.collect(project, (project.commit({"a.c": fixed}, "Fix an overflow"), "CVE-2020-1000"))
    return workspace


def test_only_the_function_with_the_flaw_is_trusted_and_labels_stay(tangled):
    found = tiers(tangled)
    assert found.tier.to_dict() == {"copy": "trusted", "greet": "doubtful", "banner": "doubtful"}
    assert list(tangled.table("labels")) == ["function_id", "tier", "trust", "reasons"]
    assert tangled.table("functions").label.tolist() == [1, 1, 1, 0]
    assert "it only follows a changed signature or a rename" in found.reasons["greet"]
    assert "it only follows a changed signature" in " ".join(tangled("show", found.function_id["greet"]).out.split())
    assert tangled("slice", "--json").json["tiers"] == {"trusted": 1, "doubtful": 2}


def test_an_advisory_that_comes_later_adds_its_names_and_its_cwe(tangled, tmp_path):
    before = tiers(tangled)
    record = {
        "id": "CVE-2020-1000",
        "details": "The banner function leaks.",
        "database_specific": {"cwe_ids": ["CWE-200"]},
    }
    (tmp_path / "osv.json").write_text(json.dumps(record | {"modified": "2020-01-01T00:00:00Z"}))
    tangled("collect", tmp_path / "osv.json")
    after = tiers(tangled)
    assert after.trust["banner"] > before.trust["banner"]
    assert after.trust["copy"] < before.trust["copy"]
    assert [list(cwes) for cwes in tangled.table("fixes").cwes] == [["CWE-200"]]
    assert list(after.types["copy"]) == ["CWE-200"]
    assert tangled.table("skipped").empty


def test_stored_tiers_need_no_clone(tangled, project):
    before = tiers(tangled)
    shutil.rmtree(project.path)
    assert tiers(tangled).trust.equals(before.trust)


def scores(study, run, group):
    found = pd.read_parquet(study.results / "scores.parquet")
    return found[(found.run == run.name) & (found.group == group)].set_index("metric")


def test_a_run_is_also_scored_without_the_doubtful_functions(study):
    run = study.run("-m", "coin", "--split", "none")
    rows = pd.read_parquet(run / "predictions.parquet").merge(study.table("functions"), on="function_id")
    doubtful = study.table("labels").query("tier == 'doubtful'").function_id
    kept = rows[~rows.function_id.isin(doubtful)]
    assert 0 < kept.label.sum() < rows.label.sum()
    trusted = scores(study, run, "labels=trusted")
    assert (trusted.n["mcc"], trusted.positives["mcc"]) == (len(kept), kept.label.sum())
    assert trusted.value["mcc"] == pytest.approx(matthews_corrcoef(kept.label, kept.predicted))
    found = rows[rows.label == 1].groupby("fix_id").predicted.max().mean()
    assert scores(study, run, "all").value["fix_recall"] == pytest.approx(found)
    assert "Trusted MCC" in study("score").out


def test_trusted_labels_leave_the_doubtful_out_of_every_part(study):
    doubtful = set(study.table("labels").query("tier == 'doubtful'").function_id)
    runs = [study.run("-m", "tfidf", "--labels", labels, "--split", "project") for labels in ("all", "trusted")]
    for table in ("predictions", "validation"):
        every, trusted = (set(pd.read_parquet(run / f"{table}.parquet").function_id) for run in runs)
        assert trusted == every - doubtful
    every, trusted = (pd.read_parquet(run / "predictions.parquet").set_index("function_id").score for run in runs)
    assert not trusted.equals(every[trusted.index]), "the model learned from the doubtful functions"
    runs = [study.run("-m", "coin", "--labels", labels, "--split", "none") for labels in ("all", "trusted")]
    every, trusted = (set(pd.read_parquet(run / "predictions.parquet").function_id) for run in runs)
    assert every - trusted == doubtful != set()
    assert "different samples" in study.attempt("compare", *(run.name for run in runs)).error


def test_an_import_has_no_tiers_and_says_so(workspace, tmp_path):
    (tmp_path / "rows.csv").write_text("code,label\nint a;,1\nint b;,0\n")
    workspace("import", "table", tmp_path / "rows.csv")
    assert (
        "Leave --labels out" in workspace.attempt("run", "-m", "coin", "--split", "none", "--labels", "trusted").error
    )
    with pytest.raises(vuleval.VulevalError, match="label tiers"):
        vuleval.load_dataset(workspace=workspace.path).table("labels")


@pytest.mark.parametrize(("name", "read"), [("parquet", pd.read_parquet), ("csv", pd.read_csv)])
def test_tiers_are_exported_only_with_the_labels(tangled, tmp_path, name, read):
    assert "gives the labels away" not in tangled("export", tmp_path / f"all.{name}").err
    found = read(tmp_path / f"all.{name}").set_index("name").tier.fillna("")
    assert found.to_dict() == {"copy": "trusted", "greet": "doubtful", "banner": "doubtful", "one": ""}
    assert "gives the labels away" in tangled("export", tmp_path / f"blind.{name}", "--no-labels").err
    assert {"tier", "trust", "reasons"}.isdisjoint(read(tmp_path / f"blind.{name}"))
    assert "gives the labels" not in tangled("export", tmp_path / f"test.{name}", "--no-labels", "--split", "none").err


def test_the_first_screen_gives_the_trusted_score_and_says_who_wins_there(tangled):
    dataset = vuleval.load_dataset(workspace=tangled.path)
    vuleval.evaluate(flagging("greet", "puts"), dataset, name="sloppy", split="none")
    vuleval.evaluate(flagging("memcpy"), dataset, name="exact", split="none")
    tangled("report")
    assert (
        "On trusted labels it scores 0.00, and exact scores more: 100.00."
        in (tangled.results / "report.md").read_text()
    )
    assert "Trusted labels: 100.00" in (tangled.results / "report.html").read_text()


def flagging(*words):
    return lambda code: any(word in code for word in words)


def test_a_run_of_the_first_release_gets_its_trusted_group_from_score_alone(tmp_path):
    released = unpack(tmp_path / "released")
    for run in (released.results / "runs").iterdir():
        if run.is_dir() and run.name != "tfidf-4f0b6edea3":
            shutil.rmtree(run)
    assert "labels=trusted" in {row["group"] for row in released("score", "-d", "main", "--json").json}
