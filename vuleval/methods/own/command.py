"""Runs a user's program on each function, each call in a folder of its own."""

import io
import json
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Detector, NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind, Outcome, Sample
from vuleval.methods.own.answers import Shown, read_output
from vuleval.methods.own.command_line import CommandLine
from vuleval.methods.own.program import Program
from vuleval.system.process import in_threads
from vuleval.system.work_folder import FILE_TIME

_CONTEXT_FIELDS = ("kind", "path", "name", "start_line", "code", "call_lines")


class Command(Program, Detector):
    def __init__(self, setup: Setup, template: CommandLine, folder: Path) -> None:
        if "files" in template.uses:
            raise UsageError("{files} names the files to scan, so it needs --task scan --scope files. Or use {file}.")
        if "tree" in template.uses and not setup.whole_project:
            raise UsageError("{tree} shows more than the function, so it needs --task repo or --task scan.")
        super().__init__(setup, template, folder)
        self._one_function = bool(template.uses - {"tree", "path"})

    def fingerprint(self) -> Mapping[str, Any]:
        # Only a type depends on how the CWEs of a SARIF log are read.
        reader = {"sarif": 2} if self._setup.names_types else {}
        return {**super().fingerprint(), **reader}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        if self._setup.whole_project and not self._template.uses & {"tree", "context"}:
            self._setup.progress.warn("the command has no {context} or {tree}, so it sees each function alone.")
        # Functions share a call when nothing in the command tells them apart.
        calls = defaultdict(list)
        for sample in samples:
            tree = sample.origin.tree.id if sample.origin and sample.origin.tree else ""
            path = sample.origin.path if sample.origin and "path" in self._template.uses else ""
            calls[tree, sample.id if self._one_function else path, sample.trial].append(sample)
        yield from in_threads(self._judge, (calls[key] for key in sorted(calls)), self._setup.jobs)

    def _judge(self, samples: Sequence[Sample], stop: threading.Event) -> list[Outcome]:
        with tempfile.TemporaryDirectory(prefix="vuleval-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            values, shown = self._lay_out(samples, folder)
            lacking = {s.id for s in samples if shown.tree and s.origin and s.origin.path not in shown.tree_paths}
            if stop.is_set():
                raise CancelledError
            try:
                self._call(self._template.arguments(values), shown.tree or folder / "input", stdout := io.BytesIO())
                outcomes = read_output(self._without_secrets(stdout).read(), shown, self._params["threshold"])
            except NoVerdict as error:
                outcomes = [error.failure(sample.id) for sample in samples]
            except MemoryError:
                outcomes = [Failure(each.id, FailureKind.CRASH, "its output did not fit in memory") for each in samples]
        return [
            Failure(outcome.id, FailureKind.REJECTED, "the clone lacks its file") if outcome.id in lacking else outcome
            for outcome in outcomes
        ]

    def _lay_out(self, samples: Sequence[Sample], folder: Path) -> tuple[dict[str, str], Shown]:
        """Writes what the placeholders name. No name or time there depends on the sample."""
        sample, uses = samples[0], self._template.uses
        origin, file, tree = sample.origin, None, None
        (folder / "input").mkdir()
        values = {name: str(getattr(origin, name)) for name in uses - {"file", "context", "tree"}}
        if "file" in uses:
            file = folder / "input" / ("function.cpp" if sample.language == "c++" else "function.c")
            file.write_bytes(sample.code.encode(errors="replace") + b"\n")
        if "context" in uses:
            context = [{name: getattr(item, name) for name in _CONTEXT_FIELDS} for item in sample.context]
            (folder / "input" / "context.json").write_text(json.dumps(context), encoding="ascii")
        if "tree" in uses:
            assert origin and origin.tree
            tree = folder / "tree"
            tree.mkdir()
            origin.tree.export(tree)
        written = list(folder.rglob("*"))
        for path in written:
            os.utime(path, (FILE_TIME, FILE_TIME))
        paths = {str(path.relative_to(tree)) for path in written if tree and path.is_relative_to(tree) and path != tree}
        values |= {"file": str(file), "tree": str(tree), "context": str(folder / "input" / "context.json")}
        return values, Shown(samples, file, tree, paths, self._one_function)
