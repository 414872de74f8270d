"""Finds the class that a built-in card's `entry` names.

An entry is part of every key of its method, and users' cards repeat it, so it never changes. It names the module that
the adapter was first released in. When an adapter moves, its line here says where to.
"""

import importlib
from collections.abc import Callable

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Adapter, Setup

_MOVED = {
    "vuleval.detectors.analysers.binabsinspector": "vuleval.methods.analysers.binabsinspector",
    "vuleval.detectors.analysers.cppcheck": "vuleval.methods.analysers.cppcheck",
    "vuleval.detectors.analysers.flawfinder": "vuleval.methods.analysers.lexical",
    "vuleval.detectors.analysers.rats": "vuleval.methods.analysers.lexical",
    "vuleval.detectors.analysers.semgrep": "vuleval.methods.analysers.semgrep",
    "vuleval.detectors.baselines": "vuleval.methods.baselines",
    "vuleval.detectors.finetuned.adapter": "vuleval.methods.finetuned.adapter",
    "vuleval.detectors.graphs.adapter": "vuleval.methods.graphs.adapter",
    "vuleval.detectors.linear": "vuleval.methods.baselines",
    "vuleval.detectors.prompted.adapter": "vuleval.methods.llm.adapter",
    "vuleval.retrievers.chance": "vuleval.methods.baselines",
    "vuleval.retrievers.embedding": "vuleval.methods.retrievers.embedding",
    "vuleval.retrievers.lexical": "vuleval.methods.retrievers.lexical",
    "vuleval.retrievers.ranker.adapter": "vuleval.methods.retrievers.ranker.adapter",
    "vuleval.methods.agent.adapter": "vuleval.methods.agent.adapter",
}


def is_built_in(entry: str) -> bool:
    return entry.partition(":")[0] in _MOVED


def adapter_class(entry: str) -> Callable[[Setup], Adapter]:
    module, _, name = entry.partition(":")
    if found := getattr(importlib.import_module(_MOVED[module]), name, None):
        return found
    raise UsageError(f"{module} has no '{name}'. Name a function or a class in it.")
