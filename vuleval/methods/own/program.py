"""Calls the program of a `cmd:` method, with its limits, its environment and its isolation."""

import io
import os
import site
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import FailureKind
from vuleval.core.secrets import scrubbed
from vuleval.methods.cards.params import require_positive
from vuleval.methods.own.command_line import CommandLine
from vuleval.methods.own.files import declared_paths, path_digest, script_modules, stamp
from vuleval.system import process
from vuleval.system.isolation import sandbox

# These came after the first release, and so count in a key only when they are changed.
LATER_PARAMS: Mapping[str, Any] = {"max_output_mb": 64.0, "network": False}
PARAMS: Mapping[str, Any] = {"timeout_s": 60.0, "ok_exits": [0], "env": [], "threshold": 0.5, **LATER_PARAMS}
# The defaults for a call that scans a whole tree.
SCAN_PARAMS: Mapping[str, Any] = {"timeout_s": 3600.0, "max_output_mb": 2000.0}
NOT_ISOLATED = "not isolated"


class Program:
    def __init__(self, setup: Setup, template: CommandLine, folder: Path) -> None:
        self._setup, self._params, self._template = setup, setup.params, template
        require_positive(self._params, "timeout_s", "max_output_mb")
        if any(type(code) is not int for code in self._params["ok_exits"]):
            raise UsageError("ok_exits must be a list of exit codes, such as [0, 1].")
        for name in self._params["env"]:
            if not isinstance(name, str) or name not in os.environ:
                raise UsageError('env must list the names of variables that are set, such as ["MY_API_KEY"].')
        self._program = template.program()
        named = [self._program, *(path for _, path in template.paths.values()), *declared_paths(self._params, folder)]
        self._paths = [*named, *(module for path in named for module in script_modules(path))]
        scripts = (path for path in self._paths if path.suffix in (".py", ".sh") or path == self._program)
        self._stamps = {path: stamp(path) for path in scripts}
        self._sandbox: sandbox.Sandbox | None = None
        self._lock = threading.Lock()

    def fingerprint(self) -> Mapping[str, Any]:
        if self._setup.isolation and (problem := sandbox.problem()):
            raise SetupError(f"--isolate on cannot work here: {problem}. Mend that, or pass --isolate off.")
        isolated = {"isolated": True} if self._setup.isolation else {}
        return {"files": [path_digest(path) for path in self._paths], **isolated}

    def notes(self) -> Sequence[str]:
        if self._setup.isolation:
            return ["isolated, with network" if self._params["network"] else "isolated"]
        return [NOT_ISOLATED] if self._setup.scans_trees else []

    def _check_scripts(self) -> None:
        for path, before in self._stamps.items():
            if stamp(path) != before:
                raise VulevalError(f"{path} changed during the run, which would mix two versions. Run it again.")

    def _call(self, arguments: Sequence[str], cwd: Path, stdout: IO[bytes]) -> None:
        """All that the call is given lies in the folder around `cwd`. Raises NoVerdict unless it ends well."""
        with tempfile.TemporaryDirectory(prefix="vuleval-", ignore_cleanup_errors=True) as name:
            scratch, command = Path(name).resolve(), [str(self._program), *arguments]
            for folder in ("home", "tmp"):
                (scratch / folder).mkdir()
            environment = process.plain_environment() | {
                "HOME": str(scratch / "home"),
                "TMPDIR": str(scratch / "tmp"),
                # Python would look for the user's packages under the empty home.
                "PYTHONUSERBASE": site.getuserbase(),
                "PYTHONDONTWRITEBYTECODE": "1",
                "GIT_CEILING_DIRECTORIES": str(cwd.parent),
            }
            if isolation := self._setup.isolation:
                with self._lock:
                    self._sandbox = self._sandbox or sandbox.Sandbox(isolation, self._paths, self._params["network"])
                command = self._sandbox.around(command, cwd, readable=cwd.parent, writable=scratch)
            finished = process.run_program(
                command,
                timeout_s=self._params["timeout_s"],
                max_output_mb=self._params["max_output_mb"],
                cwd=cwd,
                environment=environment | {name: os.environ[name] for name in self._params["env"]},
                sink=stdout,
            )
        self._check_scripts()
        self._check_end(finished, stdout)

    def _check_end(self, finished: process.Finished, stdout: IO[bytes]) -> None:
        if finished.timed_out:
            raise NoVerdict(FailureKind.TIMEOUT, f"it took more than {self._params['timeout_s']:g} s")
        if finished.overflowed:
            limit = self._params["max_output_mb"]
            raise NoVerdict(FailureKind.CUT_OFF, f"it printed more than {limit:g} MB (max_output_mb sets the limit)")
        if (code := finished.returncode) == 0:
            return
        stdout.seek(0)
        printed = any(chunk.strip() for chunk in iter(lambda: stdout.read(1 << 16), b""))
        # A program that exits 1 on findings often exits 1 on an error too, and then prints no result.
        if code not in self._params["ok_exits"] or not printed:
            stderr = self._without_secrets(io.BytesIO(finished.stderr)).read()
            said = stderr.decode(errors="replace").strip().splitlines()[-1:] or ["no message"]
            hint = f" (if that means findings, add --set 'ok_exits=[0,{code}]')" if code > 0 and printed else ""
            raise NoVerdict(FailureKind.CRASH, f"it exited {code}{hint}: {said[0][:200]}")

    def _without_secrets(self, output: IO[bytes]) -> IO[bytes]:
        """What it says is stored, and a tool may echo the key that it was given."""
        for name in self._params["env"]:
            if len(secret := os.environ[name]) >= 8 and not secret.startswith("/"):
                output.seek(0)
                output = io.BytesIO(output.read().replace(os.fsencode(secret), f"${name}".encode()))
        output.seek(0)
        # A short one may also be a part of the answer. It is taken out of a failure's detail alone, later.
        if long := [secret for secret in self._template.secrets if len(secret) >= 8]:
            return io.BytesIO(os.fsencode(scrubbed(os.fsdecode(output.read()), long)))
        return output
