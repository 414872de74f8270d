import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.git_server import allow_loopback, serving
from tests.support import Project
from vuleval.system import process
from vuleval.system.git import transfers
from vuleval.system.git.clones import clone_path, ensure_clone, update_clone
from vuleval.system.git.remotes import normalise_repo
from vuleval.system.git.repository import Repository
from vuleval.system.git.transfers import UnreachableError


@pytest.fixture
def server(tmp_path, monkeypatch):
    allow_loopback(monkeypatch, tmp_path)
    project = Project(tmp_path / "origin")
    with serving(dict.fromkeys(["/team/zip", "/suffixed.git"], project.path)) as server:
        server.project, server.url = project, f"{server.root}/team/zip"
        server.first = project.commit({"a.c": "int a;"})
        server.head = project.commit({"a.c": "int b;"})
        yield server


def has(path, commit):
    with Repository(path) as repository:
        return repository.commit(commit) is not None


def failure(repo, offline=False):
    with pytest.raises(UnreachableError) as caught:
        ensure_clone(repo, offline=offline)
    return caught.value


def leftovers(repo):
    return list(clone_path(repo).parent.iterdir())


def test_several_threads_make_one_bare_clone(server):
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(lambda _: ensure_clone(server.url, offline=False), range(4)))
    assert server.packs == 1
    assert path.parts[-2:] == ("team", "zip.git")
    assert has(path, server.head)
    assert not (path / "a.c").exists()
    assert ensure_clone(f"{server.root}/Team/ZIP", offline=True) == path


def test_offline_and_forbidden_protocols_fetch_nothing(server, monkeypatch):
    assert failure(server.url, offline=True).reason == "no clone at hand"
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    assert "transport 'http' not allowed" in str(failure(server.url))
    assert server.packs == 0


def test_a_server_that_wants_the_suffix(server):
    assert has(ensure_clone(f"{server.root}/suffixed", offline=False), server.head)
    assert failure(f"{server.root}/absent").reason == "repository not found"


def test_a_dropped_clone_is_retried(server):
    server.faults = ["drop", "drop"]
    assert has(ensure_clone(server.url, offline=False), server.head)
    assert server.packs == 3


def test_giving_up_leaves_nothing(server):
    server.faults = ["drop"] * 3
    assert failure(server.url).reason == "repository unreachable"
    assert leftovers(server.url) == []


def test_a_stalled_clone_is_ended(server, monkeypatch):
    monkeypatch.setattr(transfers, "STALL_S", 0.5)
    monkeypatch.setattr(transfers, "PAUSES_S", ())
    server.faults = [lambda: None]
    assert "no progress for 0.5 s" in str(failure(server.url))
    assert leftovers(server.url) == []


def test_ctrl_c_leaves_nothing(server):
    server.faults = [lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ensure_clone(server.url, offline=False)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert leftovers(server.url) == []


def test_a_clone_ended_from_another_thread_is_not_retried(server):
    server.faults = [process.end_all]
    assert failure(server.url).reason == "transfer interrupted"
    assert leftovers(server.url) == []


def test_the_pause_before_another_try_can_be_ended(server, monkeypatch):
    monkeypatch.setattr(transfers, "PAUSES_S", (600,))
    server.faults = ["drop"]
    with ThreadPoolExecutor(1) as pool:
        cloning = pool.submit(failure, server.url)
        while not cloning.done() and None not in list(process._waits.values()):
            time.sleep(0.01)
        process.end_all()
        assert cloning.result().reason == "transfer interrupted"
    assert server.packs == 1


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_never_asks_for_a_password(server, tmp_path, monkeypatch):
    askpass = script(tmp_path / "askpass", f"touch {tmp_path}/asked; echo x")
    monkeypatch.setenv("GIT_ASKPASS", askpass)
    monkeypatch.setenv("SSH_ASKPASS", askpass)
    (tmp_path / "gitconfig").write_text(f"[core]\naskPass = {askpass}\n")
    error = failure(normalise_repo(server.root.replace("//", "//me:secret@") + "/private", tmp_path))
    assert error.reason == "repository needs a login"
    assert "secret" not in str(error)
    assert not (tmp_path / "asked").exists()


def test_ssh_has_no_way_to_ask(server, tmp_path, monkeypatch):
    body = '(: </dev/tty) 2>/dev/null && tty=yes\necho "tty=${tty:-no} askpass=$SSH_ASKPASS_REQUIRE" >&2; exit 255'
    monkeypatch.setenv("GIT_SSH_COMMAND", script(tmp_path / "ssh", body))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "ssh")
    assert "tty=no askpass=never" in str(failure("ssh://git@127.0.0.1/zip"))


def test_ignores_the_repository_of_a_calling_hook(server, tmp_path, monkeypatch):
    path = ensure_clone(server.url, offline=False)
    later = server.project.commit({"a.c": "int c;"})
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(tmp_path / "other"))
        patch.setenv("GIT_WORK_TREE", str(tmp_path))
        assert has(ensure_clone(f"{server.root}/suffixed", offline=False), later)
    assert not has(path, later)


def test_update_fetches_branches_tags_and_loose_commits(server):
    path = ensure_clone(server.url, offline=False)
    later = server.project.commit({"a.c": "int c;"})
    server.project.git("tag", "v2")
    loose = server.project.git("commit-tree", "-p", later, "-m", "Proposed", "HEAD^{tree}")
    server.project.git("update-ref", "refs/pull/1/head", loose)
    update_clone(server.url, ["0123" * 10, "--all", loose.upper()])
    assert all(has(path, name) for name in (later, "v2", f"refs/vuleval/{loose}"))


def test_update_deepens_a_shallow_clone_even_after_a_kill(server):
    path = clone_path(server.url)
    server.project.git("clone", "-q", "--bare", "--depth=1", server.url, str(path))
    assert not has(path, server.first)
    server.faults = [process.end_all]
    with pytest.raises(UnreachableError):
        update_clone(server.url, [server.first])
    update_clone(server.url, [server.first])
    assert has(path, server.first)


def test_local_repositories_are_used_in_place_and_never_updated(server, tmp_path):
    mine = tmp_path / "mine"
    server.project.git("clone", "-q", server.url, str(mine))
    later = server.project.commit({"a.c": "int c;"})
    assert ensure_clone(str(mine), offline=True) == mine
    update_clone(str(mine), [later])
    assert not has(mine, later)
    assert failure(str(tmp_path)).reason == "not a git repository"


def test_a_bad_cache_is_named_and_left_alone(server, tmp_path, monkeypatch):
    (clone_path(server.url) / "notes").mkdir(parents=True)
    assert failure(server.url).reason == "clone damaged"
    monkeypatch.setenv("VULEVAL_CLONES", str(server.project.path / "a.c"))
    assert failure(server.url).reason == "clone cache not writable"
