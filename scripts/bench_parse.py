#!/usr/bin/env python3
"""Times the builtin engine on successive versions of files, and checks that its memory changes no summary.

    scripts/bench_parse.py [--commits N] REPOSITORY...

The versions are those that the last N commits made. Speeds are in MB per second of CPU time, on one core.
"""

import argparse
import time
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.syntax.engine import SyntaxEngine
from vuleval.system.git.repository import MissingObjectError, Repository


def versions(repository: Repository, commits: int) -> list[tuple[str, str]]:
    """(path, blob) of each version of a C or C++ file, oldest first."""
    found = []
    commit = repository.commit("HEAD")
    for _ in range(commits):
        if commit is None or not commit.parents or not (parent := repository.commit(commit.parents[0])):
            break
        changes = repository.changes(parent.id, commit.id)
        found += [(c.new_path, c.new_blob) for c in changes if c.new_path and c.new_blob and language_of(c.new_path)]
        commit = parent
    return list(dict.fromkeys(reversed(found)))


def measure(path: Path, commits: int) -> int:
    """Prints the speeds, and returns how many summaries differed."""
    remembering, forgetting = SyntaxEngine(), SyntaxEngine(memory_bytes=0)
    seen: set[str] = set()
    count = size = differing = 0
    fresh_s = remembered_s = 0.0
    with Repository(path) as repository:
        for name, blob in versions(repository, commits):
            try:
                data, language = repository.read(blob), language_of(name) or "c"
            except MissingObjectError:
                continue
            start = time.process_time()
            remembered = remembering.summarise(data, language)
            middle = time.process_time()
            if name in seen:
                differing += forgetting.summarise(data, language) != remembered
                fresh_s, remembered_s = fresh_s + time.process_time() - middle, remembered_s + middle - start
                count, size = count + 1, size + len(data)
            seen.add(name)
    if not count:
        raise VulevalError(f"no file changes twice in the last {commits} commits of {path}. Raise --commits.")
    print(
        f"{path.name}: {count} later versions, {size / 1e6:.0f} MB; fresh {size / 1e6 / fresh_s:.1f} MB/s, "
        f"remembered {size / 1e6 / remembered_s:.0f} MB/s, {fresh_s / remembered_s:.0f} times; {differing} differ"
    )
    return differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY")
    parser.add_argument("--commits", type=int, default=300)
    options = parser.parse_args()
    try:
        differing = sum(measure(path, options.commits) for path in options.repositories)
    except VulevalError as error:
        raise SystemExit(f"error: {error}") from None
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
