"""Each case has an interpreter of its own, so that its workers are the only ones."""

import subprocess
import sys
from pathlib import Path

import pytest

HEAD = """
import multiprocessing, os, signal, sys, threading, time
from vuleval.core.errors import VulevalError
from vuleval.system.workers.pool import run_tasks

def work(what):
    if what == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if what == "fail":
        raise VulevalError("its own words")
    time.sleep(what)
    return os.getpid()
"""


def printed(script):
    return subprocess.run([sys.executable, "-c", HEAD + script], check=True, capture_output=True, text=True).stdout


def test_each_task_runs_once_in_workers_that_end_with_the_command():
    script = """
done = list(run_tasks(work, [(0,)] * 9, 2))
workers = {child.pid for child in multiprocessing.active_children()}
print(sorted(index for index, _ in done) == list(range(9)), {pid for _, pid in done} <= workers)
print(*workers)
"""
    checks, workers = printed(script).splitlines()
    assert checks == "True True"
    assert [Path("/proc", pid).exists() for pid in workers.split()] == [False, False]


@pytest.mark.parametrize(("fault", "message"), [("fail", "its own words"), ("die", "a worker process was killed")])
def test_a_fault_is_reported_and_ends_the_other_worker(fault, message):
    script = f"""
try:
    list(run_tasks(work, [(600,), ({fault!r},)], 2))
except VulevalError as error:
    print(multiprocessing.active_children(), error)
"""
    assert printed(script).startswith(f"[] {message}")


def test_a_task_keeps_one_git_for_all_its_questions_and_ends_it(project):
    commit = project.commit({"a.c": "int a;"})
    script = f"""
from pathlib import Path
from vuleval.system.git.repository import Repository

def gits_of_task():
    with Repository(Path({str(project.path)!r})) as repository:
        return {{git.pid for _ in range(3) if repository.commit({commit!r}) for git in repository._running.values()}}

gits = [pid for _, pids in run_tasks(gits_of_task, [()] * 2, 2) for pid in pids]
print(len(gits), [pid for pid in (*gits, *gits_of_task()) if os.path.exists(f"/proc/{{pid}}")])
"""
    assert printed(script) == "2 []\n"


def test_a_process_with_another_thread_is_not_forked():
    script = """
threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
sys.copied = True
print([copied for _, copied in run_tasks(lambda: hasattr(sys, "copied"), [()] * 2, 2)])
"""
    assert printed(script) == "[False, False]\n"


def test_a_worker_takes_neighbouring_tasks():
    assert (
        printed("done = dict(run_tasks(work, [(0.01,)] * 16, 2)); print(len({done[at] for at in range(4)}))") == "1\n"
    )


def test_one_job_needs_no_worker():
    assert (
        printed('print(dict(run_tasks(work, [(0,)] * 2, 1))[1] == os.getpid(), "loky" in sys.modules)')
        == "True False\n"
    )


def test_a_worker_that_remembers_much_is_kept():
    script = """
def remember():
    # Growth counts from the end of a worker's first task.
    sys.kept = b"x" * 400 * 2**20 if hasattr(sys, "kept") else b""
    time.sleep(1.1)
    return os.getpid()

print(len({pid for _ in range(3) for _, pid in run_tasks(remember, [()] * 2, 2)}))
"""
    assert printed(script) == "2\n"
