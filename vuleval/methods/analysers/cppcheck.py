"""Cppcheck: a flow-aware checker with a preprocessor of its own.

It says nothing about a function under an `#if` that it did not try, or whose head it did not recognise. So each body
gets a probe: a block with a planted fault, on the line of its opening brace. Where that is not reported, silence means
nothing.

A file gets its headers without a build. Each `#include` is pointed at a copy of the header that it most likely
means, or switched off. So no include folder has to be guessed, and the code cannot make the tool read a file outside
its tree. No line moves.

A constructor, destructor or conversion cut from its class is put in an empty one. That has no members, so
`selfInitialization` is off at function level.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import FailureKind, Finding, SourceTree
from vuleval.languages.c.comments import CLOSED_CHARACTER, CLOSED_COMMENT, CLOSED_STRING
from vuleval.languages.c.tokens import SPLICE, pattern
from vuleval.languages.c.words import CLASS_KEYS
from vuleval.methods.analysers.adapter import Analyser, FileReport, FileResult, Gap, ScannedFile, read_text
from vuleval.methods.cards.params import require_positive
from vuleval.system.process import Finished

HEADER_PREFIX = "header-"
_SPACE = rf"(?:[ \t\f\v]|{SPLICE}|{CLOSED_COMMENT})*+"
_DIRECTIVE = pattern(
    rf"""^(?P<start>{_SPACE}\#)(?P<space>{_SPACE})
    (?: (?:include_next|include|import)\b(?:[ \t]*(?:"(?P<quoted>[^"\n]*)"|<(?P<angled>[^>\n]*)>))?
      | (?:error|line|file|endfile)\b | (?=\d) )""",
    re.MULTILINE | re.VERBOSE,
)
# A project's own <stdint.h> is there for some other platform, and tools know the standard ones.
_STANDARD = re.compile(
    r"(?:assert|ctype|errno|fcntl|float|inttypes|limits|locale|math|setjmp|signal|std(?:arg|bool|def|int|io|lib)"
    r"|strings?|time|unistd|wchar)\.h|\w+"
)
PROBE_NAME = "vuleval_probe"
# Cppcheck reports this one even without its slow value flow analysis.
_PROBE = f"{{ int {PROBE_NAME}; {PROBE_NAME}++; }}"
_TOKEN = pattern(
    rf"//[^\n]*|{CLOSED_COMMENT}|#(?:{SPLICE}|[^\n])*|{CLOSED_STRING}|{CLOSED_CHARACTER}|(?P<code>\w+|::|\S)",
    re.UNICODE,
)
_SPECIFIERS = r"(?:(?:explicit|inline|virtual|constexpr|template < [^()]* >) )*"
_NEEDS_CLASS = re.compile(rf"{_SPECIFIERS}(?:operator \w|(?:~ )?(?P<name>\w+) \()")
# These have the severity `error`, but say that cppcheck gave up on a configuration.
_PARSE_ERRORS = {"syntaxError", "unknownMacro", "internalAstError", "preprocessorErrorDirective", "cppcheckLimit"}
# These may come half way through the checks, after a probe was reported.
_OWN_ERRORS = {"cppcheckError", "internalError", "instantiationError"}
# It compares the files of a batch with each other.
_ACROSS_FILES = "ctuOneDefinitionRuleViolation"
_TWIN = "probed"
_UNSEEN = NoVerdict(FailureKind.REJECTED, "cppcheck saw no such function in any #if configuration that it tried")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _redirected(text: str, target: Callable[[str, bool], str | None]) -> str:
    """`#error` goes too, as it mostly complains of a generated config.h, and `#line`, which would move findings."""

    def rewrite(found: re.Match[str]) -> str:
        name = found["quoted"] or found["angled"]
        file = target(name, bool(found["quoted"])) if name else None
        head = f'include "{file}"' if file else "warning "
        return found["start"] + head + "\\\n" * found["space"].count("\n")

    return _DIRECTIVE.sub(rewrite, text)


def _header(namesakes: Sequence[str], name: str, quoted: bool, includer: str) -> str | None:
    """The file beside the includer, or else the nearest whose path ends in `name`."""

    def distance(path: str) -> tuple[int, int, str]:
        shared = posixpath.commonprefix([path.split("/")[:-1], includer.split("/")[:-1]])
        return -len(shared), path.count("/"), path

    beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
    if quoted and beside in namesakes:
        return beside
    if not quoted and _STANDARD.fullmatch(name):
        return None
    ending = "/" + posixpath.normpath(name)
    fitting = [path for path in namesakes if f"/{path}".endswith(ending) and path != includer]
    return min(fitting, key=distance, default=None)


def with_headers(tree: SourceTree, path: str, text: str) -> tuple[str, dict[str, str]]:
    """The file's new text, and every header that it reaches by the name to give it in the file's folder."""
    by_name = defaultdict(list)
    for each in tree.paths():
        by_name[posixpath.basename(each)].append(each)
    copies: dict[str, str] = {}
    pending: list[tuple[str, str]] = []

    def target(includer: str, name: str, quoted: bool) -> str | None:
        header = _header(by_name[posixpath.basename(name)], name, quoted, includer)
        # A header that includes its includer would have been stopped by the guard, or by `#pragma once`.
        if header is None or header == path:
            return None
        copy = f"{HEADER_PREFIX}{opaque_id(header)}.h"
        if copy not in copies:
            copies[copy] = ""
            pending.append((header, copy))
        return copy

    text = _redirected(text, partial(target, path))
    # It grows as the headers' own includes are found.
    for header, copy in pending:
        with suppress(FileNotFoundError):
            copies[copy] = _redirected(read_text(tree, header), partial(target, header))
    return text, copies


def _head(text: str, start: int, stop: int) -> Iterator[re.Match[str]]:
    """A function's tokens up to the brace that opens its body, that one included. Types and tables may stand first."""
    depth, initialisers, previous, data = 0, False, "", False
    for found in _TOKEN.finditer(text, start, stop):
        if not (token := found["code"]):
            continue
        yield found
        initialisers |= token == ":" and depth == 0
        if depth == 0 and token in (*CLASS_KEYS, "=", ";", "("):
            data = token != ";" and (token != "(" or (data and previous in ("__attribute__", "__declspec")))
        if token == "{" and depth <= 0 and not data and not (initialisers and previous not in (")", "}", ".")):
            return
        depth += (token in "({") - (token in ")}")
        previous = token


def _spans(source: ScannedFile, text: str) -> Iterator[tuple[int, int]]:
    if not source.tree:
        yield 0, len(text)
        return
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for sample in source.samples:
        lines = source.lines_of(sample)
        start, stop = (starts[min(line, len(starts)) - 1] for line in (lines.start, lines.stop))
        # Its first line may begin with something else, such as the head of its class.
        yield max(start, text.find(sample.code, start, stop)), stop


def with_probes(source: ScannedFile, text: str) -> str:
    heads = (list(_head(text, *span)) for span in _spans(source, text))
    places = sorted({head[-1].end() for head in heads if head and head[-1][0] == "{"})
    return _PROBE.join(text[start:stop] for start, stop in zip([0, *places], [*places, len(text)], strict=True))


def within_class(code: str) -> str:
    """Cppcheck passes over a constructor, destructor or conversion that is cut from its class. No line moves."""
    head = " ".join(found[0] for found in _head(code, 0, len(code)))
    member = _NEEDS_CLASS.match(head)
    if not member or (member["name"] or "").startswith("__"):
        return code
    return f"struct {member['name'] or 'Enclosing'} {{ {code}\n}};"


class Cppcheck(Analyser):
    program = "cppcheck"
    scores: ClassVar[Mapping[str, float]] = {"error": 1.0, "warning": 0.5}
    needs_headers = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require_positive(setup.params, "function_configs", "file_configs")

    def prepare(self, source: ScannedFile) -> tuple[str, Mapping[str, str]]:
        text = source.text()
        probed = with_probes(source, text)
        if source.tree:
            # A probe in a callee would hide what it returns from its callers, so a real file's go in a twin.
            text, headers = with_headers(source.tree, source.path, text)
            probed, _ = with_headers(source.tree, source.path, probed)
            return text, {**headers, f"{_TWIN}.{source.suffix}": probed}
        probed = _redirected(probed, lambda name, quoted: None)
        return within_class(probed) if source.suffix == "cpp" else probed, {}

    def run(self, files: Sequence[str], folder: Path, **variables: str) -> Mapping[str, FileResult] | NoVerdict:
        results = super().run(files, folder, **variables)
        twin = f"./{_TWIN}{Path(files[0]).suffix}"
        if isinstance(results, NoVerdict) or not (folder / twin).exists():
            return results
        # Value flow is most of the work, and no probe needs it.
        twins = super().run([twin], folder, DISABLE_VALUEFLOW="1")
        real, probed = results[files[0]], twins if isinstance(twins, NoVerdict) else twins[twin]
        assert isinstance(real, FileReport)
        if isinstance(probed, NoVerdict):
            real.unreached = probed
        # The twin speaks for the real file unless cppcheck gave up on that in some other way.
        elif real.unreached is _UNSEEN or (real.unreached, real.gaps) == (probed.unreached, probed.gaps):
            real.reached, real.unreached = probed.reached, probed.unreached
        return results

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        params = self.setup.params
        real_files = self.setup.whole_project or self.setup.scans_trees
        configs = params["file_configs" if real_files else "function_configs"]
        # Without --inline-suppr, `cppcheck-suppress` comments do nothing. The platform is fixed so that verdicts do
        # not depend on the machine.
        options = ["--quiet", "--xml", "--platform=unix64", f"--max-configs={configs}"]
        # Or else the few configurations go to the headers' #ifs, which are for other compilers and platforms.
        options.append(f"--config-exclude={HEADER_PREFIX}")
        if not real_files:
            # The class that a lone constructor is put in has no members, so `size(size)` would be a false alarm.
            options.append("--suppress=selfInitialization")
        return [*options, *(["--enable=warning"] if params["warnings"] else []), *files]

    def read(self, finished: Finished, files: Sequence[str]) -> Mapping[str, FileResult] | NoVerdict:
        try:
            errors = ElementTree.fromstring(_CONTROL.sub("?", finished.stderr.decode(errors="replace")))
        except ElementTree.ParseError:
            return NoVerdict(FailureKind.CRASH, "cppcheck did not print its findings as XML")
        reports = {Path(file).name: FileReport(unreached=_UNSEEN) for file in files}
        for error in errors.iter("error"):
            # The first location is where the fault shows. The others lead up to it.
            place = next((location.attrib for location in error.iter("location")), {})
            name, line = Path(place.get("file", "")).name, int(place.get("line", 0))
            rule, severity, message = (error.get(key, "") for key in ("id", "severity", "msg"))
            if rule in _PARSE_ERRORS | _OWN_ERRORS:
                fault = NoVerdict(FailureKind.UNPARSABLE, f"cppcheck: {rule}: {message[:200]}")
                if name not in reports and len(files) > 1:
                    return fault
                report = reports.get(name) or reports[Path(files[0]).name]
                # A parse error costs a configuration: the function that holds it, and those that no other one reached.
                if report.unreached is _UNSEEN:
                    report.unreached = fault
                if rule in _OWN_ERRORS:
                    report.gaps.append(Gap(1, 2**31, fault))
                elif line and name in reports:
                    report.gaps.append(Gap(line, line, fault))
            elif name in reports and PROBE_NAME in message:
                reports[name].reached.add(line)
            elif name in reports and severity in self.scores and rule != _ACROSS_FILES:
                cwes = (f"CWE-{error.get('cwe')}",) if error.get("cwe") else ()
                reports[name].findings.append(Finding(rule, line, severity, cwes, message))
        return {file: reports[Path(file).name] for file in files}
