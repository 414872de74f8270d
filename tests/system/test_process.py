import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vuleval.system.process import run_program

# Children in the program's group, in another group, in another session, and with no environment.
FAMILY = """
for how in '' 'timeout 600' setsid 'env -i timeout 600'; do
    ($how sh -c 'echo $$ >> pids; exec sleep 600' &)
done
until [ "$(cat pids | wc -l)" = 4 ]; do sleep 0.01; done
"""


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(holds):
    deadline = time.monotonic() + 60
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def all_end(pids):
    return wait_for(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("flood", ["yes", "yes >&2", "head -c 1000001 /dev/zero", "head -c 1000001 /dev/zero > out"])
def test_output_is_limited(tmp_path, flood):
    done = run_program(
        ["sh", "-c", flood], timeout_s=60, cwd=tmp_path, max_output_mb=1, output_files=[tmp_path / "out"]
    )
    assert (done.overflowed, done.timed_out, done.returncode, done.stdout) == (True, False, -9, b"")


def test_output_up_to_the_limit_comes_whole():
    given = os.urandom(1_000_000)
    done = run_program(["cat"], timeout_s=60, stdin=given, max_output_mb=1)
    assert (done.overflowed, done.returncode, done.stdout) == (False, 0, given)


def test_a_program_that_closes_its_pipes_still_has_a_time_limit():
    assert run_program(["sh", "-c", "exec >&- 2>&-; sleep 600"], timeout_s=0.1).timed_out


def test_a_call_ends_with_its_program_and_leaves_no_child(tmp_path):
    done = run_program(["sh", "-c", f"{FAMILY} echo answer; exit 3"], timeout_s=60, cwd=tmp_path)
    assert (done.stdout, done.returncode, done.timed_out) == (b"answer\n", 3, False)
    assert all_end((tmp_path / "pids").read_text().split())


CALLER = f"""
import os
from vuleval.system.process import run_program
from vuleval.system.workers.pool import in_own_process

def call():
    run_program(["sh", "-c", {FAMILY!r} + "echo $$ $PPID >> pids; sleep 600"], timeout_s=600)
"""


@pytest.mark.parametrize(
    ("how", "victim", "number"),
    [
        ("call()", "command", signal.SIGKILL),
        ("call()", "command", signal.SIGHUP),
        ("in_own_process(call)", "command", signal.SIGKILL),
        ("in_own_process(call)", "worker", signal.SIGKILL),
    ],
)
def test_children_end_with_a_process_that_is_killed(tmp_path, how, victim, number):
    (pids := tmp_path / "pids").touch()
    with subprocess.Popen([sys.executable, "-c", CALLER + how], cwd=tmp_path, stderr=subprocess.DEVNULL) as command:
        assert wait_for(lambda: len(pids.read_text().split()) == 6)
        os.kill(command.pid if victim == "command" else int(pids.read_text().split()[-1]), number)
    assert all_end(pids.read_text().split())
