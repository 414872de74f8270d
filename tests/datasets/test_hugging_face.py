"""`export --format hf`, read by the real `datasets` library."""

import csv

import pytest
from markdown_it import MarkdownIt

from tests.commands import Workspace
from tests.importing import COMMIT, OTHER, jsonl, numbered, rows_of
from vuleval.core.resources import configs_dir
from vuleval.datasets.sources.catalogue import credits_for

NAMES = {"train": "train", "valid": "validation", "test": "test"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return lambda folder, **how: datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "hf-cache"), **how)


def ids_by_split(loaded):
    return {name: sorted(rows["function_id"]) for name, rows in loaded.items()}


def expected(workspace, split):
    found = {}
    for key, part in sorted(rows_of(workspace, f"splits/{split}", "function_id", "part")):
        found.setdefault(NAMES[part], []).append(key)
    return found


def card(folder):
    return (folder / "README.md").read_text()


def test_each_part_loads_with_its_own_rows_and_sound_types(study, tmp_path, load):
    study("export", out := tmp_path / "out", "--format", "hf")
    study("export", out / "all.parquet")
    loaded = load(out)
    assert list(loaded) == ["train", "validation", "test"]
    assert ids_by_split(loaded) == expected(study, "time")
    assert loaded["test"].features["label"].names == ["safe", "vulnerable"]
    functions = {row["function_id"]: row for row in rows_of(study, "functions")}
    fixes = {row["fix_id"]: row for row in rows_of(study, "fixes")}
    dependencies = rows_of(study, "dependencies", "function_id", "code")
    for name, rows in loaded.items():
        assert rows.features == loaded["train"].features
        assert f"| {name} | {len(rows)} | {sum(rows['label'])} | {min(rows['date']).date()} |" in card(out)
        for row in rows:
            assert row == row | functions[row["function_id"]] | fixes[row["fix_id"]]
            own = [code for key, code in dependencies if key == row["function_id"]]
            assert [item["code"] for item in row["dependencies"]] == own
    assert [row["code"] for row in load(out, streaming=True)["test"]] == list(loaded["test"]["code"])
    for words in ("license: mit", "This data is synthetic", "by the date of their fix", "strict protocol", "by hand"):
        assert words in card(out)


def test_the_split_is_the_remembered_one_and_survives_an_import(study, tmp_path, load):
    study("split", "--by", "random", "--seed", "7", "--protocol", "paper")
    study("export", out := tmp_path / "out", "--format", "hf", "--no-dependencies")
    assert ids_by_split(load(out)) == expected(study, "random-paper")
    assert "at random, with the seed 7. Under the paper protocol, copies are kept." in card(out)
    again = Workspace(tmp_path / "again")
    again("import", "table", out)
    assert expected(again, "published-paper") == expected(study, "random-paper")


def test_replacing_leaves_no_earlier_part_or_label_in_the_folder_or_the_cache(study, tmp_path, load):
    command = "export", (out := tmp_path / "out"), "--format", "hf"
    study(*command)
    assert "label" in load(out)["test"].features
    assert "--replace" in study.attempt(*command, "--part", "test").error
    assert "For a blind test" in study(*command, "--no-labels", "--replace").err
    blind = {"function_id", "language", "code", "part", "dependencies", "vuleval_format"}
    assert {name: set(rows.features) for name, rows in load(out).items()} == dict.fromkeys(NAMES.values(), blind)
    for fix in rows_of(study, "fixes"):
        assert not [word for word in (fix["repo"], fix["commit"], str(fix["date"].date())) if word in card(out)]
    study(*command, "--part", "valid", "--replace")
    assert sorted(path.name for path in out.iterdir()) == ["README.md", "validation.parquet"]
    assert ids_by_split(load(out)) == {"validation": expected(study, "time")["validation"]}
    assert "The test part was not exported." in card(out)
    assert "| test |" not in card(out)


def test_without_labels_no_byte_of_the_folder_depends_on_them(tmp_path):
    written = []
    for every in (2, 3):
        rows = []
        for number, row in enumerate(numbered(20, id=int, part=lambda n: "test" if n < 10 else "train")):
            label = number % every == 0
            near = [{"kind": "callee", "code": OTHER, "related": label}]
            leaks = {"fixed_code": OTHER, "cwe": "CWE-20", "commit": COMMIT, "repo": f"p{every}", "date": "2020-01-01"}
            rows.append(row | {"label": int(label), "dependencies": near} | (leaks if label else {}))
        workspace, out = Workspace(tmp_path / f"w{every}"), tmp_path / f"out{every}"
        workspace("import", "table", jsonl(tmp_path / "t.jsonl", sorted(rows, key=lambda row: row["label"])))
        workspace("export", out, "--format", "hf", "--no-labels")
        written.append({path.name: path.read_bytes() for path in out.iterdir()})
    assert written[0] == written[1]
    assert len(written[0]) == 3


@pytest.mark.parametrize(("options", "splits"), [((), ["train", "test"]), (("--split", "none"), ["test"])])
def test_an_empty_part_has_no_file(workspace, tmp_path, load, options, splits):
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", numbered(8, part=lambda n: "test" if n < 4 else "train")))
    said = workspace("export", out := tmp_path / "out", "--format", "hf", *options).err
    assert "validation functions" in said
    loaded = load(out)
    assert (list(loaded), sum(map(len, loaded.values()))) == (splits, 8)
    assert loaded["test"].features["commit"].dtype == "string"
    for words in ("license: other", "validation part is empty", "the work of its authors", "terms of the imported"):
        assert words in card(out)


@pytest.mark.parametrize("text", ["<script>a</script> | [b](c) *d*", "e\n---\n# `f` ![g](h)"])
def test_names_stay_text(tmp_path, load, text):
    from huggingface_hub import DatasetCard

    workspace = Workspace(tmp_path / "w")
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", numbered(4, part="test", repo=text)), "-d", "1.0")
    workspace("export", out := tmp_path / "out", "--format", "hf")
    read = DatasetCard.load(out / "README.md")
    assert (read.data.pretty_name, list(load(out)["test"]["repo"])) == ("1.0", [text] * 4)
    inline = [token.children for token in MarkdownIt().enable("table").parse(read.text) if token.children]
    assert {token.type for tokens in inline for token in tokens} == {"text"}
    assert text.replace("\n", " ") in [tokens[0].content for tokens in inline]


def test_a_collected_project_is_credited_without_the_folders_of_this_machine(workspace, project, tmp_path):
    commits = [project.commit({"a.c": f"int f(void) {{ return {n}; }}\n"}) for n in range(3)]
    workspace.collect(project, *commits[1:])
    workspace("export", out := tmp_path / "out", "--format", "hf", "--split", "none", "--protocol", "paper")
    for words in ("license: other", "the author's fixes.csv", "| project (local) | 2 |", "each project's own licence"):
        assert words in card(out)
    assert not [word for word in (str(tmp_path), "catalogue", "synthetic") if word in card(out)]


def test_every_source_of_the_catalogue_has_a_credit():
    files = [configs_dir() / f"catalogue/{name}.csv" for name in ("fixes", "more", "unchecked")]
    rows = [row for path in files for row in csv.DictReader(path.read_text().splitlines())]
    assert len(credits_for({row["commit"] for row in rows})) == 16
    one = next(row["commit"] for row in rows if row["source"] == "cvefixes")
    assert ("CVEfixes, by Bhandari, Naseer and Moonen", "CC BY 4.0") in credits_for({one})


def test_a_readme_or_a_file_of_the_users_is_never_replaced(study, tmp_path):
    (readme := tmp_path / "README.md").write_text("Mine")
    assert "Name another folder" in study.attempt("export", tmp_path, "--format", "hf", "--replace").error
    assert "fills a folder" in study.attempt("export", readme, "--format", "hf", "--replace").error
    assert readme.read_text() == "Mine"


def test_a_single_file_with_several_parts_points_to_this_format(study, tmp_path):
    assert "--format hf" in study("export", tmp_path / "all.parquet", "--split", "time").err
    assert "--format hf" not in study("export", tmp_path / "train.parquet", "--part", "train").err


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_one_part_is_blind_unless_it_keeps_every_version(study, tmp_path, protocol):
    said = study("export", tmp_path / "out", "--format", "hf", "--part", "test", "--no-labels", "--protocol", protocol)
    assert ("For a blind test" in said.err) == (protocol == "paper")
