"""The paper's engine: GNU cflow says which functions a file defines and what they call.

cflow gives no spans, so those and the names come from the builtin engine, and both engines share function ids.

A function that cflow does not report is left out and recorded as unparsed. Its calls include any mention of a
function's name, and no macros or classes reach the linker. A crash or a time-out is the file's failure.
"""

import re
import shutil
import tempfile
from bisect import bisect_right
from collections import defaultdict
from functools import cache
from pathlib import Path

from vuleval.core.errors import SetupError
from vuleval.languages.c.summaries import Body, Call, Definition, FileSummary, UnreadBody
from vuleval.languages.c.syntax.engine import SyntaxEngine
from vuleval.system.files.decoding import decode
from vuleval.system.process import Finished, run_program

TIMED_OUT = "cflow timed out"
CRASHED = "cflow failed"

# Static names and those with a leading underscore are left out unless asked for, and --xref forgets an earlier request.
_OPTIONS = ("--no-preprocess", "--xref", "--include=_s")
_FILE = "input.c"
_REFERENCE = re.compile(r"^(\S+) ([* ]) input\.c:(\d+)", re.MULTILINE)
# cflow would number its lines as these say, and no longer as git does.
_LINE_MARKER = re.compile(rb"^[ \t]*+#[ \t]*+(?:line\b|\d).*", re.MULTILINE)
# cflow lists one definition of a name, and warns of the others.
_REDEFINED = re.compile(r"^[^:\n]*:input\.c:(\d+): (?:\S+ redefined|this is the place of previous)", re.MULTILINE)


def _program() -> str:
    found = shutil.which("cflow")
    if found is None:
        raise SetupError("the program 'cflow' is not on PATH. Install it, for example with: apt-get install cflow")
    return found


def _run(program: str, arguments: list[str], timeout_s: float, folder: Path | None = None) -> Finished:
    # An empty CFLOWRC keeps the user's ~/.cflowrc from adding options, such as one that runs the preprocessor.
    environment = {"CFLOWRC": "/dev/null", "LC_ALL": "C"}
    return run_program([program, *arguments], timeout_s=timeout_s, cwd=folder, environment=environment)


@cache
def _version(program: str) -> str:
    done = _run(program, ["--version"], timeout_s=30)
    first_line = decode(done.stdout).partition("\n")[0]
    if done.returncode or "cflow" not in first_line:
        raise SetupError(f"'{program} --version' failed. Install GNU cflow, for example with: apt-get install cflow")
    return first_line


def _as_cflow_sees(definitions: tuple[Definition, ...], listing: str, warnings: str) -> tuple[Definition, ...]:
    starts = [definition.start_line for definition in definitions]

    def around(line: int) -> list[int]:
        """Several definitions may share a line."""
        at = bisect_right(starts, line) - 1
        found: list[int] = []
        while at >= 0 and definitions[at].end_line >= line and len(found) < 16:
            found.append(at)
            at -= 1
        return found

    seen = {at for line in _REDEFINED.findall(warnings) for at in around(int(line))[:1]}
    calls: defaultdict[int, list[Call]] = defaultdict(list)
    for name, mark, number in _REFERENCE.findall(listing):
        line = int(number)
        holders = around(line)
        if mark == "*":
            seen.update(at for at in holders if name in re.findall(r"[\w$]+", definitions[at].name))
            continue
        if len(holders) > 1:
            holders = [at for at in holders if _writes(definitions[at].body, name)]
        for at in holders:
            calls[at].append(Call(name, line - starts[at], line - starts[at]))
    return tuple(
        definitions[at]._replace(
            arity=(0, -1),
            body=Body(tuple(sorted(set(calls[at]), key=lambda call: (call.first, call.name)))),
            specifiers=(),
            signature="",
        )
        for at in sorted(seen)
    )


def _writes(body: Body | UnreadBody, name: str) -> bool:
    return isinstance(body, Body) and any(use[0] == name for uses in body for use in uses)


class CflowEngine:
    def __init__(self, timeout_s: float = 60) -> None:
        self._timeout_s = timeout_s
        self._syntax = SyntaxEngine()

    def fingerprint(self) -> str:
        return f"{_version(_program())}, reader 2, spans by {self._syntax.fingerprint()}"

    def summarise(self, data: bytes, language: str) -> FileSummary:
        program = _program()
        spans = self._syntax.summarise(data, language)
        if spans.failure:
            return spans
        with tempfile.TemporaryDirectory(prefix="vuleval-cflow-") as folder:
            Path(folder, _FILE).write_bytes(_LINE_MARKER.sub(b"", data))
            done = _run(program, [*_OPTIONS, _FILE], self._timeout_s, Path(folder))
        if done.timed_out or done.returncode:
            return FileSummary(spans.language, failure=TIMED_OUT if done.timed_out else CRASHED)
        definitions = _as_cflow_sees(spans.definitions, decode(done.stdout), decode(done.stderr))
        kept = {definition.start_byte for definition in definitions}
        lost = [(each.start_line, each.end_line) for each in spans.definitions if each.start_byte not in kept]
        return FileSummary(
            spans.language, definitions, includes=spans.includes, unparsed=tuple(sorted({*spans.unparsed, *lost}))
        )
