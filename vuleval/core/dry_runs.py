"""Lets a dry run take the real path up to the first slow step, so that it cannot drift from what a run does."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_dry = ContextVar("dry", default=False)


class Pending(BaseException):
    """The step that a dry run stopped at. It is no error, and so passes every handler of errors."""


@contextmanager
def dry_run() -> Iterator[None]:
    token = _dry.set(True)
    try:
        yield
    finally:
        _dry.reset(token)


def is_dry() -> bool:
    return _dry.get()


def about_to(step: str) -> None:
    """Call it before a download or a build."""
    if is_dry():
        raise Pending(step)
