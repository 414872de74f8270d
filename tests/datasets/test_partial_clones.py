"""A study on partial clones gives what it gives on the project itself, and downloads little, in batches."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import partial_clones
from tests.cluster import running_cluster
from tests.commands import Workspace
from tests.git_server import FILTERS
from tests.partial_clones import CALLER, asked, built, collect, files_in, noise, source, tables
from tests.runs.scanning import scan, table
from tests.support import Project
from vuleval.datasets.repositories import download_trees, locate
from vuleval.system.git import downloads
from vuleval.system.git.clones import clone_path
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.repository import NotDownloadedError, Repository, empty_tree
from vuleval.system.git.transfers import Network

origin, server = partial_clones.origin, partial_clones.server


def test_each_stage_downloads_in_batches_only_what_it_reads(workspace, server, origin):
    assert "downloaded the fixes' files: " in collect(workspace, server.url, origin.fixes).err
    unread = "HEAD:tests/crash.bin", "HEAD:doc/logo.png", "HEAD:tests/check.c"
    assert asked(server, origin, "HEAD:src/safe.inc", "HEAD:app", "HEAD:app/use.c") == [True, False, False]
    # The commits, three levels of folders for the merge and for the fixes, the sources, and the .inc file.
    assert server.packs == 9
    requests = server.requests
    workspace("run", "--task", "function", "-m", "always", "--split", "none")
    assert server.requests == requests
    assert "downloaded source trees: " in workspace("deps").err
    assert server.packs == 11 and tables(workspace) == origin.tables
    assert not any(asked(server, origin, *unread)) and server.bytes < len(noise(0))
    origin.project.git("--git-dir", clone_path(server.url), "fsck")


def test_tests_are_downloaded_once_they_are_cut(workspace, server, origin, tmp_path):
    local = origin.local.copy(tmp_path / "local")
    collect(workspace, server.url, origin.fixes)
    for each in (workspace, local):
        each("slice", "--include-tests")
        each("deps")
    assert tables(workspace) == tables(local) != origin.tables


def test_mining_finds_the_same_fixes(workspace, server, origin):
    workspace("collect", server.url)
    assert list(workspace.table("fixes").commit) == origin.fixes[:5] and server.packs == 6
    workspace("slice")
    assert tables(workspace, ["functions"])["functions"] == origin.tables["functions"]


@pytest.mark.parametrize(
    ("version", "settings", "stays_partial"),
    [
        (2, (), False),
        (2, (*FILTERS, "uploadpackfilter.tree.allow=false"), True),
        (2, (*FILTERS, "uploadpackfilter.allow=false"), False),
        (0, (*FILTERS, "uploadpack.allowAnySHA1InWant=true"), True),
        (0, FILTERS, False),
    ],
    ids=["no filters", "no tree filter", "all filters banned", "old protocol", "no ids"],
)
def test_any_server_gives_the_same_tables(workspace, server, origin, version, settings, stays_partial):
    server.version, server.settings = version, settings
    assert built(workspace, server.url, origin.fixes) == origin.tables
    assert (server.bytes < len(noise(0))) == stays_partial and server.bytes < 4 * len(noise(0))


def test_a_git_too_old_for_batches_clones_in_full(workspace, server, origin, monkeypatch):
    monkeypatch.setattr("vuleval.system.git.clones.can_filter", lambda: False)
    assert built(workspace, server.url, origin.fixes) == origin.tables and server.packs == 1


@pytest.mark.parametrize("begun", [False, True])
def test_full_clones_need_no_network_later(workspace, server, origin, tmp_path, begun):
    if begun:
        collect(workspace, server.url, origin.fixes)
    assert collect(workspace, server.url, origin.fixes, "--full-clones").code == 0
    requests = server.requests
    assert built(workspace, server.url, origin.fixes, "--full-clones") == origin.tables
    workspace("export", tmp_path / "trees", "--format", "trees", "--split", "none")
    assert server.requests == requests


def test_offline_nothing_is_asked_and_what_is_absent_is_said(workspace, server, origin, tmp_path):
    collect(Workspace(tmp_path / "first"), server.url, origin.fixes[:3])
    requests = server.requests
    collect(workspace, server.url, origin.fixes[:3], "--offline")
    workspace("slice")
    error = collect(workspace, server.url, origin.fixes, "--offline").error
    assert f"the clone of {server.url} lacks" in error and "without --offline" in error
    assert server.requests == requests
    assert built(workspace, server.url, origin.fixes) == origin.tables


@pytest.mark.parametrize("clone", ["partial", "removed"])
def test_steps_after_an_offline_collect_download_what_they_lack(workspace, server, origin, tmp_path, clone):
    collect(Workspace(tmp_path / "first"), server.url, origin.fixes)
    assert collect(workspace, server.url, origin.fixes, "--offline").code == 0
    if clone == "removed":
        workspace("clean", "--clones")
    workspace("deps")
    assert tables(workspace) == origin.tables


@pytest.mark.parametrize("whole_packs", [2, 5])
def test_a_cut_in_collect_loses_nothing(workspace, server, origin, whole_packs):
    server.faults = [None] * whole_packs + ["cut"] * 3
    assert "What has been downloaded is kept" in collect(workspace, server.url, origin.fixes).error
    arrived = {name for pack in server.wanted[:whole_packs] for name in pack}
    assert built(workspace, server.url, origin.fixes) == origin.tables
    assert arrived.isdisjoint(name for pack in server.wanted[whole_packs:] for name in pack)
    assert not list(clone_path(server.url).glob("objects/pack/tmp_*"))


def test_a_cut_in_deps_costs_one_batch(workspace, server, origin, monkeypatch):
    collect(workspace, server.url, origin.fixes)
    monkeypatch.setattr(downloads, "BATCH", 1)
    server.wanted, server.faults = [], [None, "cut", None, "cut", "cut", "cut"]
    assert "run the command again" in workspace.attempt("deps").error
    assert not (workspace.data / "dependencies.parquet").exists()
    workspace("deps")
    assert tables(workspace) == origin.tables
    assert [server.wanted.count(server.wanted[at]) for at in (0, 1, 3)] == [1, 2, 4]


def test_mining_that_is_cut_is_tried_again(workspace, server, origin):
    server.faults = [None] * 2 + ["cut"] * 3
    assert "repository unreachable" in workspace.attempt("collect", server.url).error
    workspace("collect", server.url)
    assert list(workspace.table("fixes").commit) == origin.fixes[:5]


def test_a_credential_helper_serves_every_batch(workspace, server, origin, tmp_path):
    server.authorization = "Basic bWU6c2VjcmV0"
    (tmp_path / "gitconfig").write_text(
        '[credential]\nhelper = "!f() { echo username=me; echo password=secret; }; f"\n'
    )
    assert collect(workspace, f"{server.root}/private/zip", origin.fixes).code == 0
    server.authorization = "expired"
    assert "credential helper" in workspace.attempt("deps").error
    server.authorization = "Basic bWU6c2VjcmV0"
    workspace("deps")
    assert tables(workspace) == origin.tables


def test_new_commits_come_without_their_files(workspace, server, origin, tmp_path):
    later = Project(tmp_path / "later")
    later.git("pull", "-q", origin.project.path, "main")
    server.repositories["/team/zip"] = later.path
    collect(workspace, server.url, origin.fixes)
    fixes = [later.commit({"src/part1/5.c": source(5, True), "doc/logo.png": noise(3)})]
    later.git("checkout", "-q", "--detach")
    fixes.append(later.commit({"app/use.c": CALLER.replace("1", "2"), "doc/logo.png": noise(4)}))
    later.git("update-ref", "refs/pull/1/head", "HEAD")
    later.git("checkout", "-q", "main")
    expected = built(Workspace(tmp_path / "local"), later.path, origin.fixes + fixes)
    assert built(workspace, server.url, fixes) == expected and server.bytes < len(noise(0))
    # The commit that no branch holds is made whole too.
    assert collect(workspace, server.url, fixes, "--full-clones").code == 0
    assert "?" not in later.git(
        "--git-dir", clone_path(server.url), "rev-list", "--objects", "--all", "--missing=print"
    )


def test_what_the_server_has_lost_is_recorded_as_missing(workspace, server, origin, tmp_path):
    collect(workspace, server.url, origin.fixes[:1])
    server.repositories["/team/zip"] = (rewritten := Project(tmp_path / "rewritten")).path
    rewritten.commit({"README": "The history begins anew.\n"})
    workspace("deps")
    skipped = workspace.table("skipped").query("reason == 'object missing from the clone'")
    lost = {"app/", "doc/", "src/part1/", "src/part0/2.c", "src/part0/4.c"}
    assert {item.partition(":")[2] for item in skipped.item} == lost


def test_a_clone_that_was_removed_is_made_again(workspace, server, origin):
    collect(workspace, server.url, origin.fixes)
    workspace("slice")
    workspace("clean", "--clones")
    assert not clone_path(server.url).exists()
    workspace("deps")
    assert tables(workspace) == origin.tables


@pytest.mark.parametrize("spec", ["blob:none", "tree:0"])
def test_a_users_partial_clone_is_supplemented_and_not_written_to(workspace, server, origin, tmp_path, spec):
    mine = tmp_path / 'my: "clone"'
    origin.project.git("clone", "-q", "--no-checkout", f"--filter={spec}", server.url, mine)
    before, requests = files_in(mine), server.requests
    assert (
        "They are left out"
        in collect(workspace, mine, origin.fixes[:4], "--offline").err + workspace.attempt("slice").err
    )
    assert "object missing from the clone" in set(workspace.table("skipped").reason) and server.requests == requests
    assert built(workspace, mine, origin.fixes) == origin.tables
    assert files_in(mine) == before and server.bytes < len(noise(0))
    workspace("clean", "--clones")
    assert not files_in(tmp_path / "clones")


def test_what_was_left_out_offline_is_downloaded_later(workspace, server, origin):
    origin.project.git("clone", "-q", "--bare", "--filter=blob:none", server.url, clone_path(server.url))
    collect(workspace, server.url, origin.fixes)
    assert built(workspace, server.url, origin.fixes, "--offline") != origin.tables
    assert built(workspace, server.url, origin.fixes) == origin.tables


def test_methods_that_read_trees_get_every_file(workspace, server, origin, tmp_path):
    local, seen = origin.local.copy(tmp_path / "local"), tmp_path / "seen"
    (tmp_path / "sum.sh").write_text(
        f"find $1 -type f -exec cat {{}} + | wc -c >> {seen}\necho '{{\"vulnerable\": true}}'\n"
    )
    readers = {
        "repo": lambda each: each(
            "run", "--task", "repo", "-m", f"cmd:sh {tmp_path}/sum.sh {{tree}} {{name}}", "--split", "none"
        ),
        "scan": lambda each: seen.write_text(
            table(scan(each, "length")[0], "scans").drop(columns="seconds", errors="ignore").to_csv()
        ),
        "export": lambda each: each("export", each.path / "trees", "--format", "trees", "--split", "none"),
    }
    collect(workspace, server.url, origin.fixes)
    workspace("slice")
    for name, read in readers.items():
        workspace("clean", "--clones")
        found, packs = [], server.packs
        for each in (local, workspace):
            seen.write_text("")
            read(each)
            found.append((sorted(seen.read_text().splitlines()), files_in(each.path / "trees")))
        assert found[0] == found[1] and any(found[0]) and server.packs - packs <= 7, name


def test_a_sweep_downloads_for_workers_that_have_no_network(workspace, server, origin, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    collect(workspace, server.url, origin.fixes)
    (tmp_path / "s.toml").write_text('baselines = false\n[[runs]]\ntask = "scan"\nsplit = "none"\nmethod = "length"\n')
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    with running_cluster(tmp_path / "dask", 0) as cluster:
        monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
        assert "1 of 1, ran" in workspace("sweep", tmp_path / "s.toml", "--scheduler", cluster.address).err


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_a_fix_that_moves_the_whole_project_into_a_folder(workspace, server, tmp_path, monkeypatch, hash_name):
    monkeypatch.setenv("GIT_DEFAULT_HASH", hash_name)
    project = Project(tmp_path / "moved")
    project.commit({"README": "Read me.\n"})
    fixes = [project.commit({"a.c": source(0)}), project.commit({"a.c": source(0, True)})]
    moved = {"a.c": None, "README": None, "lib/a.c": source(0, True), "lib/README": "Read me.\n"}
    fixes += [project.commit(moved), project.commit({"lib/a.c": source(0)})]
    project.commit({"logo.png": noise(0)})
    server.repositories["/team/zip"] = project.path
    project.git("clone", "-q", "--bare", "--filter=tree:0", server.url, tmp_path / "mine.git")
    expected = built(Workspace(tmp_path / "local"), project.path, fixes)
    assert (
        built(workspace, server.url, fixes)
        == expected
        == built(Workspace(tmp_path / "w"), tmp_path / "mine.git", fixes)
    )
    assert server.bytes < len(noise(0))


@pytest.mark.parametrize("table", ["rows.def", "win32/exports.def"])
def test_a_clone_without_tables_serves_until_the_network_is_back(workspace, server, tmp_path, table):
    project = Project(tmp_path / "tabled")
    writer = f'#define ROW(x) void x(void) {{ flaw0(1); }}\n#include "{table}"\n'
    project.commit({"a.c": source(0), "use.c": CALLER + writer, table: "ROW(made)\n"})
    fixes = [project.commit({"a.c": source(0, True)}, "Fix CVE-2020-1000")]
    server.repositories["/team/tabled"] = project.path
    url = f"{server.root}/team/tabled"
    collect(workspace, url, fixes)
    download_trees(Network(), {url: [project.git("rev-parse", "HEAD^")]}, lambda path: path.endswith(".c"))
    del server.repositories["/team/tabled"]
    assert "They are left out until they can be" in workspace("deps").err
    assert list(workspace.table("dependencies").name) == ["use"]
    assert [it.partition(":")[2] for it in workspace.table("skipped").query("stage == 'deps'").item] == [table]
    assert f"{table}: object missing" in workspace("graph", clone_path(url), "--rev", "HEAD^").err
    server.repositories["/team/tabled"] = project.path
    workspace("deps")
    assert sorted(workspace.table("dependencies").name) == ["made", "use"]


def test_graph_reads_a_partial_clone(workspace, server, origin):
    collect(workspace, server.url, origin.fixes[:1])
    ours, theirs = (
        workspace("graph", path, "--rev", "HEAD").out for path in (clone_path(server.url), origin.project.path)
    )
    assert ours == theirs and "use" in [json.loads(line)["name"] for line in ours.splitlines()]


def test_commands_that_share_a_clone_download_each_object_once(server, origin, tmp_path):
    def build(name):
        words = [sys.executable, "-m", "vuleval", "-w", tmp_path / name, "-j", "1"]
        for command in (["collect", tmp_path / "list.csv"], ["deps"]):
            subprocess.run([*words, *command], check=True, capture_output=True)
        return tables(Workspace(tmp_path / name))

    (tmp_path / "list.csv").write_text("repo,commit\n" + "".join(f"{server.url},{fix}\n" for fix in origin.fixes))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(build, "ab")) == [origin.tables] * 2
    names = [name for pack in server.wanted[1:] for name in pack]
    assert len(names) == len(set(names))


def test_what_was_not_downloaded_is_never_taken_for_missing(server, origin):
    with Repository(locate(server.url)) as repository:
        parent, blob = (origin.project.git("rev-parse", name) for name in (f"{origin.fixes[1]}^", "HEAD:app/use.c"))
        readers = [
            lambda: repository.read(blob),
            lambda: list(repository.read_all([blob])),
            lambda: list(repository.differences(empty_tree(blob), repository.commit("HEAD").tree)),
            lambda: repository.changes(parent, origin.fixes[1]),
        ]
        # With the folders there, a rename must not pass for a deletion.
        Downloads(repository, server.url, Network()).changed_folders([(parent, origin.fixes[1])])
        requests = server.requests
        for read in readers:
            with pytest.raises(NotDownloadedError):
                read()
    assert server.requests == requests
