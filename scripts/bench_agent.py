#!/usr/bin/env python3
"""Times the agent's tools on vim's tree, and 32 episodes in flight against a server that takes a second a turn.

    scripts/bench_agent.py [--repo URL] [--episodes N] [--turns N]

The server is a process of its own on loopback, and calls a tool at random in each turn. The episodes start cold, each
on another commit, and store their turns. It exits 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from vuleval.core.interfaces import Setup
from vuleval.core.scans import Scan, Scanned
from vuleval.core.transcripts import unpacked
from vuleval.datasets.repositories import locate
from vuleval.methods.agent.tools import Tools
from vuleval.methods.agent.trees import Library
from vuleval.methods.registry import find_card
from vuleval.system.git.trees import GitTree, Trees

MOST_MS, LEAST_SHARE, IN_FLIGHT, CALLS, COMMITS_APART = 50, 0.8, 32, 100, 5
Calls = dict[str, list[dict[str, Any]]]


def time_tools(source: GitTree) -> tuple[Calls, bool]:
    """Gives the calls that it made, which are about functions and other names drawn from the tree."""
    chance, started = random.Random(0), time.process_time()
    with Library().opened(source) as tree:
        tools = Tools(tree, 12000)
        words = sum(len(tree.words(file)) for file in tree.files.values())
        with tree.linked() as graph:
            files = graph.index.files
            others = [name for path in files for name in (*graph.declared(path), *files[path].macros)]
            functions = [(path, each) for path in files for each in files[path].summary.definitions]
        tools.callers(functions[0][1].name)
        print(f"{len(tree.files):,} files, {len(functions):,} functions, {words / 2**20:.0f} MiB of distinct words")
        print(f"read and indexed in {time.process_time() - started:.1f} CPU seconds")
        drawn = chance.sample(functions, CALLS)
        names = [each.name for _, each in drawn]
        forms = ["{}", r"\b{}\s*\(", "(?i){}", r"\b({}|sprintf|memcpy)\(", r"=\s*{}\(.*\+"]
        plain = [name for name in names if name.isidentifier()]
        calls: Calls = {
            "list": [{"path": path.rpartition("/")[0]} for path, _ in drawn],
            "read": [{"path": path, "start": each.start_line, "end": each.start_line + 150} for path, each in drawn],
            "grep": [{"pattern": chance.choice(forms).format(name)} for name in plain],
            "definition": [{"name": name} for name in (*names[::2], *chance.sample(others, CALLS // 2))],
            "callers": [{"name": name} for name in names],
            "callees": [{"name": name} for name in names],
        }
        medians = []
        for name, own in calls.items():
            times, cpu = [], []
            for arguments in own:
                before, used = time.perf_counter(), time.process_time()
                tools.by_name[name](**arguments)
                times.append(1000 * (time.perf_counter() - before))
                cpu.append(1000 * (time.process_time() - used))
            medians.append(statistics.median(times))
            on_cpu = f"on the CPU: median {statistics.median(cpu):4.1f} ms, mean {statistics.fmean(cpu):4.1f} ms"
            print(f"{name:<11} median {medians[-1]:5.1f} ms, slowest {max(times):5.0f} ms; {on_cpu}", flush=True)
    return calls, max(medians) < MOST_MS


def serve(server: ThreadingHTTPServer, calls: Calls, turns: int) -> None:
    chance = random.Random(0)

    class Model(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            due = time.monotonic() + 1
            messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
            is_last = sum(each["role"] == "assistant" for each in messages) + 1 == turns
            name = "submit" if is_last else chance.choice(list(calls))
            arguments = json.dumps({"findings": []} if is_last else chance.choice(calls[name]))
            call = {"id": "call", "type": "function", "function": {"name": name, "arguments": arguments}}
            body = json.dumps({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
            time.sleep(max(due - time.monotonic(), 0))
            self.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

    server.RequestHandlerClass = Model
    server.serve_forever()


def time_episodes(trees: list[GitTree], url: str, turns: int) -> bool:
    card = find_card("detector", "agent")
    params = card.resolve(changes={"model": "toy", "base_url": url, "concurrency": IN_FLIGHT})
    with tempfile.TemporaryDirectory() as cache:
        agent: Any = card.build(Setup(params, cache_dir=Path(cache)))
        wall, cpu = time.perf_counter(), time.process_time()
        ended = list(agent.scan([Scan(tree.id, tree) for tree in trees]))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    steps = [step for each in ended for step in unpacked(each.reply.transcript) if step["role"] == "tool"]
    share, errors = len(steps) / IN_FLIGHT / wall, sum(step["text"].startswith("Error") for step in steps)
    print(f"{len(ended)} episodes, {len(steps):,} turns in {wall:.1f} s: {share:.0%} of the ideal rate")
    print(f"{1000 * cpu / len(steps):.0f} ms of CPU a turn; {errors} calls named what their tree lacks")
    return share >= LEAST_SHARE and len(steps) == turns * len(trees) and all(isinstance(it, Scanned) for it in ended)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", default="https://github.com/vim/vim")
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--turns", type=int, default=20)
    options = parser.parse_args()
    listing = ["git", "-C", locate(options.repo), "rev-list", "--first-parent", "HEAD"]
    commits = subprocess.check_output(listing, text=True).split()[::COMMITS_APART][: options.episodes]
    with closing(Trees(locate)) as repositories:
        calls, quick = time_tools(GitTree(repositories, options.repo, commits[0]))
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server, closing(Trees(locate)) as again:
        multiprocessing.get_context("fork").Process(
            target=serve, args=(server, calls, options.turns), daemon=True
        ).start()
        trees = [GitTree(again, options.repo, commit) for commit in reversed(commits)]
        busy = time_episodes(trees, f"http://127.0.0.1:{server.server_port}/v1", options.turns)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory {peak:,.0f} MiB; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(not (quick and busy))


if __name__ == "__main__":
    main()
