"""The names of the engines that find a file's functions and calls."""

BUILTIN = "builtin"
ENGINES = (BUILTIN, "cflow")

# Keys and stored files hold this id, so it never changes. Users may still give it as the name.
_BUILTIN_ID = "tree-sitter"


def engine_named(spelling: str) -> str:
    """The name to show, from a name or an id. An unknown one is left as it is."""
    return BUILTIN if spelling == _BUILTIN_ID else spelling


def engine_id(spelling: str) -> str:
    """The id to store, from a name or an id."""
    return _BUILTIN_ID if spelling == BUILTIN else spelling
