"""Reads what a scanner says of a tree: SARIF, JSON lines or a JSON array. What cannot be read is a failed scan.

An output may have a million findings, so it is read as a stream, and equal texts are kept once.
"""

import codecs
import io
import json
import math
import posixpath
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import ijson

from vuleval.core.display import visible
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Failure, FailureKind, Reply
from vuleval.core.scans import LEVELS, Alarm, Scanned
from vuleval.methods.own import sarif

_LEVELS = {level: level for level in LEVELS} | {"none": "note", "info": "note", "low": "note"}
_LEVELS |= {"medium": "warning", "high": "error", "critical": "error"}
_USAGE = ("prompt_tokens", "output_tokens", "dollars")
_RESULT = "runs.item.results.item"
_LAST_LINE = 2**31 - 1
_EXAMPLE = '{"path": "src/a.c", "line": 12}'
_REMEMBERED = 1 << 16


def _unreadable(detail: str) -> NoVerdict:
    return NoVerdict(FailureKind.UNREADABLE, visible(detail))


def _number(value: Any) -> float | None:
    """Also one of numpy's, or one in quotes."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(value, bool) else None


def _line(value: Any) -> int | None:
    number = _number(value)
    return int(number) if number and number.is_integer() and 0 < number <= _LAST_LINE else None


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _cwe(text: str) -> str | None:
    found = re.search(r"(?i)(?:^\W*|\bcwe[-_ :]?)0*([1-9]\d{0,8})\b", text)
    return f"CWE-{found[1]}" if found else None


class Findings:
    """Gathers the findings of one scan. `root` is as for `read_alarms`."""

    def __init__(self, tree_paths: Collection[str], root: PurePath | str) -> None:
        self._tree_paths, self._root = tree_paths, PurePath(root)
        self._alarms: list[Alarm] = []
        self._usage: dict[str, float] = {}
        self._failed_files: dict[str, str] = {}
        self._path, self._text = map(lru_cache(_REMEMBERED), (self._in_tree, _storable))
        self._cwe = lru_cache(_REMEMBERED)(_cwe)

    @property
    def reply(self) -> Reply | None:
        prompt, output, dollars = map(self._usage.get, _USAGE)
        tokens = [None if count is None else int(count) for count in (prompt, output)]
        return Reply("", prompt_tokens=tokens[0], output_tokens=tokens[1], cost=dollars) if self._usage else None

    def scanned(self, scan_id: str) -> Scanned:
        # The cache refers back to this object, which would keep the findings until the next collection of garbage.
        alarms, self._alarms = self._alarms, []
        return Scanned(scan_id, alarms, self.reply, tuple(map(self._in_tree, self._failed_files)))

    def _in_tree(self, given: str) -> str:
        if given in self._tree_paths:
            return given
        path = given
        if given.lower().startswith("file:"):
            with suppress(ValueError):
                path = unquote(urlsplit(given, allow_fragments=False).path)
        path, top = path.replace("\\", "/"), f"{self._root}/"
        if self._root.is_absolute():
            path = "/" + posixpath.normpath(posixpath.join(top, path)).lstrip("/")
            return _storable(path.removeprefix(top) if path.startswith(top) else given)
        path = posixpath.normpath(path)
        _, named, inner = f"/{path}".partition(f"/{top}")
        return _storable(inner if named else path if path in self._tree_paths else given)

    def _place(self, item: Mapping[str, Any]) -> tuple[str | None, int | None]:
        path = item.get("path", item.get("file"))
        return self._path(str(path)) if path and isinstance(path, str | PurePath) else None, _line(item.get("line"))

    def _trace(self, steps: Any) -> tuple[tuple[str, int], ...]:
        """A step is an object like a finding, a pair, or `PATH:LINE`. One that names no place is left out."""
        places = []
        for step in steps if isinstance(steps, list | tuple) else ():
            pair = step.rsplit(":", 1) if isinstance(step, str) else step
            named = dict(zip(("path", "line"), pair, strict=False)) if isinstance(pair, list | tuple) else pair
            path, line = self._place(named) if isinstance(named, Mapping) else (None, None)
            places += [(path, line)] if path and line else []
        return tuple(places)

    def add_usage(self, usage: Any) -> None:
        """Several reports add up."""
        stated = {key: usage[key] for key in _USAGE if usage.get(key) is not None} if isinstance(usage, Mapping) else {}
        if usage and not stated:
            raise _unreadable(f"the usage is {reprlib.repr(usage)}, with none of {', '.join(_USAGE)}")
        for key, value in stated.items():
            if (number := _number(value)) is None or not 0 <= number < 2**53:
                raise _unreadable(f"the usage has {key} {reprlib.repr(value)}, not a number from 0 up")
            self._usage[key] = self._usage.get(key, 0) + number

    def add(self, item: Any, where: str) -> None:
        """A finding, a report of usage or both. Raises NoVerdict for anything else."""
        if not isinstance(item, Mapping) or not (item.keys() & {"path", "file", "line", "usage"} or item.get("error")):
            raise _unreadable(f"{where} is {reprlib.repr(item)}, not a finding like {_EXAMPLE}")
        if "usage" in item:
            self.add_usage(item["usage"])
        if item.get("error"):
            raise NoVerdict(FailureKind.CRASH, visible(f"it reports an error: {str(item['error'])[:200]}"))
        if not item.keys() & {"path", "file", "line"}:
            if nested := next((key for key, value in item.items() if isinstance(value, list)), None):
                raise _unreadable(f"{where} has a list under {reprlib.repr(nested)}; give each finding by itself")
            return
        score, level = _number(item.get("score")), _LEVELS.get(str(item.get("level") or "").lower())
        if score is None and item.get("score") is not None:
            raise _unreadable(f"{where} has the score {reprlib.repr(item['score'])}, not a finite number")
        if level is None and item.get("level"):
            raise _unreadable(f"{where} has the level {reprlib.repr(item['level'])}, not one of {', '.join(LEVELS)}")
        cwe, message, rule = item.get("cwe"), item.get("message"), item.get("rule")
        self._alarms.append(
            Alarm(
                *self._place(item),
                sarif.SCORES[level] if score is None and level else score,
                None if cwe is None else self._cwe(str(cwe)),
                None if message is None else self._text(str(message)),
                None if rule is None else self._text(str(rule)),
                level,
                self._trace(item.get("trace")),
            )
        )

    def add_all(self, items: Iterable[Any]) -> None:
        for number, item in enumerate(items, 1):
            self.add(item, f"finding {number}")

    def add_lines(self, lines: Iterable[str]) -> None:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    item = json.loads(line)
                except (ValueError, RecursionError):
                    problem = f"line {number} is neither part of a SARIF log nor JSON like {_EXAMPLE}"
                    raise _unreadable(f"{problem}: {line.strip()[:120]!r}") from None
                self.add(item, f"line {number}")

    def add_sarif(self, log: Mapping[str, Any], read: Callable[[str], bytes]) -> None:
        @lru_cache(8)
        def source(path: str) -> bytes | None:
            with suppress(OSError):
                return read(inner) if (inner := self._in_tree(path)) in self._tree_paths else None
            return None

        for run in log["runs"] if isinstance(log["runs"], list) else ():
            if isinstance(run, Mapping) and isinstance(properties := run.get("properties"), Mapping):
                self.add_usage(properties.get("usage"))
        for found in sarif.each_alarm(log, source, self._failed_files):
            steps = ((step.path, _line(step.line)) for step in found.trace)
            self._alarms.append(
                Alarm(
                    self._path(found.path) if found.path else None,
                    _line(found.line),
                    found.score,
                    self._text(found.cwes[0]) if found.cwes else None,
                    self._text(found.message) or None,
                    self._text(found.rule) or None,
                    _LEVELS[found.level],
                    tuple((self._path(path), line) for path, line in steps if path and line),
                )
            )


class _Output:
    """Can be read more than once. It may be in UTF-16, as PowerShell writes it, or quote code that is not UTF-8."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._file, self._encoding = file, json.detect_encoding(file.read(4))

    def as_utf8(self) -> Any:
        self._file.seek(0)
        # ijson would prefer `readinto`, which goes straight to the file.
        return SimpleNamespace(read=codecs.EncodedFile(self._file, "utf-8", self._encoding, errors="replace").read)

    def lines(self) -> Iterator[str]:
        self._file.seek(0)
        text = io.TextIOWrapper(self._file, self._encoding, errors="replace")
        try:
            yield from iter(text.readline, "")
        finally:
            text.detach()

    def form(self) -> str:
        """By its first value."""
        with suppress(ijson.JSONError, ValueError):
            for prefix, event, value in ijson.parse(self.as_utf8(), buf_size=256, multiple_values=True):
                if not prefix and event != "start_map" and (event != "map_key" or value == "runs"):
                    return {"start_array": "array", "map_key": "sarif"}.get(event, "lines")
        return "lines"

    def log(self) -> dict[str, Any]:
        """The SARIF log, whose results are read as they are asked for. Their rules may come after them."""
        rest, counts = ijson.ObjectBuilder(), []
        for prefix, event, value in ijson.parse(self.as_utf8()):
            if not prefix.startswith(_RESULT):
                rest.event(event, value)
                counts += [0] * (prefix == "runs.item" and event == "start_map")
            elif prefix == _RESULT and counts and event not in ("map_key", "end_map", "end_array"):
                counts[-1] += 1
        results = ijson.items(self.as_utf8(), _RESULT)
        for run, count in zip(rest.value["runs"] or () if counts else (), counts, strict=False):
            if isinstance(run, dict) and run.get("results") == []:
                run["results"] = islice(results, count)
        return rest.value


def is_blank(file: IO[bytes]) -> bool:
    text = _Output(file).as_utf8()
    return not any(chunk.strip() for chunk in iter(lambda: text.read(1 << 16), b""))


def read_alarms(
    data: bytes | IO[bytes],
    tree_paths: Collection[str],
    root: PurePath | str,
    scan_id: str = "",
    read: Callable[[str], bytes] | None = None,
) -> Scanned | Failure:
    """No output means no finding. A large one is best given as an open file.

    `root` is the tree's absolute path, or only its folder's name if it was scanned elsewhere. `read` gives a file of
    the tree, for a SARIF result that has an offset in place of a line.
    """
    found, output = Findings(tree_paths, root), _Output(io.BytesIO(data) if isinstance(data, bytes) else data)
    try:
        form = output.form()
        if form == "sarif":
            found.add_sarif(output.log(), read or (lambda path: Path(root, path).read_bytes()))
        elif form == "array":
            found.add_all(ijson.items(output.as_utf8(), "item"))
        else:
            found.add_lines(output.lines())
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        detail = visible(f"its output is not valid JSON: {str(error).splitlines()[0][:200]}")
        return Failure(scan_id, FailureKind.UNREADABLE, detail, found.reply)
    except NoVerdict as error:
        return Failure(scan_id, error.kind, error.detail, found.reply)
    return found.scanned(scan_id)
