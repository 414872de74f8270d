#!/usr/bin/env python3
"""Compares the functions that an engine finds with those of universal-ctags.

    scripts/compare_ctags.py [-v] [--engine NAME] REPOSITORY[@REVISION]...

A function agrees if ctags' line, which is that of its name, is at most 8 lines into our span and both end on the same
line. A tag is set aside only by a rule that reads ctags' own output and the source, never our result.

The manual's figures are from zlib v1.2.11, libexpat R_2_4_3, tcpdump tcpdump-4.9.2 and 39b50f7667, exiv2 v0.27.2 and
e84cb9db06, vim b3526a91b8 and 4f246a9a2a, ImageMagick b66b0750b9, curl 5c61e16869, qpdf dfd251125c, squid
7c20a8a787, krb5 473b51b640, openexr cfa2502daa and assimp 21bea12f12, which were used to find faults, and from
jasper 4a78dfa4b9, libgd 22d1379e64, libde265 4d45a6b367 and OpenImageIO a1045a432f, which were not.
"""

import argparse
import re
import tempfile
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from vuleval.core.choices import ENGINES, engine_named
from vuleval.core.errors import VulevalError
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.summaries import Definition, Engine
from vuleval.languages.c.tokens import tokens
from vuleval.system.git.repository import MissingObjectError, Repository
from vuleval.system.process import run_program

HEAD_LINES = 8
KEYWORDS = {"if", "else", "for", "while", "switch", "catch", "return", "sizeof", "__attribute__", "__declspec"}


class Tag(NamedTuple):
    name: str
    line: int
    end: int | None


def ctags_functions(files: dict[str, bytes]) -> dict[str, list[Tag]]:
    paths, tags = list(files), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(paths):
            # ctags reads a header as C++, as it does by default.
            Path(folder, f"{number}.{'c' if path.endswith('.c') else 'cpp'}").write_bytes(files[path])
        options = ["--options=NONE", "-R", "-x", "--sort=no", "--kinds-c=f", "--kinds-c++=f"]
        done = run_program(["ctags", *options, "--_xformat=%F\t%n\t%e\t%N"], timeout_s=600, cwd=Path(folder))
    if done.returncode:
        raise VulevalError(f"ctags failed: {done.stderr.decode(errors='replace')}")
    for row in done.stdout.decode("latin-1").split("\n")[:-1]:
        file, line, end, name = row.split("\t", 3)
        tags[paths[int(Path(file).stem)]].append(Tag(name, int(line), int(end) if end else None))
    return tags


def is_macro_statement(tag: Tag, lines: list[str]) -> bool:
    """Whether the tag is `NAME(...)` in capitals, with another function's head between it and the brace."""
    head = tokens("\n".join(lines[tag.line - 1 : tag.end]))
    head = head[: head.index("{")]
    depth, called = 0, []
    for before, token in pairwise(head):
        if token == ":" and not depth and before not in ("public", "protected", "private"):
            break
        if token == "(" and not depth:
            called.append(before)
        depth += (token == "(") - (token == ")")
    return tag.name.isupper() and len(called) > 1 and called[0] == tag.name and not called[-1].isupper()


def why_set_aside(tag: Tag, tags: list[Tag], lines: list[str]) -> str | None:
    if tag.name in KEYWORDS:
        return "ctags wrong: a keyword as the name"
    if tag.name.startswith("__anon"):
        return "a lambda"
    if any(other.end and tag.end and other.line < tag.line and tag.end < other.end for other in tags):
        return "inside another of ctags' functions"
    if tag.end is None:
        return "ctags wrong: no end"
    if "}" not in lines[tag.end - 1]:
        return "ctags wrong: no closing brace on its last line"
    if "{" not in tokens("\n".join(lines[tag.line - 1 : tag.end])):
        return "ctags wrong: no body"
    if is_macro_statement(tag, lines):
        return "ctags wrong: named after a macro statement before the function"
    return None


def same_name(tag: Tag, ours: Definition) -> bool:
    """ctags calls `PREFIX(scan)` by the macro's name, and leaves out scopes."""
    return re.sub(r"\s|<.*>", "", tag.name) in re.sub(r"\s|<.*>", "", ours.name)


def compare_file(tags: list[Tag], data: bytes, ours: tuple[Definition, ...]) -> list[tuple[str, int, str]]:
    """(verdict, line, detail) for each of ctags' functions, and for each that only we have."""
    lines, rows, matched = data.decode("latin-1").split("\n"), [], set()
    for tag in tags:
        near = [
            each for each in ours if each.start_line <= tag.line <= min(each.end_line, each.start_line + HEAD_LINES)
        ]
        same = [each for each in near if each.end_line == tag.end and each not in matched]
        if same:
            best = max(same, key=lambda each: same_name(tag, each))
            matched.add(best)
            rows.append(
                ("agree" if same_name(tag, best) else "agree, named otherwise", tag.line, f"{tag.name} {best.name}")
            )
        else:
            spans = " ".join(f"{each.name}:{each.start_line}-{each.end_line}" for each in near)
            rows.append((why_set_aside(tag, tags, lines) or "missed", tag.line, f"{tag.name} to {tag.end} {spans}"))
    return rows + [("ours only", each.start_line, each.name) for each in ours if each not in matched]


def sources(argument: str) -> dict[str, bytes]:
    path, _, revision = argument.partition("@")
    files = {}
    with Repository(Path(path)) as repository:
        commit = repository.commit(revision or "HEAD")
        if commit is None:
            raise VulevalError(f"{path} has no revision '{revision or 'HEAD'}'. Name a tag or a commit that it has.")
        for name, blob in repository.files(commit.id).items():
            if language_of(name):
                try:
                    files[name] = repository.read(blob)
                except MissingObjectError:
                    print(f"  not in the clone: {name}")
    return files


def compare(argument: str, engine: Engine, verbose: bool) -> None:
    files = sources(argument)
    tags, counts = ctags_functions(files), Counter[str]()
    for path, data in files.items():
        summary = engine.summarise(data, language_of(path) or "c")
        rows = compare_file(tags[path], data, summary.definitions)
        rows += [("unparsed spans", first, f"to {last}") for first, last in summary.unparsed]
        rows += [("failed files", 1, summary.failure)] if summary.failure else []
        for verdict, line, detail in rows:
            counts[verdict] += 1
            if verbose and verdict != "agree":
                print(f"  {verdict}: {path}:{line} {detail}")
    total = sum(map(len, tags.values()))
    agreed = counts["agree"] + counts["agree, named otherwise"]
    print(
        f"{Path(argument).name}: {agreed} of ctags' {total} functions ({agreed / max(total, 1):.2%}); "
        f"{agreed / max(agreed + counts['missed'], 1):.2%} without those set aside"
    )
    print("  " + "; ".join(f"{verdict} {count}" for verdict, count in sorted(counts.items()) if verdict != "agree"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", metavar="REPOSITORY[@REVISION]")
    parser.add_argument("--engine", type=engine_named, choices=ENGINES, default=ENGINES[0])
    parser.add_argument("-v", "--verbose", action="store_true", help="list every disagreement")
    options = parser.parse_args()
    try:
        for argument in options.repositories:
            compare(argument, open_engine(options.engine), options.verbose)
    except VulevalError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
