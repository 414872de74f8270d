"""Real files of each format, where a checkout has them beside it."""

import json
from pathlib import Path

import pytest

from tests.importing import code, jsonl, rows_of

SAMPLES = Path(__file__).parents[4] / "shared/data/formats"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/data/formats is missing")


def read(workspace, name, *options):
    return workspace("import", name.partition("/")[0], SAMPLES / name, *options, "--json").json


@pytest.mark.parametrize(
    ("name", "functions", "vulnerable"),
    [
        ("primevul/plain.jsonl", 40, 9),
        ("primevul/paired.jsonl", 2, 1),
        ("bigvul/MSR_data_cleaned.csv", 25, 10),
        ("bigvul/msr-long-cell.csv", 1, 1),
        ("bigvul/linevul-zero_day.csv", 26, 7),
        ("devign/codexglue-test.jsonl", 40, 24),
        ("diversevul/reexport.json", 30, 21),
        ("reveal/vulnerables.json", 2, 2),
        ("d2a/sample_function_dev.csv", 4, 2),
        ("d2a/sample_code_dev.csv", 4, 2),
        ("d2a/auto_labeler_1.json", 1, 1),
        ("d2a/auto_labeler_0.json", 1, 0),
        ("d2a/after_fix_0.json", 1, 0),
    ],
)
def test_counts(workspace, name, functions, vulnerable):
    summary = read(workspace, name)
    assert (summary["functions"], summary["vulnerable"], summary["skipped"]) == (functions, vulnerable, {})
    for row in rows_of(workspace, "functions"):
        assert "flaw_line_below" not in row["code"]
        assert row["label"] or (row["types"], row["fixed_code"]) == ([], None)


@pytest.mark.parametrize(
    ("name", "language", "functions", "vulnerable", "fix"),
    [
        (
            "reposvul/CVE-2023-45158.jsonl",
            "python",
            2,
            1,
            ("web2py/web2py", "936e2260b0c34c44e2f3674a893e96d2a7fad0a3"),
        ),
        (
            "reposvul/CVE-2022-0645.jsonl",
            "python",
            3,
            1,
            ("posthog/posthog", "859d8ed9ac7c5026db09714a26c85c1458abb038"),
        ),
        ("megavul/java-reexport.json", "java", 5, 5, (None, None)),
    ],
)
def test_other_languages_are_skipped_unless_asked_for(workspace, name, language, functions, vulnerable, fix):
    refused = workspace.attempt("import", name.partition("/")[0], SAMPLES / name).error
    assert f"{functions} in another language" in refused
    assert f"--language {language}" in refused
    summary = read(workspace, name, "--language", language)
    assert (summary["functions"], summary["vulnerable"]) == (functions, vulnerable)
    assert set(rows_of(workspace, "fixes", "repo", "commit")) == {fix}


def test_primevul_spells_a_missing_cve_as_text(workspace):
    read(workspace, "primevul/plain.jsonl")
    cves = dict(rows_of(workspace, "fixes", "fix_id", "cves"))
    assert sum(not cves[fix] for fix in rows_of(workspace, "functions", "fix_id")) == 9


def test_primevul_pair(workspace):
    assert read(workspace, "primevul/paired.jsonl")["pairs"] == 1
    before, after = rows_of(workspace, "functions")
    assert (before["fixed_code"], before["pair_id"]) == (after["code"], after["pair_id"])
    assert rows_of(workspace, "origins", "key") == ["194999", "219542"]
    assert rows_of(workspace, "fixes", "cves") == [["CVE-2020-1918"]]


def test_bigvul_long_cell(workspace):
    read(workspace, "bigvul/msr-long-cell.csv")
    assert rows_of(workspace, "fixes", "cves", "cwes") == [(["CVE-2016-1657"], ["CWE-254"])]


def test_devign_projects(workspace):
    read(workspace, "devign/codexglue-test.jsonl")
    repos = dict(rows_of(workspace, "fixes", "fix_id", "repo"))
    assert sorted(repos[fix] for fix in rows_of(workspace, "functions", "fix_id")) == ["FFmpeg"] * 12 + ["qemu"] * 28


def test_diversevul_keeps_every_cwe(workspace):
    read(workspace, "diversevul/reexport.json")
    cwes = dict(rows_of(workspace, "fixes", "fix_id", "cwes"))
    assert sum(len(cwes[fix]) > 1 for fix in rows_of(workspace, "functions", "fix_id")) == 5


def test_d2a_takes_the_reported_function_and_pairs_it_with_its_fix(workspace):
    names = ("auto_labeler_1", "auto_labeler_0", "after_fix_0")
    workspace("import", "d2a", *(SAMPLES / f"d2a/{name}.json" for name in names))
    before, other, after = rows_of(workspace, "functions")
    assert [row["name"] for row in (before, other, after)] == ["ssl_set_pkey", "EVP_PBE_CipherInit", "ssl_set_pkey"]
    assert before["pair_id"] == after["pair_id"] != other["pair_id"]
    # The commit changed another function, so the halves are one text.
    assert before["text_hash"] == after["text_hash"]
    assert workspace("run", "-m", "always", "--split", "none", "--json").json[0]["n"] == 3


def test_reposvul_dependency_rows(workspace, tmp_path):
    sample = SAMPLES / "reposvul/replication-dependencies.jsonl"
    assert "4 dependencies without a function_id" in workspace.attempt("import", "reposvul", sample).error
    rows = [json.loads(line) for line in sample.read_text().splitlines()]
    given = [row | {"function_id": str(n), "function": code(n), "target": 1} for n, row in enumerate(rows)]
    workspace("import", "reposvul", jsonl(tmp_path / "rows.jsonl", given))
    found = rows_of(workspace, "dependencies", "function_id", "kind")
    ids = rows_of(workspace, "functions", "function_id")
    # The file's `caller` counts are those of our callees.
    assert [found.count((key, "callee")) for key in ids] == [0, 2, 2, 2]
    assert [found.count((key, "caller")) for key in ids] == [0, 2, 1, 2]
