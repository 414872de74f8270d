import json
import shutil

import pytest

from tests.commands import Workspace
from tests.faults import later_release, tables
from tests.importing import jsonl, numbered
from tests.support import Project


@pytest.fixture
def locked(finished):
    finished("lock")
    return finished.path / "default.lock.json"


def edited(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content, sort_keys=True))
    return path


def source(number, bound):
    return f"int g{number}(int n) {{ return n; }}\nint f{number}(int n) {{ return g{number}(n {bound} 8); }}\n"


def local_study(workspace, folders):
    rows = ["repo,commit,cve"]
    for number, folder in enumerate(folders):
        project = Project(folder)
        project.commit({"a.c": source(number, "<=")}, date=f"202{number}-01-01")
        rows.append(f"{folder},{project.commit({'a.c': source(number, '<')})},CVE-2020-100{number}")
    workspace.path.mkdir(exist_ok=True)
    (workspace.path / "fixes.csv").write_text("\n".join(rows))
    workspace("collect", workspace.path / "fixes.csv")
    workspace("deps")
    workspace("split", "--by", "project")


def test_someone_else_rebuilds_the_same_tables_and_settings(locked, workspace, expected):
    rebuilt = workspace("collect", locked, "--json").json
    assert rebuilt["identical"]
    assert [row["table"] for row in rebuilt["tables"]] == ["fixes", "functions", "dependencies", "splits/random"]
    assert tables(workspace) == {path: rows for path, rows in expected.items() if path.startswith("data/")}
    workspace("lock")
    assert (workspace.path / locked.name).read_text() == locked.read_text()
    assert json.loads(locked.read_text())["format_version"] == 1
    assert "is identical to" in workspace("collect", locked).out


def test_local_repositories_travel_without_their_paths(workspace, tmp_path):
    folders = [tmp_path / "z" / "lib", tmp_path / "y" / "lib", tmp_path / "x" / "app", workspace.path / "src" / "own"]
    local_study(workspace, folders)
    with (folders[2] / ".git" / "config").open("a") as config:
        config.write('[remote "origin"]\nurl = https://me:secret@example.invalid/o/app.git\n')
    assert "./app, ./lib, ./lib-2" in workspace("lock").err
    text = (workspace.path / "default.lock.json").read_text()
    assert str(tmp_path) not in text
    assert "secret" not in text

    other = Workspace(tmp_path / "other")
    other.path.mkdir()
    (lock := other.path / "theirs.json").write_text(text)
    for name, folder in zip(("lib-2", "lib", "app", "src/own"), folders, strict=True):
        if name == "app":
            shutil.copytree(folders[3], other.path / "src" / "own")
            assert "Clone https://example.invalid/o/app there" in other.attempt("collect", lock).error
        shutil.copytree(folder, other.path / name, dirs_exist_ok=True)
    assert other("collect", lock, "--json").json["identical"]
    assert other.table("splits/project").equals(workspace.table("splits/project"))


def test_it_says_which_fix_differs_and_what_may_be_the_cause(locked, workspace, monkeypatch):
    from vuleval.datasets.stages import slice as slicing

    first, real = next(iter(json.loads(locked.read_text())["repositories"].values()))[0], slicing.slice_fix

    def other_parser(repository, summarise, fix, include_tests):
        found = real(repository, summarise, fix, include_tests)
        if fix["commit"] == first["commit"]:
            found.functions[0]["end_line"] += 1
        return found

    later_release(monkeypatch)
    monkeypatch.setattr(slicing, "slice_fix", other_parser)
    result = workspace.attempt("collect", locked, "--json")
    assert "differs from" in result.error
    assert [(row["table"], row["commit"]) for row in result.json["differences"]] == [("functions", first["commit"])]
    assert [row["table"] for row in result.json["tables"] if not row["identical"]] == ["functions"]
    assert any("a later parser" in cause for cause in result.json["causes"])
    assert "with other content" in workspace.attempt("lock", "--check", locked).out


def test_another_parser_with_the_same_result_is_identical(locked, workspace, monkeypatch):
    later_release(monkeypatch)
    assert workspace("collect", locked, "--json").json["identical"]


def test_a_commit_that_is_gone_is_named(locked, workspace):
    edited(locked, lambda lock: next(iter(lock["repositories"].values()))[0].update(commit="f" * 40))
    result = workspace.attempt("collect", locked, "--json")
    assert result.code == 1
    assert [row["here"] for row in result.json["differences"] if row["commit"] == "f" * 40] == ["commit not found"]


def test_checking_finds_another_seed_and_more_fixes(locked, finished):
    assert finished("lock", "--check", "--json").json["identical"]
    finished("split", "--by", "random", "--seed", 4)
    found = finished.attempt("lock", "--check", "--json").json
    assert [row["table"] for row in found["differences"]] == ["splits/random"]
    assert found["causes"] == ["Seed is 4 here, and 3 in the lock file."]
    finished("collect", "synthetic:", "--limit", 13)
    found = finished.attempt("lock", "--check", "--json").json
    assert [row["locked"] for row in found["differences"] if row["table"] == "fixes"] == ["absent"]
    assert "Name a new one with -d" in finished.attempt("collect", locked).error


@pytest.mark.parametrize("side", ["lock file", "dataset"])
@pytest.mark.parametrize("has_functions", [False, True])
def test_fixes_without_functions_leave_scores_comparable(workspace, project, tmp_path, side, has_functions):
    project.commit({"a.c": source(0, "<="), "b.c": source(1, "<="), "c.h": "#define SIZE 8\n"})
    fix = project.commit({"a.c": source(0, "<")})
    extra = project.commit({"b.c": source(1, "<")} if has_functions else {"c.h": "#define SIZE 9\n"})
    other, lock = Workspace(tmp_path / "other"), tmp_path / "theirs.lock.json"
    other.collect(project, fix, *[extra] * (side == "lock file"))
    other("deps")
    other("lock", lock)
    workspace.collect(project, fix, *[extra] * (side == "dataset"))
    result = workspace.attempt("lock", "--check", lock, "--json")
    assert (result.code, result.json["identical"]) == (1, False)
    assert ("are not comparable" if has_functions else "only in 1 fix without functions") in result.error
    assert [row["identical"] for row in result.json["tables"]] == [False, not has_functions, not has_functions]


def test_with_a_limit_it_is_a_plain_list_of_fixes(locked, workspace):
    assert len(workspace("collect", locked, "--dry-run", "--json").json) == 12
    assert workspace("collect", locked, "--limit", 2, "--json").json["fixes"] == 2


def test_an_import_is_checked_against_ones_own_copy(workspace, tmp_path):
    workspace("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(20)))
    workspace("lock", lock := tmp_path / "brought.lock.json")
    assert str(tmp_path) not in lock.read_text()
    other = Workspace(tmp_path / "other")
    assert "vuleval import table PATH" in other.attempt("collect", lock).error
    other("import", "table", jsonl(tmp_path / "copy" / "rows.jsonl", numbered(20)))
    assert other("lock", "--check", lock, "--json").json["identical"]
    other(
        "import",
        "table",
        jsonl(tmp_path / "copy" / "rows.jsonl", numbered(20, label=lambda n: n % 3 == 0)),
        "--replace",
    )
    assert not other.attempt("lock", "--check", lock, "--json").json["identical"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lock: lock.update(format_version=2), "has format version 2"),
        (lambda lock: lock.pop("about"), "is no lock file"),
        (lambda lock: lock.pop("tables"), "tables is missing or malformed"),
        (lambda lock: lock.update(tables={}, splits={}), "tables.fixes is missing"),
        (lambda lock: lock["settings"].update(by="published"), "settings.by is missing"),
        (lambda lock: lock["settings"].update(dates=["2022-01-01T00:00Z", "2012-01-01T00:00Z"]), "settings.dates is"),
        (lambda lock: lock["settings"].update(seed=-1), "settings.seed is missing"),
        (lambda lock: lock["settings"].update(dates=["soon"]), "settings.dates is missing"),
        (lambda lock: lock["splits"]["random"].update(by="../x"), "splits.random.by is missing"),
        (lambda lock: next(iter(lock["repositories"].values()))[1].update(commit="main"), "[1].commit is missing"),
    ],
)
def test_a_bad_lock_file_is_refused_before_anything_is_stored(locked, workspace, change, words):
    assert words in workspace.attempt("collect", edited(locked, change)).error
    assert not workspace.path.exists()


def test_no_other_file_is_overwritten(finished):
    (notes := finished.path / "notes.json").write_text("{}")
    assert "is no lock file" in finished.attempt("lock", notes).error
    assert "own files" in finished.attempt("lock", finished.data / "x.lock.json").error
    assert notes.read_text() == "{}"


@pytest.mark.parametrize("text", ["[" * 100_000, "9" * 5000], ids=["deep", "long"])
def test_json_that_python_cannot_hold_is_no_lock_file(locked, workspace, text):
    locked.write_text(text)
    assert "is no lock file" in workspace.attempt("collect", locked).error


def test_rebuilding_in_place_says_which_settings_it_changes(locked, finished):
    finished("split", "--by", "random", "--seed", 4)
    assert "'seed' was 4, and is now that of" in finished("collect", locked).err


def test_a_sweep_rebuilds_a_locked_dataset_with_its_settings(locked, workspace, tmp_path):
    sweep = tmp_path / "s.toml"
    runs = '[[runs]]\nmethod = "never"\nsplit = "random"'
    sweep.write_text(f'baselines = false\n[datasets.default]\nsources = ["{locked}"]\n{runs}')
    assert "differs from" not in workspace("sweep", sweep).err
    assert workspace("lock", "--check", locked, "--json").json["identical"]
    edited(locked, lambda lock: lock["tables"]["functions"].update(digest="0"))
    assert "the dataset differs from its lock file" in workspace("sweep", sweep).err
