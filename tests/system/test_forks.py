"""Each case has an interpreter of its own, as one with other threads does not fork."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")

HEAD = """
import multiprocessing, os, signal, sys, threading, time
from vuleval.core.errors import VulevalError
from vuleval.system.workers.pool import fork_workers, run_tasks, sharing_workers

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


def test_each_task_runs_once_in_workers_that_end_with_the_block():
    script = """
with sharing_workers():
    with sharing_workers():
        fork_workers(2)
    workers = {child.pid for child in multiprocessing.active_children()}
    done = list(run_tasks(work, [(0,)] * 9, 2))
print(sorted(index for index, _ in done) == list(range(9)), {pid for _, pid in done} == workers)
print(multiprocessing.active_children(), "loky" in sys.modules)
"""
    assert printed(script) == "True True\n[] False\n"


@pytest.mark.parametrize(("fault", "message"), [("fail", "its own words"), ("die", "a worker process was killed")])
def test_a_fault_is_reported_and_ends_the_other_worker(fault, message):
    script = f"""
with sharing_workers():
    fork_workers(2)
    try:
        list(run_tasks(work, [(600,), ({fault!r},)], 2))
    except VulevalError as error:
        print(multiprocessing.active_children(), error)
"""
    assert printed(script).startswith(f"[] {message}")


def test_a_worker_keeps_one_git_for_all_its_tasks_and_ends_it(project):
    commit = project.commit({"a.c": "int a;"})
    script = f"""
from pathlib import Path
from vuleval.datasets.open_repositories import for_task, repository_here

def git_of_task():
    with for_task(repository_here(Path({str(project.path)!r}))) as repository:
        repository.commit({commit!r})
        return repository._reader.pid

with sharing_workers():
    fork_workers(2)
    gits = {{pid for _, pid in run_tasks(git_of_task, [()] * 6, 2)}}
print(len(gits), [pid for pid in (*gits, git_of_task()) if os.path.exists(f"/proc/{{pid}}")])
"""
    assert printed(script) == "2 []\n"


def test_a_process_with_another_thread_is_not_forked():
    script = """
threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
with sharing_workers():
    fork_workers(2)
    print(multiprocessing.active_children())
"""
    assert printed(script) == "[]\n"
