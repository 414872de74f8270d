"""Tells you how good a C/C++ vulnerability detector really is."""

from importlib import import_module
from typing import TYPE_CHECKING

from vuleval.core.version import __version__ as __version__

if TYPE_CHECKING:
    from vuleval.api import *  # noqa: F403


def __getattr__(name: str) -> object:
    # The names load on first use, so that the command starts quickly.
    api = import_module("vuleval.api")
    if name != "__all__" and name not in api.__all__:
        raise AttributeError(f"module 'vuleval' has no attribute '{name}'")
    return getattr(api, name)


def __dir__() -> list[str]:
    return [*import_module("vuleval.api").__all__, "__version__"]
