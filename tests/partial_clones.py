"""A project on a git server, and the tables that it gives when read in place."""

import random
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from tests.commands import Workspace
from tests.git_server import allow_loopback, serving
from tests.runs.scanning import function
from tests.support import Project

TABLES = "functions", "labels", "dependencies", "unresolved"
CALLER = "void use(void)\n{\n    flaw0(1);\n    flaw5(1);\n}\n"


def source(number, mended=False):
    return function(f"safe{number}", 12) + function(f"flaw{number}", 6, True, mended)


def noise(seed):
    return random.Random(seed).randbytes(60_000)


def tables(workspace, names=TABLES):
    found = {name: pq.read_table(workspace.data / f"{name}.parquet").to_pylist() for name in names}
    return found | {"skipped": sorted(workspace.table("skipped")[["stage", "item", "reason"]].values.tolist())}


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Its fixes rename a file, move a function out of the sources, add a large input, and come in a merge."""
    project = Project(tmp_path_factory.mktemp("origin") / "zip")
    files = {f"src/part{at % 2}/{at}.c": source(at) for at in range(6)}
    project.commit(files | {"app/use.c": CALLER, "doc/logo.png": noise(0), "tests/check.c": function("check")})
    changes = [
        {"src/part0/0.c": source(0, True), "tests/crash.bin": noise(1)},
        {"src/part1/1.c": None, "lib/one.c": source(1, True)},
        {"src/part0/2.c": function("flaw2", 6, True, True), "src/safe.inc": function("safe2", 12)},
        {"src/part1/3.c": source(3, True), "tests/check.c": function("check", 9)},
    ]
    fixes = [project.commit(files, f"Fix CVE-2020-{1000 + at}") for at, files in enumerate(changes)]
    project.git("checkout", "-qb", "side")
    project.commit({"doc/deep/notes": "Notes.\n"})
    fixes.append(project.commit({"src/part0/4.c": source(4, True)}, "Fix CVE-2020-1004"))
    project.git("checkout", "-q", "main")
    project.commit({"doc/logo.png": noise(2)})
    project.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    fixes.append(project.git("rev-parse", "HEAD"))
    local = Workspace(project.path.parent / "local")
    assert local.collect(project, *fixes).code == 0
    local("deps")
    changed = local.table("functions").query("label == 1")
    assert sorted(changed.name) == [f"flaw{at}" for at in range(5)] and len(local.table("dependencies")) == 1
    return SimpleNamespace(project=project, fixes=fixes, local=local, tables=tables(local))


@pytest.fixture
def server(origin, tmp_path, monkeypatch):
    allow_loopback(monkeypatch, tmp_path)
    with serving(dict.fromkeys(["/team/zip", "/private/zip"], origin.project.path)) as server:
        server.url = f"{server.root}/team/zip"
        yield server


def collect(workspace, repo, fixes, *options):
    workspace.path.mkdir(exist_ok=True)
    (workspace.path / "list.csv").write_text("repo,commit\n" + "".join(f"{repo},{fix}\n" for fix in fixes))
    return workspace.attempt("collect", workspace.path / "list.csv", *options)


def built(workspace, repo, fixes, *options):
    done = collect(workspace, repo, fixes, *options)
    assert done.code == 0, done.err
    workspace("deps")
    return tables(workspace)


def asked(server, origin, *names):
    return [origin.project.git("rev-parse", name) in {it for pack in server.wanted for it in pack} for name in names]
