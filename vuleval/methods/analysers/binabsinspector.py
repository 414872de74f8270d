"""BinAbsInspector: abstract interpretation of a compiled program, as a script of Ghidra. It never runs the program."""

import json
import re
import shutil
import struct
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.core.hashing import file_digest
from vuleval.core.interfaces import Detector, NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Sample, Verdict
from vuleval.methods.analysers.adapter import last_words
from vuleval.methods.cards.params import require_positive
from vuleval.system import process
from vuleval.system.process import in_threads

PROGRAM = "analyzeHeadless"
# x86, ARM, x86-64 and AArch64, as ELF numbers them.
_MACHINES = (3, 40, 62, 183)
_SHARED_OBJECT, _LOADED_SEGMENT = 3, 1
# It has no severities. What its solver finds ranks above the patterns of its other checkers.
_SOLVER_CWES = ("119", "125", "415", "416", "476", "787")
_SCORES = {"solver": 1.0, "checker": 0.5}
_REPORT = re.compile(r"CWE(\d+): (.*?)(?: @ (?:\w+:)?([0-9a-f]+))?(?: \[ .*\])?", re.S)
# After one of these it stops and Ghidra exits 0. Its other errors concern one call.
_GAVE_UP = ("Failed to analyze", "Failed to prepare", "Unsupported architecture", "Timeout at")

Located = list[tuple[int, Finding]]


def load_offset(content: bytes) -> int | NoVerdict:
    """What Ghidra adds to the file's own addresses: it moves a position-independent program away from 0."""
    if not re.match(rb"\x7fELF[\x01\x02][\x01\x02]", content):
        return NoVerdict(FailureKind.REJECTED, "the executable is not an ELF file")
    wide, order = content[4] == 2, "<" if content[5] == 1 else ">"
    header, segment = ("16xHH12xQ14xHH", "I12xQ") if wide else ("16xHH8xI10xHH", "I4xI")
    try:
        kind, machine, table, size, count = struct.unpack_from(order + header, content)
        segments = [struct.unpack_from(order + segment, content, table + size * at) for at in range(count)]
    except (struct.error, OverflowError):
        return NoVerdict(FailureKind.REJECTED, "the executable is cut short")
    if machine not in _MACHINES:
        return NoVerdict(FailureKind.REJECTED, "BinAbsInspector reads x86, x86-64, ARM and AArch64 only")
    moved = kind == _SHARED_OBJECT and (_LOADED_SEGMENT, 0) in segments
    return (0x100000 if wide else 0x10000) if moved else 0


def _records(output: str) -> Iterator[Mapping[str, Any]]:
    """Its log, which stands among Ghidra's own lines."""
    for line in output.split("\n"):
        with suppress(ValueError):
            record = json.loads(line)
            if isinstance(record, dict) and isinstance(record.get("message"), str):
                yield record


def read_log(finished: process.Finished, offset: int) -> Located | NoVerdict:
    """Each finding with its address in the file. Ghidra exits 0 even where the script never ran, or threw."""
    output = (finished.stdout + b"\n" + finished.stderr).decode(errors="replace")
    if "Cannot detect z3" in output:
        raise SetupError("BinAbsInspector cannot load Z3. Install its native library, or pass --set z3=false.")
    if finished.returncode or "Loaded config:" not in output or "SCRIPT ERROR" in output:
        return NoVerdict(FailureKind.CRASH, f"BinAbsInspector did not finish: {last_words(finished)}")
    found = []
    for record in _records(output):
        message = record["message"]
        if record.get("logger") != "CWE":
            if message.startswith(_GAVE_UP):
                return NoVerdict(FailureKind.REJECTED, f"BinAbsInspector: {message[:200]}")
        elif (report := _REPORT.fullmatch(message)) and report[3]:
            number, address = report[1], int(report[3], 16) - offset
            severity = "solver" if number in _SOLVER_CWES else "checker"
            finding = Finding(f"CWE{number}", None, severity, (f"CWE-{number}",), f"{report[2]} at {address:#x}")
            found.append((address, finding))
        else:
            return NoVerdict(FailureKind.UNREADABLE, f"a finding of BinAbsInspector has no address: {message[:120]!r}")
    return sorted(set(found), key=lambda item: (-_SCORES[item[1].severity], item[0], item[1].rule, item[1].message))


class BinAbsInspector(Detector):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        require_positive(setup.params, "timeout_s")

    def fingerprint(self) -> Mapping[str, Any]:
        """Read from the installation, as Ghidra takes seconds to start."""
        ghidra = Path(shutil.which(PROGRAM) or PROGRAM).resolve().parents[1] / "Ghidra"
        properties = ghidra / "application.properties"
        text = properties.read_text(encoding="utf-8", errors="replace") if properties.is_file() else ""
        if not (version := re.search(r"(?m)^application\.version=(\S+)", text)):
            raise SetupError(f"{properties} names no version. Put Ghidra's own 'support' folder on PATH.")
        own = [path for place in (".ghidra", ".config/ghidra") for path in (Path.home() / place).glob("*ghidra_*")]
        homes = [ghidra, *(path for path in own if f"ghidra_{version[1]}_" in path.name)]
        jars = [jar for home in homes for jar in home.glob("Extensions/BinAbsInspector*/lib/*.jar")]
        if not jars:
            raise SetupError(f"Ghidra {version[1]} lacks the BinAbsInspector extension. Install it in Ghidra.")
        return {PROGRAM: f"Ghidra {version[1]}", "extension": sorted(map(file_digest, jars))}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        programs = defaultdict(list)
        for sample in samples:
            if sample.executable:
                programs[sample.executable.content].append(sample)
            else:
                yield Failure(sample.id, FailureKind.MISSING, "the dataset has no executable for it")
        yield from in_threads(self._judge, programs.items(), self._setup.jobs)

    def _judge(self, program: tuple[bytes, list[Sample]], _: threading.Event) -> Iterator[Outcome]:
        content, samples = program
        found = self._analyse(content)
        if isinstance(found, NoVerdict):
            yield from (found.failure(sample.id) for sample in samples)
            return
        for sample in samples:
            assert sample.executable
            first, last = sample.executable.first_address, sample.executable.last_address
            own = tuple(each for address, each in found if first is None or last is None or first <= address <= last)
            yield Verdict(sample.id, bool(own), _SCORES[own[0].severity] if own else 0.0, findings=own)

    def _analyse(self, content: bytes) -> Located | NoVerdict:
        if isinstance(offset := load_offset(content), NoVerdict):
            return offset
        timeout_s, options = self._setup.params["timeout_s"], "@@-json -all"
        options += "" if self._setup.params["z3"] else " -disableZ3"
        with tempfile.TemporaryDirectory(prefix="vuleval-") as folder:
            file = Path(folder, "program")
            file.write_bytes(content)
            command = [PROGRAM, folder, "scan", "-import", str(file), "-postScript", "BinAbsInspector", options]
            finished = process.run_program(command, timeout_s=timeout_s, cwd=Path(folder))
        if finished.timed_out:
            return NoVerdict(FailureKind.TIMEOUT, f"BinAbsInspector took more than {timeout_s:g} s")
        if finished.overflowed:
            return NoVerdict(FailureKind.CUT_OFF, f"BinAbsInspector wrote more than {process.MAX_OUTPUT_MB} MB")
        return read_log(finished, offset)
