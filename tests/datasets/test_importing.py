import gzip
import shutil

import pandas as pd
import pytest

from tests.importing import BAD, COMMIT, OTHER, code, jsonl, numbered, parts_of, rows_of


@pytest.fixture
def bring(workspace, tmp_path):
    def bring(rows, *options):
        return workspace("import", "table", jsonl(tmp_path / "rows.jsonl", rows), *options, "--json")

    return bring


def test_a_project_in_other_letters_is_one_project(workspace, bring):
    names = ["FFmpeg", "ffmpeg", "caf\xe9", "cafe\u0301", "qemu"]
    summary = bring(numbered(5, project=names.__getitem__)).json
    assert set(rows_of(workspace, "fixes", "repo")) == {"FFmpeg", "caf\xe9", "qemu"}
    assert list(summary["notes"].values()) == [2]


def test_an_import_outlives_its_source_and_every_cache(workspace, bring, tmp_path):
    assert "import: cache hit" not in bring(numbered(60)).err
    assert "import: cache hit" in bring(numbered(60)).err
    (tmp_path / "rows.jsonl").unlink()
    shutil.rmtree(workspace.data / ".cache")
    (workspace.data / "functions.parquet").unlink()
    assert workspace("run", "-m", "length", "--json").json[0]["n"] == 6
    workspace("score")
    workspace("report")
    report = (workspace.results / "report.md").read_text()
    assert "the work of its authors" in report
    assert "CVE fix" not in report
    shown = workspace("show", rows_of(workspace, "functions", "function_id")[1]).out
    assert code(1) in shown
    assert "None" not in shown
    assert "deletes" not in shown


def test_a_damaged_import_is_reported_and_mended_by_importing(workspace, bring):
    bring(numbered(9))
    (workspace.data / "import/functions.parquet").write_bytes(b"")
    (workspace.data / "functions.parquet").unlink()
    assert "import the data again" in workspace.attempt("run", "-m", "always").error
    assert bring(numbered(9)).json["functions"] == 9


def test_replacing(workspace, bring, tmp_path):
    bring(numbered(9, part="test", dependencies=[{"kind": "caller", "code": OTHER}]))
    other = jsonl(tmp_path / "other.jsonl", numbered(20))
    assert "--replace" in workspace.attempt("import", "table", other).error
    assert workspace.attempt("import", "devign", other, "--replace").code == 1
    assert len(rows_of(workspace, "dependencies")) == 9
    assert workspace("import", "table", other, "--replace", "--json").json["split"] == "random"
    assert not (workspace.data / "dependencies.parquet").exists()
    assert [path.name for path in (workspace.data / "splits").iterdir()] == ["random.parquet"]


def test_imports_and_collections_do_not_mix(workspace, study, bring, tmp_path):
    bring(numbered(3))
    assert "holds an import" in workspace.attempt("collect", "synthetic:").error
    assert "holds collected fixes" in study.attempt("import", "table", tmp_path / "rows.jsonl", "--replace").error
    assert "only an imported dataset" in study.attempt("split", "--by", "published").error


def test_a_source_folder_may_hold_the_workspace(workspace):
    jsonl(workspace.path / "rows.jsonl", numbered(4))
    workspace("import", "table", workspace.path)
    workspace("run", "-m", "always")
    assert "import: cache hit" in workspace("import", "table", workspace.path).err


def test_the_limit_on_unpacking_is_an_option(workspace, tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"code,label\n" + b"f,1\n" * 1000))
    assert "--max-unpacked" in workspace.attempt("import", "table", tmp_path / "t.gz", "--max-unpacked", 1e-6).error
    assert not (workspace.data / "dataset.json").exists()


@pytest.mark.parametrize(
    ("rows", "default"),
    [
        (numbered(9, part="test", date="2020-01-01"), "published"),
        (numbered(9, date=lambda n: f"2020-01-0{n + 1}"), "time"),
        (numbered(9, date="2020-01-01"), "random"),
        (numbered(9, part="train"), "random"),
        (numbered(9, commit=COMMIT), "none"),
    ],
)
def test_the_default_split_is_one_that_the_data_supports(workspace, bring, rows, default):
    assert bring(rows).json["split"] == default
    assert workspace("split", "--json").json["by"] == default
    assert workspace("run", "-m", "always", "--json").json[0]["split"] == default


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("split --by time", "without dates"),
        ("split --by project", "without projects"),
        ("run -m always --split published", "without published parts"),
        ("run -m always --task repo", "without dependencies"),
        ("run -m jaccard --task dependency", "without dependencies"),
        ("deps", "without dependencies"),
        ("slice --include-tests", "without source files"),
    ],
)
def test_what_the_data_cannot_support_is_refused(workspace, bring, command, reason):
    bring(numbered(9))
    assert reason in workspace.attempt(*command.split()).error


def test_a_published_split_loses_its_copies_only_under_strict(workspace, bring):
    bring(numbered(4, part="train") + numbered(2, 3, part="test") * 2 + numbered(1, 9))
    assert sorted(rows_of(workspace, "splits/published", "part")) == ["test"] * 2 + ["train"] * 3
    assert sorted(rows_of(workspace, "splits/published-paper", "part")) == ["test"] * 4 + ["train"] * 4
    assert "no published part for the published split" in rows_of(workspace, "skipped", "reason")
    assert workspace("run", "-m", "always", "--protocol", "paper", "--json").json[0]["n"] == 4
    assert "The paper protocol keeps every published row" in workspace("split").out


@pytest.mark.parametrize("by", ["time", "random", "project"])
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_no_split_separates_a_pair(workspace, bring, by, protocol):
    # Even where the halves name different commits, dates and projects.
    facts = {"commit": lambda n: f"{n:039d}a", "date": lambda n: f"{1970 + n * 7 % 60}-01-01", "repo": "p{}".format}
    bring(numbered(60, pair_id=lambda n: n // 2, **facts))
    workspace("split", "--by", by, "--protocol", protocol)
    parts = parts_of(workspace, by + "-paper" * (protocol == "paper"))
    assert all(parts[code(n)] == parts[code(n + 1)] for n in range(0, 60, 2))
    assert list(parts.values()).count("train") == 48


def test_a_commit_is_the_unit_and_undated_functions_are_listed(workspace, bring):
    bring(numbered(40, commit=lambda n: f"{n // 4:039d}a", date=lambda n: f"{2000 + n // 4}-01-01") + numbered(1, 50))
    parts = parts_of(workspace, "random")
    assert all(len({parts[code(n + at)] for at in range(4)}) == 1 for n in range(0, 40, 4))
    assert workspace("split", "--by", "time", "--json").json["skipped"] == {"no date for the time split": 1}


def test_strict_keeps_or_drops_a_pair_whole(workspace, bring):
    specs = [
        ("test", "same", f"{BAD} // before", BAD),
        ("test", "again", f"{BAD} // before", BAD),
        ("train", "leaks", code(1), BAD),
        ("train", "clean", code(2), code(3)),
    ]
    rows = [
        {"part": part, "pair_id": pair, "code": text, "label": 1 - at}
        for part, pair, *texts in specs
        for at, text in enumerate(texts)
    ]
    bring([*rows, {"part": "train", "code": code(3), "label": 0}])
    assert len(rows_of(workspace, "splits/published")) == 4
    assert parts_of(workspace, "published") == {
        f"{BAD} // before": "test",
        BAD: "test",
        code(2): "train",
        code(3): "train",
    }


def test_a_comment_in_one_line_code_hides_no_fix(workspace, bring):
    bring([{"code": f"int f(int i) {{ // get return {x}; }}", "label": n} for n, x in enumerate(("0", "a[i]"))])
    assert len(set(rows_of(workspace, "functions", "text_hash"))) == 2


def test_findings_count_from_the_first_line_of_the_code(workspace, bring):
    if not shutil.which("flawfinder"):
        pytest.skip("flawfinder is not installed")
    text = "void f{}(char *a)\n{{\n    gets(a);\n}}"
    bring([{"code": text.format(0), "label": 1}, {"code": text.format(1), "label": 0, "start_line": 100}])
    run = workspace.run("-m", "flawfinder")
    assert sorted(pd.read_parquet(run / "findings.parquet").line) == [3, 102]
    assert "source trees" in workspace.attempt("run", "-m", "flawfinder", "--task", "repo").error


def test_a_split_without_a_validation_part_has_a_remedy_that_works(workspace, tmp_path):
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", numbered(8, part=lambda n: "train" if n < 6 else "test")))
    assert "--protocol paper needs no validation part" in workspace.attempt("run", "-m", "length").error
    workspace("run", "-m", "length", "--protocol", "paper")
    limited = workspace.attempt("run", "-m", "length", "--protocol", "paper", "--train-limit", 1)
    assert limited.error.endswith("Raise --train-limit.")
