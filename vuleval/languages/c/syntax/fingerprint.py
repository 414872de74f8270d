"""What a summary depends on besides the file: the version of our rules, and the grammars."""

from functools import cache
from importlib.metadata import version

# Change it whenever any file's tokens or summary change. Every dataset is then built again.
RULES = "b83f0c5a91de"


@cache
def grammars() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("tree-sitter", "tree-sitter-c", "tree-sitter-cpp"))


def fingerprint() -> str:
    return f"{grammars()}, rules {RULES}"
