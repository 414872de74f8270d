"""Imports a user's Python function, class or object as it now is on disk, and makes an adapter of it."""

import copy
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from vuleval.core.display import visible
from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.hashing import digest, file_digest
from vuleval.core.interfaces import Detector, NoVerdict, Retriever, Setup, TrainableDetector, TrainableRetriever
from vuleval.core.records import Candidate, Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.methods.own.answers import read_answer, read_decision, read_number
from vuleval.methods.own.files import local_modules

# A user's call of sys.exit() must not end a run as if it had gone well.
USER_ERRORS = (Exception, SystemExit)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_OURS = f"{Path(__file__).parents[2]}/"
# The digest of the sources that each module was last imported from.
_imported_from: dict[str, str] = {}
_DONE = object()
_METHODS = {"detector": "predict", "retriever": "score"}


def describe(error: BaseException) -> str:
    """The error, with the deepest line of the user's own code."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_OURS)]
    frames = [frame for frame in frames if not frame.filename.startswith(("<frozen", *_INSTALLED))] or frames
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    if isinstance(error, SyntaxError | ModuleNotFoundError) and frames and frames[-1].filename.startswith("<frozen"):
        place = ""
    return visible(f"{type(error).__name__}{place}: {str(error)[:200]}")


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """For a step that no single sample can be blamed for. Prints go to stderr, as stdout is for results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except VulevalError:
        raise
    except USER_ERRORS as error:
        raise SetupError(f"{what} failed: {describe(error)}") from error


def _forget_stale(sources: Mapping[str, Path], now: str) -> None:
    """A key names the files on disk, so neither an earlier import nor its bytecode may stand in for them."""
    for name, source in sources.items():
        library = str(source).startswith(_INSTALLED) or name.partition(".")[0] in sys.stdlib_module_names
        if not library and _imported_from.get(name) != now:
            sys.modules.pop(name, None)
            # Python trusts bytecode after an edit that keeps the size and falls in the same second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(source))).unlink()
            _imported_from[name] = now


def load(reference: str, folder: Path | None) -> tuple[Any, str]:
    """What `module:name` names, and the digest of its sources. The module is looked for in `folder` first."""
    module, _, name = reference.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise UsageError(f"py:{reference}: write it as py:MODULE:NAME, such as py:mine:detect for a file mine.py.")
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        raise UsageError(f"py:{reference}: Python has a module '{top}' of its own. Rename your file.")
    if folder:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    with users_code(f"importing {module}"):
        roots = [folder] if folder else []
        sources = local_modules([module], roots)
        if module not in sources and (spec := importlib.util.find_spec(top)):
            places = spec.submodule_search_locations or filter(None, [spec.origin])
            sources = local_modules([module], [*roots, *(Path(place).parent for place in places)])
        now = digest({key: file_digest(source) for key, source in sources.items()})
        _forget_stale(sources, digest([now, str(folder)]))
        found = importlib.import_module(module)
    file = getattr(found, "__file__", None)
    try:
        target = reduce(getattr, name.split("."), found)
    except AttributeError:
        raise UsageError(f"{file or module} has no '{name}'. Name a function or a class in it.") from None
    # A compiled module has no source to follow.
    return target, digest([now, file_digest(Path(file))]) if file and module not in sources else now


def is_function(target: Any, kind: str) -> bool:
    """Whether it is called with code, and not through the interface. Raises if it fits neither way."""
    if callable(getattr(target, _METHODS[kind], None)):
        return False
    if inspect.isclass(target) or not callable(target):
        name = getattr(target, "__name__", type(target).__name__)
        raise UsageError(f"'{name}' is not a {kind}: give a function, or a class with {_METHODS[kind]}().")
    return True


def _accepts(function: Any, *arguments: object, **keywords: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:
        # A compiled function may have no signature.
        pass
    return True


def _failure(key: str, error: BaseException) -> Failure:
    if isinstance(error, NoVerdict):
        return error.failure(key)
    return Failure(key, FailureKind.CRASH, describe(error))


class PythonFunction(Detector, Retriever):
    """A detector gets the code, and a retriever the code of the target and of one candidate."""

    def __init__(self, setup: Setup, function: Any, kind: str, marks: Mapping[str, Any]) -> None:
        self._setup, self._function, self._marks = setup, function, marks
        ours = ("version", "files", "threshold")
        self._keywords = {key: value for key, value in setup.params.items() if key not in ours}
        wanted = ["code"] if kind == "detector" else ["target", "candidate"]
        if not _accepts(function, *wanted, **self._keywords):
            name = getattr(function, "__name__", "the function")
            raise UsageError(f"{name} must take the arguments ({', '.join([*wanted, *self._keywords])}).")

    def fingerprint(self) -> Mapping[str, Any]:
        return self._marks

    def _call(self, *texts: str) -> Any:
        with redirect_stdout(sys.stderr):
            return self._function(*texts, **self._keywords)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for sample in samples:
            try:
                yield read_answer(sample.id, self._call(sample.text), self._setup.params["threshold"])
            except USER_ERRORS as error:
                yield _failure(sample.id, error)

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float] | Failure:
        try:
            return [read_number(self._call(target.code, candidate.code)) for candidate in candidates]
        except USER_ERRORS as error:
            return _failure(target.id, error)


def _cleaned(outcome: Outcome) -> Outcome:
    """With Python's own types in place of numpy's, so that it can be stored."""
    try:
        if isinstance(outcome, Failure):
            return replace(outcome, kind=FailureKind(outcome.kind), detail=str(outcome.detail))
        return replace(
            outcome,
            predicted=read_decision(outcome.predicted),
            score=None if outcome.score is None else read_number(outcome.score),
            truncated=bool(outcome.truncated),
            lines=tuple(map(int, outcome.lines)),
        )
    except (NoVerdict, TypeError, ValueError) as error:
        return Failure(outcome.id, FailureKind.UNREADABLE, str(error))


class PythonObject(TrainableDetector, TrainableRetriever):
    """A class or an instance with the detector or retriever interface, of which `fingerprint` is optional."""

    def __init__(self, setup: Setup, target: Any, kind: str, marks: Mapping[str, Any]) -> None:
        self._setup, self._target, self._kind, self._marks = setup, target, kind, marks
        self._name = getattr(target, "__name__", type(target).__name__)

    @cached_property
    def _instance(self) -> Any:
        if not inspect.isclass(self._target):
            return self._target
        make: Any = self._target
        with users_code(f"{self._name}()"):
            if not _accepts(make):
                return make(self._setup)
            return make(setup=self._setup) if "setup" in inspect.signature(make).parameters else make()

    def fingerprint(self) -> Mapping[str, Any]:
        if not hasattr(self._target, "fingerprint"):
            return self._marks
        with users_code(f"{self._name}.fingerprint()"):
            return {**self._marks, "own": digest(dict(self._instance.fingerprint()))}

    def fit(self, *parts: Sequence[object]) -> None:
        """A detector gets the training and the validation part, and a retriever the training queries."""
        if self._kind == "retriever" and not inspect.isclass(self._target):
            # It is trained once per fold, and what one fold's model learned must not reach the next.
            with users_code(f"copying {self._name}"):
                self._instance = copy.deepcopy(self._target)
        with users_code(f"{self._name}.fit()"):
            self._instance.fit(*parts)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        """After an exception, the unanswered samples are halved until the one to blame stands alone."""
        instance, answered = self._instance, set()
        stream = self._stream(instance, samples)
        while True:
            try:
                with redirect_stdout(sys.stderr):
                    outcome = next(stream, _DONE)
            except VulevalError:
                raise
            except USER_ERRORS as error:
                crash = describe(error)
                break
            if outcome is _DONE:
                return
            if not isinstance(outcome, Verdict | Failure):
                raise VulevalError(f"{self._name}.predict() gave a {type(outcome).__name__}. Yield a vuleval.Verdict.")
            answered.add(outcome.id)
            yield _cleaned(outcome)
        left = [sample for sample in samples if sample.id not in answered]
        if len(samples) == len(left) == 1:
            yield Failure(left[0].id, FailureKind.CRASH, crash)
            return
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            yield from self.predict(half)

    @staticmethod
    def _stream(instance: Any, samples: Sequence[Sample]) -> Iterator[Any]:
        yield from instance.predict(list(samples))

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float] | Failure:
        instance = self._instance
        try:
            with redirect_stdout(sys.stderr):
                # A copy, so that sorting it in place cannot move scores to other candidates.
                scores = instance.score(target, tuple(candidates))
                if isinstance(scores, Failure):
                    return replace(scores, kind=FailureKind(scores.kind))
                return list(map(read_number, scores))
        except USER_ERRORS as error:
            return _failure(target.id, error)


def adapt(setup: Setup, target: Any, kind: str, marks: Mapping[str, Any]) -> PythonFunction | PythonObject:
    """`marks` is what identifies the user's code in a run's key."""
    adapter = PythonFunction if is_function(target, kind) else PythonObject
    return adapter(setup, target, kind, marks)
