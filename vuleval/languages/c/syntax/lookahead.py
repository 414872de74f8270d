"""Looks at text that a scan has not reached. A chunk must take in all that was looked at, to be remembered."""

from vuleval.languages.c.syntax.blocks import Block, repaired
from vuleval.languages.c.syntax.stretches import Statement
from vuleval.languages.c.tokens import declaration_tokens, match_at, pattern, text_without, token_at
from vuleval.languages.c.words import STATEMENTS

_TO_ANY_BRACE = pattern(text_without("{}"))


class Lookahead:
    def __init__(self, text: str, start: int) -> None:
        self._text, self.seen = text, start

    def in_template_arguments(self, statement: Statement, brace: int) -> bool:
        """As in `template <class T, T N = T{}>`."""
        is_open = statement.tokens.count("<") > statement.tokens.count(">")
        return is_open and self.after_block(brace) in (">", ",", "&&", "|", ".")

    def after_block(self, brace: int) -> str:
        block = Block(self._text)
        if not block.read(brace):
            self.seen = len(self._text) + 1
            return ""
        self.seen = max(self.seen, block.seen)
        return self.two_tokens(block.resume)[0]

    def two_tokens(self, position: int) -> tuple[str, str]:
        """Nothing after a semicolon is looked at, so that the chunk may end there."""
        first = token_at(self._text, position)
        if first[1] == ";":
            self.seen = max(self.seen, first.end())
            return ";", ""
        second = token_at(self._text, first.end())
        self.seen = max(self.seen, second.end() + 1)
        return first[1], second[1]

    def holds_statements(self, brace: int) -> bool:
        end = match_at(_TO_ANY_BRACE, self._text, brace + 1).end()
        self.seen = max(self.seen, end + 1)
        return not STATEMENTS.isdisjoint(declaration_tokens(repaired(self._text, brace + 1, end, ())))
