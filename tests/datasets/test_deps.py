import shutil

import pytest

from tests.support import Project, needs_program
from vuleval.core.errors import UsageError
from vuleval.core.progress import Progress
from vuleval.datasets.dependencies.graph import graph
from vuleval.datasets.dependencies.walking import in_history_order
from vuleval.datasets.functions.summarising import engine_here
from vuleval.datasets.stages import runner
from vuleval.datasets.stages.collect import CollectRequest, collect
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import read_rows
from vuleval.system.git.repository import Repository

PARSE = """\
#include "util.h"
int parse(int n) {
  note(n);
  return COPY(n,
              1);
}
int again(int n) { return n ? again(n - 1) : parse(n) + nap(n); }
"""
FILES = {
    "util.h": "#define COPY(a, b) copy(a, b)\n",
    "util.c": b"int copy(int a, int b) { /* caf\xe9 */\r\n  return a;\r\n} /* end */\r\nvoid note(int n) { }",
    "parse.c": PARSE,
    "main.c": "int run(void) { return parse(1); }\nint idle(void) {\n  parse(2);\n  return parse(3);\n}\n",
    "os_a.c": "int nap(int n) { return 1; }\n",
    "os_b.c": "int nap(int n) { return 2; }\n",
    "tests/check.c": "int check(void) { return parse(0); }\n",
}
FIX = {"parse.c": PARSE.replace("  1)", "  2)"), "main.c": FILES["main.c"].replace("parse(1)", "parse(0)")}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.commit(FILES)
    return project


def study_of(project, commits, name="workspace", jobs=1):
    listing = project.path.parent / "fixes.csv"
    listing.write_text("repo,commit\n" + "".join(f"{project.path},{commit}\n" for commit in commits))
    study = Study(DatasetFolder(project.path.parent / name, "default"), jobs=jobs)
    collect(study, CollectRequest([str(listing)]))
    return study


def table(study, name="dependencies"):
    """Each row with its function under `of`."""
    functions = {row["function_id"]: row for row in read_rows(sliced(study).path("functions"))}
    return [row | {"of": functions[row["function_id"]]} for row in read_rows(deps(study).path(name))]


def described(study, name):
    rows = [row for row in table(study) if row["of"]["name"] == name]
    return {(row["kind"], row["name"]): (row["call_lines"], row["related"]) for row in rows}


def test_callers_and_callees_with_their_lines_and_relation(project):
    study = study_of(project, [project.commit(FIX)])
    assert described(study, "parse") == {
        ("callee", "note"): ([3], False),
        # The call starts on line 4, and the fix changes line 5.
        ("callee", "copy"): ([4], True),
        ("caller", "run"): ([1], True),
        ("caller", "idle"): ([3, 4], False),
        ("caller", "again"): ([7], False),
    }
    assert described(study, "again") == {("callee", "parse"): ([7], False)}
    unresolved = [(r["of"]["name"], r["name"], r["call_lines"], r["definitions"]) for r in table(study, "unresolved")]
    assert unresolved == [("again", "nap", [7], 2)]


def test_code_is_the_whole_lines_before_the_fix(project):
    codes = {row["name"]: row["code"] for row in table(study_of(project, [project.commit(FIX)]))}
    assert codes["copy"] == "int copy(int a, int b) { /* café */\r\n  return a;\r\n} /* end */\r"
    assert codes["note"] == "void note(int n) { }"
    assert codes["run"] == "int run(void) { return parse(1); }"


def test_a_dependency_that_shares_a_line_has_its_own_text(project):
    texts = {f"f{n}": f"int f{n}(void) {{ return f{(n + 1) % 3}() + {n}; }}" for n in range(3)}
    project.commit({"line.c": " ".join(texts.values())})
    rows = table(study_of(project, [project.commit({"line.c": " ".join(texts.values()).replace("+ 1", "- 1")})]))
    assert {(row["name"], row["code"]) for row in rows} == set(texts.items())


def test_rows_of_a_function_are_in_the_order_of_their_ids(project):
    rows = table(study_of(project, [project.commit(FIX)]))
    ids = [row["dependency_id"] for row in rows if row["of"]["name"] == "parse"]
    assert ids == sorted(ids)
    assert len({row["dependency_id"] for row in rows}) == len(rows)


def test_tests_are_callers_only_when_asked_for(project):
    study = study_of(project, [project.commit(FIX)])
    assert ("caller", "check") not in described(study, "parse")
    sliced(study, include_tests=True)
    assert ("caller", "check") in described(study, "parse")


def history(project):
    """Fixes between which files appear, move and vanish, and a macro changes its meaning."""
    commits = [project.commit(FIX)]
    project.commit({"util.h": "#define COPY(a, b) note(a)\n", "os_b.c": None})
    commits.append(project.commit({"parse.c": PARSE}))
    project.commit({"util.c": None, "lib/util.c": FILES["util.c"], "lib/more.c": "void more(void) { note(1); }\n"})
    commits.append(project.commit({"lib/util.c": FILES["util.c"].replace(b"{ }", b"{ copy(n, n); }")}))
    project.commit({"lib/util.c": None, "lib/more.c": None})
    return [*commits, project.commit({"parse.c": FIX["parse.c"]})]


@pytest.mark.parametrize("engine", ["builtin", pytest.param("cflow", marks=needs_program("cflow"))])
def test_deps_agrees_with_graph_in_every_snapshot(project, engine):
    study = study_of(project, history(project))
    deps(study, engine)
    rows, functions = table(study), read_rows(sliced(study).path("functions"))
    assert study.dataset.settings["engine"] == engine
    for fix in read_rows(study.dataset.data_dir / "fixes.parquet"):
        edges = [
            ((caller["path"], caller["name"]), (callee["path"], callee["name"]))
            for caller in graph(project.path, fix["parent"], engine, 1, Progress())
            for callee in caller["callees"]
            if not caller["path"].startswith("tests/")
        ]
        targets = {(row["path"], row["name"]) for row in functions if row["fix_id"] == fix["fix_id"]}
        expected = {(a, "callee", b) for a, b in edges if a in targets}
        expected |= {(b, "caller", a) for a, b in edges if b in targets}
        found = [row for row in rows if row["of"]["fix_id"] == fix["fix_id"]]
        assert expected
        assert {((r["of"]["path"], r["of"]["name"]), r["kind"], (r["path"], r["name"])) for r in found} == expected


def test_workers_and_shards_leave_no_trace(project, monkeypatch):
    commits = history(project)
    alone = deps(study_of(project, commits, "one"))
    monkeypatch.setattr(runner, "_FIXES_PER_SHARD", 1)
    together = deps(study_of(project, commits, "two", jobs=2))
    for name in ("dependencies", "unresolved", "skipped"):
        assert read_rows(alone.path(name)) == read_rows(together.path(name))


def test_shards_are_whole_before_the_stage_that_joins_them_begins(project, monkeypatch):
    create, events = runner.create_artifact, []

    def watched(folder, key, build):
        name = f"{key.stage} shard" if "shards" in folder.parts else key.stage
        events.append(name)
        artifact = create(folder, key, build)
        assert events[-1] == name
        return artifact

    study = study_of(project, [project.commit(FIX)])
    monkeypatch.setattr(runner, "create_artifact", watched)
    deps(study)
    assert events == ["slice shard", "slice", "labels", "deps shard", "deps"]


def test_one_more_fix_parses_only_new_blobs(project, monkeypatch):
    first = project.commit(FIX)
    # The slicer has read the two files that the fix touches, and tests are not wanted.
    assert deps(study_of(project, [first])).summary["parsed"] == len(FILES) - 3
    project.commit({"new.c": "int fresh(void) { return nap(1); }\n"})
    study = study_of(project, [first, project.commit({"os_a.c": "int nap(int n) { return 3; }\n"})])
    sliced(study)
    engine, seen = engine_here("builtin"), []
    summarise = engine.summarise
    monkeypatch.setattr(engine, "summarise", lambda data, language: seen.append(data) or summarise(data, language))
    assert deps(study).summary["parsed"] == 1
    assert seen == [b"int fresh(void) { return nap(1); }\n"]


def test_a_body_is_read_only_when_it_is_wanted_and_only_once(project):
    doubtful = "int %s(void) { return (%s)(1); }\n"
    project.commit({"other.c": doubtful % ("wanted", "parse") + doubtful % ("unwanted", "nap")})
    study = study_of(project, [project.commit(FIX)])
    # The calls of all other callers, and of the touched files, are plain from their spelling.
    assert deps(study).summary["bodies"] == 1
    assert ("caller", "wanted") in described(study, "parse")
    shutil.rmtree(study.dataset.cache_dir)
    (study.dataset.data_dir / "dependencies.parquet").unlink()
    assert (deps(study).summary["parsed"], deps(study).summary["bodies"]) == (0, 0)


def test_fixes_with_one_date_are_walked_in_the_order_of_history(project):
    commits = [project.commit({"n.c": f"int n = {n};"}, date="2021-01-01") for n in range(5)]
    with Repository(project.path) as repository:
        fixes = [{"fix_id": commit, "commit": commit, "date": repository.commit(commit).date} for commit in commits]
        assert in_history_order(repository, fixes[::-1]) == fixes


@pytest.mark.parametrize("spot", [60, -3])
def test_a_damaged_summary_cache_changes_nothing(project, spot):
    study = study_of(project, [project.commit(FIX)])
    before = table(study)
    for pack in study.dataset.shared_cache_dir.rglob("*.pa[cr]*"):
        data = bytearray(pack.read_bytes())
        data[spot] ^= 0xFF
        pack.write_bytes(data)
    shutil.rmtree(study.dataset.cache_dir)
    assert table(study) == before
    assert deps(study).summary["parsed"] > 0


def test_what_cannot_be_read_is_listed_once_per_version(project):
    project.commit({"broken.c": "int broken(void) {\n  if (parse(1)) {\n", "gone/a.c": "int a(void) { return 0; }\n"})
    commits = [project.commit(FIX), project.commit({"parse.c": PARSE})]
    ids = {path: project.git("rev-parse", f"HEAD:{path}") for path in ("broken.c", "util.c", "gone")}
    for path in ("util.c", "gone"):
        (project.path / ".git/objects" / ids[path][:2] / ids[path][2:]).unlink()
    study = study_of(project, commits)
    skipped = read_rows(deps(study).path("skipped"))
    assert [(row["item"], row["reason"]) for row in skipped] == [
        (f"{ids['broken.c']}:broken.c", "part of the file could not be parsed"),
        (f"{ids['gone']}:gone/", "object missing from the clone"),
        (f"{ids['util.c']}:util.c", "object missing from the clone"),
    ]
    assert {(row["stage"], row["repo"]) for row in skipped} == {("deps", str(project.path))}
    assert ("caller", "run") in described(study, "parse")


def test_an_unknown_engine_is_not_remembered(project):
    study = study_of(project, [project.commit(FIX)])
    with pytest.raises(UsageError, match="Did you mean 'cflow'"):
        deps(study, "cflo")
    assert study.dataset.settings["engine"] == "builtin"
