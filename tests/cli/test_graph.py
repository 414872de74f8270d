import json

import pytest

from tests.support import Project
from vuleval.cli.main import cli, main

FILES = {
    "lib/a.c": "int one(void) {\n  return 1;\n}\n",
    "tests/t.c": "int check(void) {\n  nap();\n  return one();\n}\n",
    "x.c": "void nap(void) { }\n",
    "y.c": "void nap(void) { }\n",
}


def lines(capsys, *arguments):
    cli.main(["graph", *map(str, arguments)], standalone_mode=False)
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.commit(FILES)
    return project


def test_one_line_per_function_tests_included(project, capsys):
    found = lines(capsys, project.path)
    assert [function["path"] for function in found] == sorted(FILES)
    assert found[1] == {
        "path": "tests/t.c",
        "name": "check",
        "start_line": 1,
        "end_line": 4,
        "callees": [{"path": "lib/a.c", "name": "one", "start_line": 1}],
        "unresolved": [{"name": "nap", "definitions": 2, "call_lines": [2]}],
    }


def test_a_virtual_call_is_listed_apart_from_a_direct_one(tmp_path, capsys):
    (tmp_path / "a.cpp").write_text(
        "struct A { virtual void f() { } };\nvoid p(A *a) { a->f(); }\nvoid v(A a) { a.f(); }"
    )
    method = [{"path": "a.cpp", "name": "A::f", "start_line": 1}]
    found = [(each["callees"], each.get("virtual_callees")) for each in lines(capsys, tmp_path)[1:]]
    assert found == [([], method), (method, None)]


def test_a_folder_a_revision_and_a_bare_clone_agree(project, capsys, tmp_path):
    (project.path / "link.c").symlink_to("x.c")
    project.commit({})
    on_disk = lines(capsys, project.path)
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "bare.git"))
    (project.path / "x.c").unlink()
    assert lines(capsys, project.path, "--rev", "main") == lines(capsys, tmp_path / "bare.git") == on_disk
    assert lines(capsys, project.path) != on_disk


def test_a_file_that_cannot_be_parsed_is_named(project, capsys):
    (project.path / "broken.c").write_text("int broken(void) {\n  if (one()) {\n")
    cli.main(["graph", str(project.path)], standalone_mode=False)
    assert "broken.c: part of the file could not be parsed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("project", ["--rev", "v9"], "has no commit 'v9'"),
        ("project/lib", ["--rev", "main"], "is not a git repository"),
        ("project/.git/hooks", [], "no C or C++ file"),
    ],
)
def test_bad_input_gets_one_line(project, tmp_path, capsys, monkeypatch, folder, options, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / folder).mkdir(exist_ok=True)
    with pytest.raises(SystemExit, match="1"):
        main(["graph", str(tmp_path / folder), *options])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
