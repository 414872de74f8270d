import shutil

import pytest

from tests.faults import STUDY, carry_out, contents, tables
from tests.importing import jsonl, numbered
from vuleval.store.in_use import at_work
from vuleval.system.git.clones import clone_path, ensure_clone

COSTLY = {
    "unfinished": "results/default/.cache/journals/llm-0123456789.jsonl",
    "models": "data/default/.cache/models/0123/model.pt",
    "replies": "data/.cache/replies/01/23.json",
}


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("dear")
    return path


def freed(result):
    return {row["kind"] for row in result.json if row["freed"] and row["bytes"]}


def test_it_frees_what_it_says_and_every_command_is_still_a_hit(finished, expected):
    finished("split", "--by", "random", "--seed", 4)
    finished(*STUDY[2])
    plant(finished.data / ".cache" / "shards" / "deps" / ".tmp-0123456789ab" / "half")
    plant(finished.data / ".tmp-0123456789ab")
    before = contents(finished.path)
    planned = finished("clean", "--dry-run", "--json")
    assert contents(finished.path) == before

    blocks = lambda: sum(path.lstat().st_blocks * 512 for path in finished.path.rglob("*"))  # noqa: E731
    taken, done = blocks(), finished("clean", "--json")
    assert freed(done) == freed(planned) == {"leftovers", "earlier", "building", "derived"}
    assert taken - blocks() == sum(row["bytes"] for row in done.json if row["freed"])
    assert "nothing to free" in finished("clean").out
    assert tables(finished) == expected
    said = carry_out(finished, STUDY[:5])
    assert all("cache hit" in line for line in said.splitlines() if not line.startswith("Warning"))


@pytest.mark.parametrize("flag", [None, *COSTLY])
def test_what_was_costly_goes_only_by_name(finished, flag):
    unknown = plant(finished.data / ".cache" / "from-elsewhere" / "file")
    planted = {kind: plant(finished.path / path) for kind, path in COSTLY.items()}
    runs, claims = contents(finished.results / "runs"), (finished.data / "claims.parquet").read_bytes()
    out = finished("clean", *[f"--{flag}"] * bool(flag)).out
    assert {kind for kind, path in planted.items() if not path.exists()} == {flag} - {None}
    assert all(f"kept; see --{kind}" in out for kind in COSTLY if kind != flag)
    assert (contents(finished.results / "runs"), (finished.data / "claims.parquet").read_bytes()) == (runs, claims)
    assert unknown.exists()


def test_an_import_and_other_datasets_are_left_alone(finished, tmp_path):
    finished("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(20)), "-d", "brought")
    before = contents(finished.path)
    finished("clean", "-d", "brought", "--models", "--unfinished")
    assert contents(finished.path) == before
    assert "share their replies" in finished.attempt("clean", "-d", "brought", "--replies").error


def test_nothing_is_removed_while_a_command_is_at_work(finished, tmp_path):
    before = contents(finished.path)
    with at_work(finished.path):
        assert "another command may be using" in finished.attempt("clean").error
        assert freed(finished("clean", "--dry-run", "--json"))
    with at_work(tmp_path / "another workspace"):
        assert "another command may be using" in finished.attempt("clean", "--clones").error
    assert contents(finished.path) == before


def test_a_running_method_counts_as_a_command_at_work(finished, monkeypatch):
    from vuleval.methods.baselines import Never

    codes = []
    monkeypatch.setattr(Never, "_score", lambda *_: codes.append(codes or finished.attempt("clean").code) or 0.0)
    finished("run", "--method", "never")
    assert codes[0] == 1


def test_only_clones_that_vuleval_made_are_removed(finished, project, tmp_path, monkeypatch):
    project.commit({"a.c": "int a;\n"})
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path / "clones"))
    settings = {"COUNT": "1", "KEY_0": f"url.{tmp_path}/.insteadOf", "VALUE_0": "https://example.invalid/owner/"}
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    made = ensure_clone("https://example.invalid/owner/project", offline=False)
    # Even one that vuleval made is the user's once it is linked in from elsewhere.
    elsewhere = shutil.copytree(made, tmp_path / "elsewhere" / "owner" / "linked.git")
    made.with_name("linked.git").symlink_to(elsewhere)
    (tmp_path / "clones" / "linked.invalid").symlink_to(tmp_path / "elsewhere")
    project.git("clone", "-q", "--bare", ".", str(clone_path("https://example.invalid/owner/put")))
    before = contents(tmp_path / "elsewhere")
    finished("clean")
    assert made.exists()
    assert "clones" in freed(finished("clean", "--clones", "--json"))
    assert sorted(path.name for path in made.parent.iterdir()) == ["linked.git", "put.git"]
    assert contents(tmp_path / "elsewhere") == before


def test_a_cache_folder_that_is_linked_in_stays(finished, tmp_path):
    theirs = plant(tmp_path / "shared" / "vector.npz")
    (finished.path / "data" / ".cache" / "embeddings").symlink_to(theirs.parent)
    finished("clean")
    assert (finished.path / "data" / ".cache" / "embeddings" / theirs.name).exists()


def test_a_folder_that_is_no_workspace_is_not_touched(workspace):
    plant(workspace.path / "data" / ".cache" / "embeddings" / "theirs")
    before = contents(workspace.path)
    for command in ("score", "clean"):
        assert "no dataset in" in workspace.attempt(command).error
    assert contents(workspace.path) == before
