"""Times a `cmd:` scanner that does nothing against a checkout of each tree, and weighs a million findings.

python scripts/bench_scanners.py trees CLONE     (the trees around its commits that name a CVE)
python scripts/bench_scanners.py memory sarif|jsonl [CALLS]
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from vuleval.core.interfaces import Isolation, Setup
from vuleval.core.scans import Scan, Scanned
from vuleval.methods.registry import find_card
from vuleval.system.git.trees import GitTree, Trees

FINDINGS = 1_000_000


def scan(command, scans, isolated):
    card = find_card("detector", command).for_scans()
    scanner = card.build(Setup(card.resolve(), scans_trees=True, isolation=Isolation(Path.cwd()) if isolated else None))
    outcomes = list(scanner.scan(scans))
    assert all(isinstance(outcome, Scanned) for outcome in outcomes), outcomes
    return outcomes


def clock():
    return time.perf_counter(), sum(resource.getrusage(who)[0] + resource.getrusage(who)[1] for who in (0, -1))


def report(what, began, trees):
    wall, cpu = ((now - then) / trees * 1000 for now, then in zip(clock(), began, strict=True))
    print(f"{what}: {wall:.1f} ms per tree, {cpu:.1f} ms of CPU")


def trees(clone):
    git = ["git", "--git-dir", clone]
    log = subprocess.check_output([*git, "log", "--no-merges", "--reverse", "--grep=CVE-", "--format=%P %H"], text=True)
    commits = log.split()
    print(f"{len(commits)} trees")
    for isolated in (True, False):
        store = Trees(Path)
        scans = [Scan(str(number), GitTree(store, clone, commit)) for number, commit in enumerate(commits)]
        began = clock()
        scan("cmd:true {tree}", scans, isolated)
        store.close()
        report("isolated" if isolated else "not isolated", began, len(scans))
    began = clock()
    for commit in (some := commits[::10]):
        with tempfile.TemporaryDirectory() as folder:
            (top := Path(folder, "tree")).mkdir()
            index = {"GIT_INDEX_FILE": f"{folder}/index", "PATH": str(Path(shutil.which("git")).parent)}
            # It fails for a file that the clone lacks, and writes the rest.
            subprocess.run(
                [*git, "--work-tree", top, "read-tree", "--reset", "-u", commit], env=index, capture_output=True
            )
    report("checkout", began, len(some))


class NoFiles:
    def versions(self):
        return {}

    def read(self, path):
        raise FileNotFoundError(path)


def finding(form, number):
    path, line, text = f"src/file{number % 900}.c", number % 5000 + 1, f"buffer {number} may overflow " + "x" * 100
    if form == "jsonl":
        return {"path": path, "line": line, "score": number / FINDINGS, "cwe": 120, "message": text, "rule": "copy"}
    place = {"artifactLocation": {"uri": path}, "region": {"startLine": line, "snippet": {"text": text}}}
    return {"ruleId": "copy", "rank": 50, "message": {"text": text}, "locations": [{"physicalLocation": place}]}


def memory(form, calls="1"):
    with tempfile.NamedTemporaryFile("w") as file:
        start, between, end = ('{"runs": [{"results": [', ",", "]}]}") if form == "sarif" else ("", "\n", "")
        for number in range(FINDINGS // int(calls)):
            file.write((between if number else start) + json.dumps(finding(form, number)))
        print(end, file=file, flush=True)
        began = clock()
        scans = [Scan(str(number), NoFiles()) for number in range(int(calls))]
        kept = sum(len(each.alarms) for each in scan(f"cmd:sh -c 'cat \"$0\"' {file.name} {{tree}}", scans, False))
        report(f"{kept:,} findings from outputs of {file.tell() / 1e6:.0f} MB", began, len(scans))
    print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    {"trees": trees, "memory": memory}[sys.argv[1]](*sys.argv[2:])
