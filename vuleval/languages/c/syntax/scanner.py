"""Walks a file outside function bodies, following scopes and `#if` branches, and finds each definition's span.

It reads a chunk at a time. All that one chunk passes on to the next is a State, so a chunk can be remembered.
"""

from collections.abc import Callable

from vuleval.languages.c.summaries import INCLUDED, Body, Code, Definition, UnreadBody
from vuleval.languages.c.syntax.blocks import MAX_NESTING, Block, Repair, TooDeepError, repaired
from vuleval.languages.c.syntax.constraints import opens_requirements
from vuleval.languages.c.syntax.directives import ALTERNATIVE, OPENING, Directive, read_directive
from vuleval.languages.c.syntax.heads import FunctionHead, MacroHead, ScopeHead, read_head
from vuleval.languages.c.syntax.lookahead import Lookahead
from vuleval.languages.c.syntax.records import Recorder, macro_uses
from vuleval.languages.c.syntax.state import ClassMembers, Conditional, Findings, Nesting, Scope, State
from vuleval.languages.c.syntax.stretches import (
    Statement,
    Stretch,
    extended,
    old_style_head,
    statement_of,
    with_its_opening,
)
from vuleval.languages.c.tokens import declaration_tokens, match_at, pattern, skip_gap, text_without, token_at

_TO_EVENT = pattern(text_without("{};#"))
_TO_BRACE = pattern(text_without("{"))
# A file that is included into a table may have a macro call before a row.
_TABLE_ROW = pattern(r"""\{\s*+["'\d][^;]*+""")
_MAY_NAME = pattern("using|typedef|namespace")
# Each block that never closes costs a pass over the rest of the file.
_MOST_UNCLOSED = 8
_LONGEST_DECLARATION = 20_000


class Scanner:
    """Reads one chunk."""

    def __init__(self, text: str, start: int, state: State, read_body: Callable[[Code], Body | UnreadBody]) -> None:
        self._text, self._start, self._read_body = text, start, read_body
        self._cpp, self._scopes, self._conditionals = state.cpp, state.scopes, list(state.conditionals)
        self._pending: Stretch | None = None
        self._edits: list[Repair] = []
        self._counted = (start, 0)
        self._ahead = Lookahead(text, start)
        self._unclosed = 0
        # Where a block began that never closes, until the next definition shows that it is over.
        self._lost: int | None = None
        self._unparsed: list[tuple[int, int]] = []
        self.found = Findings()

    @property
    def state(self) -> State:
        return State(self._cpp, self._scopes, tuple(self._conditionals))

    def read(self, least: int) -> int | None:
        """Reads to the first place from `least` on where a State says everything. None if it needed the whole rest."""
        text, position = self._text, self._start
        while (event := match_at(_TO_EVENT, text, position).end()) < len(text):
            if text.find(")", position, event) >= 0:
                self._note_macro_uses(position, event)
            if text[event] == "#":
                position = self._directive(position, event)
                continue
            if text[event] == "{":
                position = self._open(position, event)
            elif text[event] == ";":
                position = self._end_statement(position, event)
            else:
                position = self._close(event)
            if position >= least and position >= self._ahead.seen and self._is_settled():
                end = position
                break
        else:
            end = None
            self._note_macro_uses(position, len(text))
            if self._lost is not None:
                self._unparsed.append((self._lost, len(text) - 1))
        self.found.unparsed = [(self.line(first), self.line(last)) for first, last in self._unparsed]
        return end

    def _is_settled(self) -> bool:
        # A State is hashed for every chunk, so it must be small.
        if len(self._scopes) * len(self._conditionals) > MAX_NESTING:
            return False
        earlier = (place for each in self._conditionals for place in (each.before, each.after) if place)
        return Nesting(self._scopes, self._pending).is_settled and all(place.is_settled for place in earlier)

    def line(self, position: int) -> int:
        """Counted from 0 at the chunk's start."""
        counted, line = self._counted
        if position >= counted:
            line += self._text.count("\n", counted, position)
        else:
            line -= self._text.count("\n", position, counted)
        self._counted = (position, line)
        return line

    def _saw_cpp(self) -> None:
        self._cpp = self._cpp or not any(each.tests_cpp for each in self._conditionals)

    def _note(self, directive: Directive, position: int) -> None:
        if macro := directive.macro:
            self.found.macros.append(macro._replace(line=self.line(position)))
        elif directive.include:
            self.found.includes.append(directive.include)

    def _note_macro_uses(self, start: int, event: int) -> None:
        for name, group, first, end in macro_uses(self._text, start, event):
            place = self.line(first), self.line(end - 1), first - self._start, end - self._start
            self.found.macro_uses.append((self._record().prefix, name, group, *place))

    def _directive(self, start: int, event: int) -> int:
        if self._text[start:event].strip(" \t\r\n") and skip_gap(self._text, start, event) < event:
            self._pending = extended(self._pending, self._text, start, event)
        directive, end = read_directive(self._text, event)
        if directive.dead:
            self._edits.append(Repair(event, end, drop=True))
        if directive.kind in OPENING:
            here = Nesting(self._scopes, self._pending)
            self._conditionals.append(Conditional(here, None, directive.dead, "__cplusplus" in directive.test))
            if len(self._conditionals) > MAX_NESTING:
                raise TooDeepError
        elif self._conditionals and (directive.kind in ALTERNATIVE or directive.kind == "endif"):
            before, after, dead, tests_cpp = self._conditionals.pop()
            if not dead:
                after = after or Nesting(self._scopes, self._pending)
                if after.pending is None or after.pending is before.pending:
                    after = Nesting(after.scopes, self._pending)
            if directive.kind == "endif":
                self._scopes, self._pending = after or before
            else:
                self._conditionals.append(Conditional(before, after, directive.dead, tests_cpp))
                self._scopes, self._pending = before
        else:
            self._note(directive, event)
            if directive.include and self._scopes and (prefix := self._record().prefix):
                line = self.line(event)
                self.found.macro_uses.append((prefix, INCLUDED, directive.include, line, line, 0, 0))
            if self._pending and self._pending.tokens and self._pending.last != "#" and not self._pending.depth:
                self._pending = extended(self._pending, self._text, event, event + 1)
        return end

    def _end_statement(self, start: int, event: int) -> int:
        text, pending = self._text, self._pending
        members = self._scopes[-1].members if self._scopes else None
        if _MAY_NAME.search(text, start, event) and self._record().new_names(declaration_tokens(text, start, event)):
            self._saw_cpp()
        if self._in_cpp() and start < event <= start + _LONGEST_DECLARATION:
            self._record().statement(statement_of(extended(pending, text, start, event)).tokens)
        elif members:
            members.unread.append(Stretch(pending, start, event))
        if members:
            self._forget_pending()
        elif pending or text.find(")", start, event) >= 0:
            # It may turn out to be part of a K&R head.
            self._pending = Stretch(pending, start, event)
        return event + 1

    def _record(self) -> Recorder:
        return Recorder(self.found, self._scopes)

    def _in_cpp(self) -> bool:
        return self._cpp or any(scope.head.kind in ("class", "namespace") for scope in self._scopes)

    def _close(self, event: int) -> int:
        self._pending = None
        if not self._scopes:
            self._unparsed.append((event, event))
            return event + 1
        (head, members), cpp = self._scopes[-1], self._in_cpp()
        if members and not members.closed and members.unread:
            self._record().postponed(self._text, cpp)
        self._scopes = self._scopes[:-1]
        if members and not members.closed and (cpp or members.methods or members.fields):
            members.closed = True
            self._record().type(head, members.fields, members.methods, self._ahead.two_tokens(event + 1))
        return event + 1

    def _forget_pending(self) -> None:
        """What came before is used up in every branch, so definitions cannot overlap."""
        self._pending = None
        for at, (before, after, *flags) in enumerate(self._conditionals):
            if before.pending or (after and after.pending):
                self._conditionals[at] = Conditional(Nesting(before.scopes), after and Nesting(after.scopes), *flags)

    def _open(self, start: int, brace: int) -> int:
        earlier = self._pending
        pending = extended(earlier, self._text, start, brace)
        if pending.last.startswith('"') and pending.tail[0] == "extern":
            self._forget_pending()
            return self._enter(ScopeHead("linkage"), brace)
        if pending.depth or (pending.in_initialisers and pending.ends_in_name):
            return self._pass_over(brace, pending, pending.ends_in_struct, "requires" not in (pending.tokens or ()))
        statement = with_its_opening(self._text, statement_of(pending))
        if opens_requirements(statement.tokens) or self._ahead.in_template_arguments(statement, brace):
            return self._pass_over(brace, pending, is_code=False)
        inside = self._scopes[-1] if self._scopes else None
        owner = (inside.head.name.rpartition("::")[2] or "?") if inside and inside.members else ""
        head = read_head(statement.tokens, owner, self._in_cpp())
        if not isinstance(head, FunctionHead) and len(statement.tokens) < 2:
            head, statement = old_style_head(self._text, pending) or (head, statement)
        adopted = 0
        if earlier and not pending.tokens:
            adopted = sum(each.before.pending is earlier for each in self._conditionals)
        self._forget_pending()
        if isinstance(head, MacroHead):
            function = FunctionHead(head.name, head.start, None, (), (0, -1), (), typed=False, cpp=self._in_cpp())
            head = function if self._ahead.holds_statements(brace) else ScopeHead("linkage")
        if isinstance(head, ScopeHead):
            return self._enum(head, brace) if head.kind.startswith("enum") else self._enter(head, brace)
        if head is None and self._in_cpp():
            self._record().statement(statement.tokens)
        if head is None or (self._lost is not None and not head.typed):
            return self._pass_over(brace, None, pending.ends_in_struct)
        if head.code is not None and ":" in statement.tokens[head.code :] and pending.ends_in_name:
            return self._pass_over(brace, pending._replace(in_initialisers=True))
        if (
            head.may_be_variable
            and not self._ahead.holds_statements(brace)
            and self._ahead.after_block(brace) in (";", ",")
        ):
            self._record().statement(statement.tokens)
            return self._pass_over(brace, None)
        return self._define(head, statement, brace, adopted, in_class=bool(owner))

    def _enter(self, head: ScopeHead, brace: int) -> int:
        if head.kind in ("class", "namespace"):
            self._saw_cpp()
        self._scopes += (Scope(head, ClassMembers() if head.kind in ("class", "struct") else None),)
        if len(self._scopes) > MAX_NESTING:
            raise TooDeepError
        return brace + 1

    def _enum(self, head: ScopeHead, brace: int) -> int:
        end = self._pass_over(brace, None, is_struct=True)
        if self._in_cpp():
            tokens = declaration_tokens(repaired(self._text, brace + 1, end, ()))
            self._record().enum(head, tokens, self._ahead.two_tokens(end), INCLUDED in self._text[brace:end])
        return end

    def _block(self, first: int, brace: int, adopted: int = 0) -> Block | None:
        block = Block(self._text)
        if not block.read(brace, adopted):
            self._unclosed += 1
            self._ahead.seen = len(self._text) + 1
            self._lost = first if self._lost is None else self._lost
            return None
        for note in block.notes:
            self._note(*note)
        del self._conditionals[max(len(self._conditionals) - block.ended, 0) :]
        self._conditionals += [Conditional(Nesting(self._scopes))] * len(block.open)
        if len(self._conditionals) > MAX_NESTING:
            raise TooDeepError
        self._edits += block.edits
        self._ahead.seen = max(self._ahead.seen, block.seen)
        return block

    def _after_unclosed(self, brace: int) -> int:
        self._pending = None
        return brace + 1 if self._unclosed < _MOST_UNCLOSED else len(self._text)

    def _pass_over(self, brace: int, pending: Stretch | None, is_struct: bool = False, is_code: bool = True) -> int:
        """Skips a block that is no function's body. If it holds statements, they are code that goes unread."""
        block = self._block(brace, brace)
        if block is None:
            return self._after_unclosed(brace)
        self._pending = pending and extended(pending, self._text, block.end - 1, block.end)
        if is_code and self._text.find(";", brace, block.end) >= 0:
            source = repaired(self._text, brace, block.end, [edit for edit in block.edits if edit.drop])
            if ";" in source and ("(" in source or not is_struct):
                self._unparsed.append((brace, block.end - 1))
        return block.resume

    def _handlers(self, block: Block) -> Block:
        """The last `catch` of a function whose whole body is a `try`."""
        while True:
            following = token_at(self._text, block.resume)
            self._ahead.seen = max(self._ahead.seen, following.end() + 1)
            if following[1] != "catch":
                return block
            brace = match_at(_TO_BRACE, self._text, following.end()).end()
            if not (handler := self._block(brace, brace)):
                return block
            block = handler

    def _define(self, head: FunctionHead, statement: Statement, brace: int, adopted: int, in_class: bool) -> int:
        start = statement.position(self._text, head.start)
        block = self._block(start, brace, adopted)
        if block is None:
            return self._after_unclosed(brace)
        if self._lost is not None:
            self._unparsed.append((self._lost, max(self._text.rfind("\n", self._lost, start), self._lost)))
            self._lost = None
        if head.code is not None and statement.tokens[head.code] == "try":
            block = self._handlers(block)
        code_start = brace if head.code is None else statement.position(self._text, head.code)
        first_line = self.line(start)
        # A lambda among a constructor's initialisers was passed over, and is read now.
        while self._unparsed and self._unparsed[-1][0] >= start:
            self._unparsed.pop()
        source = repaired(self._text, code_start, block.end, self._edits)
        self._edits = []
        if _TABLE_ROW.fullmatch(source):
            return block.resume
        code = Code(source, self.line(code_start) - first_line, head.variables, head.cpp or in_class)
        if code.shows_cpp:
            self._saw_cpp()
        member = in_class and "friend" not in head.specifiers
        scopes = [scope.head for scope in self._scopes if member or not scope.members]
        signature = self._record().method(head.name, head.signature) if member and head.signature else head.signature
        self.found.definitions.append(
            Definition(
                name="::".join([*(scope.name for scope in scopes if scope.name), head.name]),
                start_line=first_line,
                end_line=self.line(block.end - 1),
                start_byte=start - self._start,
                end_byte=block.end - self._start,
                static=("static" in head.specifiers and not in_class) or ScopeHead("namespace") in scopes,
                arity=head.arity,
                body=self._read_body(code),
                specifiers=head.specifiers,
                signature=signature,
            )
        )
        return block.resume
