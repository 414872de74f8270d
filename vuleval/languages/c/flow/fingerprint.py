"""What a graph depends on besides the function: the version of our rules, the lexer and the grammars."""

from vuleval.languages.c.syntax import fingerprint as syntax

# Change it whenever any function's graph changes. Every model that reads graphs is then trained again.
RULES = "825f461e9dbf"


def fingerprint() -> str:
    return f"{syntax.fingerprint()}, flow {RULES}"
