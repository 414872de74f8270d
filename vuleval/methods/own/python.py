"""Makes an adapter of a user's Python function, class or object."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import replace
from functools import cached_property
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector, NoVerdict, Retriever, Setup, TrainableDetector, TrainableRetriever
from vuleval.core.records import Candidate, Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.methods.own.answers import read_answer, read_decision, read_number
from vuleval.methods.own.loading import USER_ERRORS, describe, users_code
from vuleval.methods.own.program import NOT_ISOLATED

# Gives a block in which the files that the user's code opens are noted.
Watch = Callable[[], AbstractContextManager[object]]
_DONE = object()
_METHODS = {"detector": "predict", "retriever": "score"}


def is_function(target: Any, kind: str) -> bool:
    """Whether it is called with code, and not through the interface. Raises if it fits neither way."""
    if callable(getattr(target, _METHODS[kind], None)):
        return False
    if inspect.isclass(target) or not callable(target):
        name = getattr(target, "__name__", type(target).__name__)
        raise UsageError(f"'{name}' is not a {kind}: give a function, or a class with {_METHODS[kind]}().")
    return True


def accepts(function: Any, *arguments: object, **keywords: object) -> bool:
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

    def __init__(self, setup: Setup, function: Any, kind: str, marks: Mapping[str, Any], watch: Watch) -> None:
        self._setup, self._function, self._marks, self._watch = setup, function, marks, watch
        ours = ("version", "files", "threshold")
        self._keywords = {key: value for key, value in setup.params.items() if key not in ours}
        wanted = ["code"] if kind == "detector" else ["target", "candidate"]
        if not accepts(function, *wanted, **self._keywords):
            name = getattr(function, "__name__", "the function")
            raise UsageError(f"{name} must take the arguments ({', '.join([*wanted, *self._keywords])}).")

    def fingerprint(self) -> Mapping[str, Any]:
        return self._marks

    def notes(self) -> Sequence[str]:
        return [NOT_ISOLATED] if self._setup.scans_trees else []

    def _call(self, *texts: str) -> Any:
        with self._watch(), redirect_stdout(sys.stderr):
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

    def __init__(self, setup: Setup, target: Any, kind: str, marks: Mapping[str, Any], watch: Watch) -> None:
        self._setup, self._target, self._kind, self._marks, self._watch = setup, target, kind, marks, watch
        self._name = getattr(target, "__name__", type(target).__name__)

    @cached_property
    def _instance(self) -> Any:
        if not inspect.isclass(self._target):
            return self._target
        make: Any = self._target
        with self._watch(), users_code(f"{self._name}()"):
            if not accepts(make):
                return make(self._setup)
            return make(setup=self._setup) if "setup" in inspect.signature(make).parameters else make()

    def fingerprint(self) -> Mapping[str, Any]:
        if not hasattr(self._target, "fingerprint"):
            return self._marks
        with self._watch(), users_code(f"{self._name}.fingerprint()"):
            return {**self._marks, "own": digest(dict(self._instance.fingerprint()))}

    def notes(self) -> Sequence[str]:
        return [NOT_ISOLATED] if self._setup.scans_trees else []

    def fit(self, *parts: Sequence[object]) -> None:
        """A detector gets the training and the validation part, and a retriever the training queries."""
        if self._kind == "retriever" and not inspect.isclass(self._target):
            # It is trained once per fold, and what one fold's model learned must not reach the next.
            with users_code(f"copying {self._name}"):
                self._instance = copy.deepcopy(self._target)
        with self._watch(), users_code(f"{self._name}.fit()"):
            self._instance.fit(*parts)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        """After an exception, the unanswered samples are halved until the one to blame stands alone."""
        instance, answered = self._instance, set()
        stream = self._stream(instance, samples)
        while True:
            try:
                with self._watch(), redirect_stdout(sys.stderr):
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
            with self._watch(), redirect_stdout(sys.stderr):
                # A copy, so that sorting it in place cannot move scores to other candidates.
                scores = instance.score(target, tuple(candidates))
                if isinstance(scores, Failure):
                    return replace(scores, kind=FailureKind(scores.kind))
                return list(map(read_number, scores))
        except USER_ERRORS as error:
            return _failure(target.id, error)
