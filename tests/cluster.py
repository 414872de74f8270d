"""A real Dask scheduler with worker processes, all on loopback, and a sweep that loses one of them."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import psutil

# Without both, Dask listens on every interface, and looks for this machine's public address.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _until(condition, what):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder, stack):
        from distributed import Client

        self._stack, self._folder = stack, folder
        self.log, self.file, self.workers = folder / "dask.log", folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", self.file)
        _until(lambda: self.file.exists() and self.file.read_text().endswith("}"), "the scheduler")
        self.address = json.loads(self.file.read_text())["address"]
        self.client = stack.enter_context(Client(self.address, set_as_default=False))

    def _start(self, *arguments):
        command = [sys.executable, "-P", "-m", "dask", *map(str, arguments), *_LOOPBACK]
        # A worker has no key, so a request that carries one did not come from it.
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_KEY")}
        environment |= {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        log = self._stack.enter_context(self.log.open("ab"))
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder, env=environment)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _joined(self):
        return self.client.scheduler_info(n_workers=-1)["workers"]

    def add_workers(self, *gpus):
        """One for each number of GPUs. They have no nanny, so one that is killed stays lost."""
        for number in gpus:
            options = ["--nthreads", "1", "--no-nanny", "--name", f"w{len(self.workers)}"]
            options += ["--resources", f"GPU={number}"] if number else []
            self.workers.append(self._start("worker", self.address, *options))
        _until(lambda: len(self._joined()) == sum(worker.poll() is None for worker in self.workers), "the workers")

    def kill_a_busy_worker(self):
        """Returns the task that it was carrying out."""

        def busy():
            return next((item for item in self.client.processing().items() if item[1]), None)

        names = {address: facts["name"] for address, facts in self._joined().items()}
        address, tasks = _until(busy, "a busy worker")
        worker = self.workers[int(names[address].removeprefix("w"))]
        worker.kill()
        worker.wait()
        return tasks[0].rpartition("-")[0]

    def hosts(self):
        """Every address that its processes listen on or talk to."""
        living = [psutil.Process(each.pid) for each in (self.scheduler, *self.workers) if each.poll() is None]
        return {end.ip for each in living for link in each.net_connections() for end in (link.laddr, link.raddr) if end}


@contextmanager
def running_cluster(folder, *gpus):
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        cluster = Cluster(folder, stack)
        cluster.add_workers(*gpus)
        yield cluster


def half_of_the_runs(line):
    done = re.match(r"sweep: (\d+) of (\d+),", line)
    return bool(done) and 2 * int(done[1]) >= int(done[2])


def sweep_process(workspace, *arguments, cluster=None, kill_at=None):
    """The exit code, stderr, and the task whose worker was killed at the first line that `kill_at` accepts."""
    command = [sys.executable, "-P", "-m", "vuleval", "-w", workspace, "-j", "1", "sweep", *arguments]
    command += ["--scheduler", cluster.address] if cluster else []
    lines, killed = [], None
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                lines.append(line)
                if kill_at and not killed and kill_at(line):
                    killed = cluster.kill_a_busy_worker()
        except BaseException:
            process.kill()
            raise
    return process.returncode, "".join(lines), killed


def tables_in(workspace):
    """Every table that a user reads, by its path: the datasets', each run's, and the scores."""
    paths = {path.relative_to(workspace): path for path in Path(workspace).glob("*/**/*.parquet")}
    return {str(name): pd.read_parquet(path) for name, path in paths.items() if "/." not in str(name)}


def differences(first, second):
    """The tables that one workspace lacks, or that differ in any cell or in their order."""
    one, other = tables_in(first), tables_in(second)
    assert one, f"{first} holds no table"
    return sorted(name for name in one | other if not (name in one and name in other and one[name].equals(other[name])))
