"""Runs a user's program on each function, each call in a folder of its own."""

import json
import os
import re
import shlex
import shutil
import site
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from vuleval.core.errors import SetupError, UsageError, VulevalError, unknown_name
from vuleval.core.interfaces import Detector, NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind, Outcome, Sample
from vuleval.core.secrets import hidden, scrubbed, secrets_in
from vuleval.methods.cards.params import require_positive
from vuleval.methods.own.answers import Shown, read_output
from vuleval.methods.own.files import declared_paths, named_path, path_digest, script_modules, stamp
from vuleval.system import process
from vuleval.system.process import in_threads

ORIGIN = frozenset({"path", "name", "start_line", "end_line"})
PLACEHOLDERS = frozenset({"file", "context", "tree", *ORIGIN})
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL = re.compile(r"\|\|?|&&|\d?>>?(?:&\d|/.*)?|<")
# These came after the first release, and so count in a key only when they are changed.
LATER_PARAMS: Mapping[str, Any] = {"max_output_mb": 64.0}
PARAMS: Mapping[str, Any] = {"timeout_s": 60.0, "ok_exits": [0], "env": [], "threshold": 0.5, **LATER_PARAMS}
# Every file that a call is given dates from the first day of 2000.
_FILE_TIME = 946_684_800
_CONTEXT_FIELDS = ("kind", "path", "name", "start_line", "code", "call_lines")


class CommandLine:
    """Relative paths count from `folder`. A call runs elsewhere, so they are made absolute."""

    def __init__(self, text: str, folder: Path) -> None:
        self._folder, self.secrets, shown = folder, secrets_in(text), f"cmd:{hidden(text)}"
        try:
            self._words = shlex.split(text)
        except ValueError as error:
            raise UsageError(f"{shown}: {str(error).lower()}. Check its quotes.") from None
        self.uses = {name for word in self._words for _, name in _PLACEHOLDER.findall(word) if name}
        for name in sorted(self.uses - PLACEHOLDERS):
            raise UsageError(f"{unknown_name('placeholder', name, PLACEHOLDERS)} Double the braces to keep them.")
        for word in filter(_SHELL.fullmatch, self._words):
            raise UsageError(f"{shown}: no shell runs it, so '{word}' cannot work. Put the command in a script.")
        if not self.uses & {"file", "tree"}:
            raise UsageError(f"{shown}: add {{file}} or {{tree}}, as in 'cmd:./scan {{file}}'.")
        if _PLACEHOLDER.search(self._words[0]):
            raise UsageError(f"{shown}: start with your program. The code under test is never run.")
        if {"tree", "context"} <= self.uses:
            raise UsageError(f"{shown}: use {{tree}} or {{context}}, not both. The tree holds all context.")
        # By place: what stands before the path in its word, such as `--rules=`, and the path.
        self.paths: dict[int, tuple[str, Path]] = {}
        for place, word in enumerate(self._words[1:], 1):
            option = re.match(r"-[\w-]+=|", word)[0]  # type: ignore[index]
            if path := named_path(word.removeprefix(option), folder):
                self.paths[place] = option, path

    def program(self) -> Path:
        word = self._words[0]
        found = named_path(word, self._folder) if "/" in word else shutil.which(word)
        if not found:
            hint = f"Write it as ./{word}." if (self._folder / word).is_file() else "Check its name and place."
            raise SetupError(f"cannot find '{word}' {f'from {self._folder}' if '/' in word else 'on PATH'}. {hint}")
        if not Path(found).is_file() or not os.access(found, os.X_OK):
            raise SetupError(f"{found} is not executable. Run chmod +x on it, or put its interpreter first.")
        return Path(found).absolute()

    def arguments(self, values: Mapping[str, str]) -> list[str]:
        """What follows the program. A value stays in its word, whatever it holds, and cannot become an option."""
        filled = []
        for place, word in enumerate(self._words[1:], 1):
            if place in self.paths:
                filled.append("".join(map(str, self.paths[place])))
                continue
            text = _PLACEHOLDER.sub(lambda found: values[found[2]] if found[2] else f"{{{found[1]}}}", word)
            filled.append(f"./{text}" if word.startswith("{") and text.startswith(("-", "@")) else text)
        return filled


class Command(Detector):
    def __init__(self, setup: Setup, template: CommandLine, folder: Path) -> None:
        self._setup, self._params, self._template = setup, setup.params, template
        require_positive(self._params, "timeout_s", "max_output_mb")
        if any(type(code) is not int for code in self._params["ok_exits"]):
            raise UsageError("ok_exits must be a list of exit codes, such as [0, 1].")
        for name in self._params["env"]:
            if not isinstance(name, str) or name not in os.environ:
                raise UsageError('env must list the names of variables that are set, such as ["MY_API_KEY"].')
        if "tree" in template.uses and not setup.whole_project:
            raise UsageError("{tree} shows more than the function, so it needs --task repo.")
        self._one_function = bool(template.uses - {"tree", "path"})
        self._program = template.program()
        named = [self._program, *(path for _, path in template.paths.values()), *declared_paths(self._params, folder)]
        self._paths = [*named, *(module for path in named for module in script_modules(path))]
        scripts = (path for path in self._paths if path.suffix in (".py", ".sh") or path == self._program)
        self._stamps = {path: stamp(path) for path in scripts}

    def fingerprint(self) -> Mapping[str, Any]:
        # Only a type depends on how the CWEs of a SARIF log are read.
        reader = {"sarif": 2} if self._setup.names_types else {}
        return {"files": [path_digest(path) for path in self._paths], **reader}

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
                outcomes = read_output(self._run(values, shown, folder), shown, self._params["threshold"])
            except NoVerdict as error:
                outcomes = [error.failure(sample.id) for sample in samples]
            except MemoryError:
                outcomes = [Failure(each.id, FailureKind.CRASH, "its output did not fit in memory") for each in samples]
        for path, before in self._stamps.items():
            if stamp(path) != before:
                raise VulevalError(f"{path} changed during the run, which would mix two versions. Run it again.")
        return [
            Failure(outcome.id, FailureKind.REJECTED, "the clone lacks its file") if outcome.id in lacking else outcome
            for outcome in outcomes
        ]

    def _lay_out(self, samples: Sequence[Sample], folder: Path) -> tuple[dict[str, str], Shown]:
        """Writes what the placeholders name. No name or time there depends on the sample."""
        sample, uses = samples[0], self._template.uses
        origin, file, tree = sample.origin, None, None
        for name in ("input", "home", "tmp"):
            (folder / name).mkdir()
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
            os.utime(path, (_FILE_TIME, _FILE_TIME))
        paths = {str(path.relative_to(tree)) for path in written if tree and path.is_relative_to(tree) and path != tree}
        values |= {"file": str(file), "tree": str(tree), "context": str(folder / "input" / "context.json")}
        return values, Shown(samples, file, tree, paths, self._one_function)

    def _run(self, values: Mapping[str, str], shown: Shown, folder: Path) -> bytes:
        environment = process.plain_environment() | {
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            # Python would look for the user's packages under the empty home.
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CEILING_DIRECTORIES": str(folder),
        }
        finished = process.run_program(
            [str(self._program), *self._template.arguments(values)],
            timeout_s=self._params["timeout_s"],
            max_output_mb=self._params["max_output_mb"],
            cwd=shown.tree or folder / "input",
            environment=environment | {name: os.environ[name] for name in self._params["env"]},
        )
        if finished.timed_out:
            raise NoVerdict(FailureKind.TIMEOUT, f"it took more than {self._params['timeout_s']:g} s")
        if finished.overflowed:
            limit = self._params["max_output_mb"]
            raise NoVerdict(FailureKind.CUT_OFF, f"it printed more than {limit:g} MB (max_output_mb sets the limit)")
        code, stdout, stderr = finished.returncode, *map(self._without_secrets, (finished.stdout, finished.stderr))
        # A program that exits 1 on findings often exits 1 on an error too, and then prints no result.
        if code != 0 and (code not in self._params["ok_exits"] or not stdout.strip()):
            said = stderr.decode(errors="replace").strip().splitlines()[-1:] or ["no message"]
            hint = f" (if that means findings, add --set 'ok_exits=[0,{code}]')" if code > 0 and stdout.strip() else ""
            raise NoVerdict(FailureKind.CRASH, f"it exited {code}{hint}: {said[0][:200]}")
        return stdout

    def _without_secrets(self, output: bytes) -> bytes:
        """A failure's detail is stored, and a tool may echo the key that it was given."""
        for name in self._params["env"]:
            if len(secret := os.environ[name]) >= 8 and not secret.startswith("/"):
                output = output.replace(os.fsencode(secret), f"${name}".encode())
        # A short one may also be a part of the answer. It is taken out of a failure's detail alone, later.
        if long := [secret for secret in self._template.secrets if len(secret) >= 8]:
            output = os.fsencode(scrubbed(os.fsdecode(output), long))
        return output
