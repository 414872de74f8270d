import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from operator import methodcaller

import psutil
import pytest

from tests.system.test_process import all_end, wait_for
from vuleval.core.errors import UsageError, VulevalError
from vuleval.system.workers import resident

HELD = """
import multiprocessing, os, pathlib, subprocess, time
from contextlib import contextmanager
from multiprocessing.shared_memory import SharedMemory
from vuleval.core.errors import UsageError

class Held:
    def pid(self):
        print("noise")
        yield os.getpid()

    def shared(self):
        yield SharedMemory(create=True, size=1).name
        time.sleep(600)

    def stuck(self):
        # As an engine's workers: one is spawned, and one keeps every pipe of its parent open.
        worker = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(600,))
        worker.start()
        if not (copy := os.fork()):
            time.sleep(600)
        yield [os.getpid(), worker.pid, copy]
        time.sleep(600)

@contextmanager
def load(folder):
    if not folder.exists():
        raise UsageError("no such model")
    yield Held()
    (folder / "closed").touch()
"""
# It has no guard around its work, as most scripts have none.
SCRIPT = """
import functools, operator, pathlib, held
from vuleval.system.workers import resident

load = functools.partial(held.load, pathlib.Path.cwd())
print("started", flush=True)
for pids in resident.stream(1, "it", load, operator.methodcaller("stuck")):
    print(*pids, flush=True)
"""


@pytest.fixture
def ask(tmp_path, monkeypatch):
    (tmp_path / "held.py").write_text(HELD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "held", raising=False)
    import held

    def asking(key, method="pid", folder=tmp_path):
        return resident.stream(key, "the engine", partial(held.load, folder), methodcaller(method))

    return asking


def test_one_process_serves_a_key_until_another_is_asked_for(ask, tmp_path, capfd):
    with resident.released():
        (first,), (again,) = ask("a"), ask("a")
        assert first == again != os.getpid() and resident.holds("a")
        assert not (tmp_path / "closed").exists()
        (second,) = ask("b")
        assert (tmp_path / "closed").exists() and not psutil.pid_exists(first)
    assert not psutil.pid_exists(second)
    assert capfd.readouterr() == ("", "noise\n" * 3)


def test_one_that_died_while_it_waited_is_replaced(ask):
    (first,) = ask("a")
    os.kill(first, signal.SIGKILL)
    assert wait_for(lambda: not resident.holds("a"))
    assert list(ask("a")) != [first]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_death_at_work_is_an_error_and_leaves_no_worker(ask, number):
    pids = next(results := ask("a", "stuck"))
    os.kill(pids[0], number)
    with pytest.raises(VulevalError, match="the engine died"):
        next(results)
    assert all_end(pids)


def test_leaving_early_ends_it(ask):
    pids = next(results := ask("a", "stuck"))
    results.close()
    assert all_end(pids) and not resident.holds("a")


def test_leaving_early_frees_its_shared_memory(ask):
    name = next(results := ask("a", "shared"))
    results.close()
    with pytest.raises(FileNotFoundError):
        SharedMemory(name)


def test_its_errors_arrive_and_a_bug_shows_its_traceback(ask, tmp_path, capfd):
    with pytest.raises(UsageError, match="no such model"):
        list(ask("a", folder=tmp_path / "missing"))
    with pytest.raises(VulevalError, match="it died"):
        list(resident.stream("a", "it", nullcontext, methodcaller("absent")))
    assert "AttributeError" in capfd.readouterr().err


def test_a_script_runs_once_and_its_kill_leaves_no_process(ask, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as script:
        assert script.stdout.readline() == "started\n"
        pids = script.stdout.readline().split()
        script.kill()
    assert len(pids) == 3 and all_end(pids)


def test_a_worker_keeps_it_between_tasks_and_ends_it_when_none_comes(ask, monkeypatch):
    with resident.lingering():
        (first,) = ask("a")
    monkeypatch.setattr(resident, "_LINGER_S", 0)
    with resident.lingering():
        assert list(ask("a")) == [first]
    assert all_end([first])
