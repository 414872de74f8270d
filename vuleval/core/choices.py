"""The values that an option may take, alike on the command line, in Python and in a sweep."""

import sys
from typing import Any

from vuleval.core.errors import UsageError, unknown_name

# Those that have a training part. `none` tests on everything.
SPLITS = ("time", "random", "project", "published")
TRUSTED, DOUBTFUL = "trusted", "doubtful"
PROTOCOLS = ("strict", "paper")
# The two kinds of ensemble, and the entry of their cards.
VOTE, STACK, ENSEMBLE = "vote", "stack", "ensemble"
DATE_ORDERS = ("dmy", "mdy", "ymd")
COUNTS, SEEDS = range(1, 2**63), range(2**32)

# A type, a range of whole numbers, or some names.
Kind = type | range | tuple[str, ...]
_WORDS = {str: "text in quotes", bool: "true or false", dict: "a table", float: "a number, such as 2.50"}
BUILTIN = "builtin"
ENGINES = (BUILTIN, "cflow")

# Keys and stored files hold this id, so it never changes. Users may still give it as the name.
_BUILTIN_ID = "tree-sitter"


def checked(name: str, value: Any, kind: Kind) -> Any:
    """No message quotes a value of the wrong type, as it may be a key in the wrong place."""
    if isinstance(kind, range):
        if type(value) is not int or value not in kind:
            most = "up" if kind.stop == COUNTS.stop else f"to {kind[-1]}"
            raise UsageError(f"'{name}' takes a whole number from {kind.start} {most}, without quotes.")
        return value
    if kind is float and type(value) in (int, float) and 0 <= value <= sys.float_info.max:
        return float(value)
    wanted = str if isinstance(kind, tuple) else kind
    if not isinstance(value, wanted) or kind is float or value == "":
        raise UsageError(f"'{name}' takes {_WORDS[wanted]}.")
    if isinstance(kind, tuple) and value not in kind:
        raise unknown_name(name, str(value), kind)
    return value


def engine_named(spelling: str) -> str:
    """The name to show, from a name or an id. An unknown one is left as it is."""
    return BUILTIN if spelling == _BUILTIN_ID else spelling


def engine_id(spelling: str) -> str:
    """The id to store, from a name or an id."""
    return _BUILTIN_ID if spelling == BUILTIN else spelling
