import threading
import time

import pytest

from vuleval.core.errors import VulevalError
from vuleval.system.process import in_threads, run_program


def test_every_result_comes_once():
    assert sorted(in_threads(lambda n, _: [n, -n], range(1, 4), 2)) == [-3, -2, -1, 1, 2, 3]
    assert list(in_threads(lambda n, _: [n], [], 2)) == []


def test_an_error_ends_programs_but_waits_for_replies_and_starts_no_more():
    started, results = threading.Barrier(3), []

    def work(task, stop):
        started.wait(30)
        if task == "error":
            raise VulevalError("the first")
        stop.wait(30)
        if task == "program":
            run_program(["sleep", "600"], timeout_s=60)
        return [task]

    with pytest.raises(VulevalError, match="the first"):
        for result in in_threads(work, ["program", "reply", "error", "later"], 3):
            results.append(result)
    assert results == ["reply"]


def test_leaving_early_does_not_wait_for_a_slow_server():
    answered = threading.Event()
    results = in_threads(lambda slow, _: [answered.wait(60) if slow else "quick"], [True, False], 2)
    assert next(results) == "quick"
    began = time.monotonic()
    results.close()
    assert time.monotonic() - began < 30
    answered.set()
