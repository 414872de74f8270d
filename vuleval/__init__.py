"""Tells you how good a C/C++ vulnerability detector really is."""

from typing import TYPE_CHECKING

from vuleval.core.version import __version__ as __version__

if TYPE_CHECKING:
    from vuleval.api import (
        Candidate,
        Dataset,
        Detector,
        Failure,
        FailureKind,
        LabelledQuery,
        LabelledSample,
        Retriever,
        Sample,
        Setup,
        Verdict,
        VulevalError,
        evaluate,
        load_dataset,
    )

__all__ = [
    "Candidate",
    "Dataset",
    "Detector",
    "Failure",
    "FailureKind",
    "LabelledQuery",
    "LabelledSample",
    "Retriever",
    "Sample",
    "Setup",
    "Verdict",
    "VulevalError",
    "evaluate",
    "load_dataset",
]


def __getattr__(name: str) -> object:
    # The names load on first use, so that the command starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'vuleval' has no attribute '{name}'")
    import vuleval.api

    return getattr(vuleval.api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
