"""What a summary depends on besides the file: the version of our rules, and the grammars."""

from functools import cache
from importlib.metadata import version

# Change it whenever any file's tokens or summary change. Every dataset is then built again.
RULES = "7d41b9e2c6a3"


@cache
def grammars() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("tree-sitter", "tree-sitter-c", "tree-sitter-cpp"))


def fingerprint() -> str:
    return f"{grammars()}, rules {RULES}"
