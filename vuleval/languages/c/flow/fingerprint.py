"""What a graph depends on besides the function: the version of our rules, the lexer and the grammars."""

from vuleval.languages.c.syntax.fingerprint import grammars

# Change it whenever any function's graph changes. Every model that reads graphs is then trained again.
RULES = "825f461e9dbf"


def fingerprint() -> str:
    # The parser's own rules are left out: cutting files anew must not train every model again.
    return f"{grammars()}, rules e15e14209022, flow {RULES}"
