"""Checks what this machine offers, without any network."""

import os
import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from vuleval.core.choices import BUILTIN, ENGINES
from vuleval.core.errors import SetupError
from vuleval.core.interfaces import Setup
from vuleval.core.resources import how_to_install
from vuleval.core.version import __version__
from vuleval.languages.c.engines.registry import open_engine
from vuleval.methods.cards.card import EXTRAS, Card
from vuleval.methods.registry import builtin_cards
from vuleval.system.git.places import clones_root
from vuleval.system.git.transfers import can_filter
from vuleval.system.isolation import sandbox
from vuleval.system.process import run_program

_PROBE = b"static int one(void) { return 1; }\nint two(void) { return one() + 1; }\n"


@dataclass(frozen=True)
class Diagnosis:
    name: str
    ok: bool
    detail: str
    required: bool = False


def _git() -> Diagnosis:
    if shutil.which("git") is None:
        return Diagnosis("git", False, "not on PATH. Install it, for example with: apt-get install git", required=True)
    done = run_program(["git", "--version"], timeout_s=30)
    said = (done.stdout or done.stderr).decode(errors="replace").strip()
    advice = "" if done.returncode or can_filter() else ". From 2.29 on, vuleval would download far less."
    return Diagnosis("git", done.returncode == 0, said + advice, True)


def _engine(name: str) -> Diagnosis:
    try:
        engine = open_engine(name)
        engine.fingerprint()
        found = [(item.name, [call.name for call in item.calls]) for item in engine.summarise(_PROBE, "c").definitions]
    except (SetupError, ImportError) as error:
        ok, detail = False, str(error)
    else:
        ok = found == [("one", []), ("two", ["one"])]
        detail = "reads a test file rightly" if ok else "misreads a test file. Install it again."
    return Diagnosis(f"{name} engine", ok, detail, required=name == BUILTIN)


def _program(card: Card) -> Diagnosis:
    try:
        found = card.build(Setup(card.resolve())).fingerprint()
    except SetupError as error:
        return Diagnosis(card.program, False, str(error))
    return Diagnosis(card.program, True, str(found.get(card.program, "found")))


def _extra(name: str) -> Diagnosis:
    try:
        return Diagnosis(f"{name} extra", True, ", ".join(f"{each} {metadata.version(each)}" for each in EXTRAS[name]))
    except metadata.PackageNotFoundError:
        return Diagnosis(f"{name} extra", False, how_to_install(name))


def _folder(name: str, path: Path, remedy: str) -> Diagnosis:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        return Diagnosis(name, False, f"{path} cannot be written. {remedy}", required=name == "workspace")
    return Diagnosis(name, True, f"{path}, {shutil.disk_usage(nearest).free / 2**30:.0f} GiB free")


def check_installation(workspace: Path) -> Iterator[Diagnosis]:
    yield Diagnosis("vuleval", True, f"{__version__} on Python {platform.python_version()}", required=True)
    yield _git()
    yield from map(_engine, ENGINES)
    yield from (_program(card) for card in builtin_cards("detector") if card.program)
    problem = sandbox.problem()
    yield Diagnosis("isolation", not problem, problem or "bubblewrap can isolate cmd: methods")
    yield from map(_extra, EXTRAS)
    yield _folder("workspace", workspace.absolute(), "Pass another with -w.")
    yield _folder("clones", clones_root(), "Only the clones that are there can be used, unless you set VULEVAL_CLONES.")
