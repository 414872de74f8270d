"""What an engine says about one file. It depends on the file's bytes and language alone, so it is kept by blob id.

`slice` and `deps` keep only a file's outline, with its repaired bodies as text, and ask a body for its calls to
certain names. In C these are found without the grammar if spelling leaves no doubt: every use of the name is
`name(...)` where neither a declarator nor a member can stand. Otherwise the whole body is parsed, once. Both ways
give the same calls.
"""

import string
import sys
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

from vuleval.languages.c.tokens import LETTER, pattern
from vuleval.languages.c.words import C_KEYWORDS, spelled, words_in

# Each name costs a pass over the body.
_LONGEST_BODY = 128 * 1024
_LONGEST_LOOK_BACK = 2000
_LONGEST_GAP = 160
_DEEPEST = 6

_IN_A_WORD = frozenset(string.ascii_letters + string.digits + "_$")
_BEFORE_A_CALL = frozenset("-+/%&|^~!?:<>=([;{})")
_FLAT = r"[^()\[\]{};\v]"
_GROUP = rf"[(\[]{_FLAT}*+[)\]]"
for _ in range(_DEEPEST - 1):
    _GROUP = rf"[(\[]{_FLAT}*+(?:{_GROUP}{_FLAT}*+)*+[)\]]"
_ARGUMENTS = pattern(rf"\s*+(?=\()({_GROUP})(?!\s*+\()")
_ARGUMENT = pattern(rf"[(,](?:\s*+([{LETTER}0-9]++)\s*+(?=[,)])|(?:[^()\[\],]++|{_GROUP})*+)")
_KEYWORD_AT_END = pattern(r"[^\w$](?:return|else|do)\Z")
_TYPE_AS_ARGUMENT = pattern(r"\*\s*+,")
# This reads the text backwards, so that a search starts only at a bracket.
_APPLIED = pattern(r"\(\s*+(?:\)\s*+)?([\w$]++)")
_SHOWS_CPP = pattern(r"(?<!\[\[)\b\w++\s*+::\s*+[A-Za-z_]")
# What is `written` for the `begin` and `end` that a loop over a range calls.
IMPLIED = "for"
# It begins the flag that holds a template's constraint, in which a backtick stands for a space.
CONDITION = "if:"
# It names the MacroUse of an include in a class or a namespace, and the field for an enum's unseen constants.
INCLUDED = "#include"


class Call(NamedTuple):
    """Something that is called in a function's or a macro's body."""

    # The last part of the name. For `PREFIX(scan)(x)` it is `PREFIX(scan)`; for `new T(x)` or `T t(x);` it is `T`.
    name: str
    # Lines of the call expression, as offsets from the first line of the definition that holds it.
    first: int
    last: int
    # One entry per argument: its text if that is one name or whole number, and otherwise "". None if unknown.
    arguments: tuple[str, ...] | None = None
    # `A::B` for `A::B::f()`, `::A` for `::A::f()`, and `::` for `::f()`.
    qualifier: str = ""
    # None unless this is a member call. Then the object with its `.` or `->`, or "" if that is too long to keep.
    receiver: str | None = None
    # In C++: its template arguments and its arguments, as in `<int>(a, 1)`, or "".
    # Here and in `receiver`, the function's own names are replaced, as `syntax/locals.py` says.
    written: str = ""
    # What `using` has brought into the block, set apart by spaces: `a::f` for this name, and `a::` for a namespace.
    usings: str = ""


class Signature(NamedTuple):
    """The types in the head of a C++ function. Summaries hold its `text`, which is small and quick to store."""

    returns: str
    parameters: tuple[str, ...] = ()
    # How many parameters have no default.
    fewest: int = 0
    # Such as `const`, `virtual` and a CONDITION; `special` for `template <>`, with `of_class` if the class is
    # what has the arguments. With `using`, `returns` is the name.
    flags: tuple[str, ...] = ()
    # The names of its template parameters; or if it is `special`, its template arguments.
    generics: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        head = self.returns, str(self.fewest), " ".join(self.flags), ";".join(self.generics)
        return sys.intern("\t".join(head + self.parameters))

    @property
    def constraint(self) -> str:
        return "".join([flag[len(CONDITION) :] for flag in self.flags if flag.startswith(CONDITION)]).replace("`", " ")


def inherits_constructors(used: str) -> bool:
    """As `using Base<T>::Base` does."""
    owner, _, name = used.rpartition("::")
    return owner.partition("<")[0].rpartition("::")[2] == name


@lru_cache(maxsize=1 << 15)
def signature_in(text: str) -> Signature:
    returns, fewest, flags, generics, *parameters = text.split("\t")
    listed = tuple(generics.split(";")) if generics else ()
    return Signature(returns, tuple(parameters), int(fewest), tuple(flags.split()), listed)


# Names, each with the offsets of the lines where it stands.
Mentions = tuple[tuple[str, tuple[int, ...]], ...]


class Body(NamedTuple):
    # Calls through a parameter or a local pointer are left out.
    calls: tuple[Call, ...]
    # The other names that it mentions and does not declare; any of them may be a macro that hides a call.
    mentions: Mentions = ()


class Code(NamedTuple):
    """A repaired body, with all else that its reading depends on."""

    source: str
    # The offset of its first line from the definition's.
    line: int
    parameters: tuple[tuple[str, str], ...]
    cpp: bool

    @property
    def shows_cpp(self) -> bool:
        return self.cpp or ("::" in self.source and _SHOWS_CPP.search(self.source) is not None)


@lru_cache(maxsize=16384)
def arguments_in(group: str) -> tuple[str, ...]:
    """`Call.arguments` of a list with its brackets, in which every comma outside inner brackets ends an argument."""
    return tuple(map(spelled, _ARGUMENT.findall(group))) if group[1:-1].strip() else ()


def _call_may_start(source: str, position: int) -> bool:
    """Whether a name here can be neither a member nor a declarator."""
    before = source[max(position - _LONGEST_GAP, 0) : position].rstrip()
    last = before[-1:]
    if last in _BEFORE_A_CALL:
        return last != ">" or (len(before) > 1 and before[-2] != "-")
    if last != ",":
        return _KEYWORD_AT_END.search(before[-7:]) is not None
    statement = source[max(position - _LONGEST_LOOK_BACK, 0) : position].rpartition(";")[2]
    return statement.count("(") > statement.count(")") and not _TYPE_AS_ARGUMENT.search(statement)


@dataclass
class UnreadBody:
    """What an outline has in place of a Body: text, kept until its calls are wanted. In a dataset, most never are.

    The grammar is needed to tell a call from a declaration, a member or a local pointer. A name in C that is only ever
    written as `name(…)`, in places where no declarator can stand, is none of these, so its spelling gives its calls.
    """

    code: Code
    # Set by whoever has the grammar read it.
    read: Body | None = field(default=None, compare=False, repr=False)
    _plain_calls: dict[str, list[Call] | None] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(words_in(self.code.source))

    @cached_property
    def is_plain(self) -> bool:
        """Whether any of its calls can be read without the grammar."""
        source = self.code.source
        is_c = not self.code.cpp and "::" not in source
        return is_c and source.isascii() and len(source) <= _LONGEST_BODY and source.startswith("{")

    @cached_property
    def applied(self) -> frozenset[str]:
        """The names that could be called here, as in `f(x)` or `(f)(x)`."""
        return frozenset(" ".join(_APPLIED.findall(self.code.source[::-1]))[::-1].split())

    def calls_to(self, name: str) -> list[Call] | None:
        """In a plain body. None if the name is used in any other way, so that only the grammar can tell."""
        if name not in self._plain_calls:
            self._plain_calls[name] = self._by_spelling(name)
        return self._plain_calls[name]

    def _by_spelling(self, name: str) -> list[Call] | None:
        source, line, parameters, _ = self.code
        if name in dict(parameters):
            return None
        if name in C_KEYWORDS:
            return []
        calls, counted, end = [], 0, 0
        while (start := source.find(name, end)) >= 0:
            end = start + len(name)
            if source[start - 1] in _IN_A_WORD or source[end : end + 1] in _IN_A_WORD:
                continue
            found = _ARGUMENTS.match(source, end)
            if not found or not _call_may_start(source, start):
                return None
            line, counted = line + source.count("\n", counted, start), start
            calls.append(Call(name, line, line + found[0].count("\n"), arguments_in(found[1])))
        return calls


class Definition(NamedTuple):
    """A function with a body. Lines count from 1, both ends included, and only a line feed ends one."""

    # Qualified in C++ (`ns::Pool::at`), without template arguments. A name made by a macro is `PREFIX(scan)`.
    name: str
    start_line: int
    end_line: int
    # The definition's own bytes, end excluded, as two functions may share a line.
    start_byte: int
    end_byte: int
    # Internal linkage: `static` outside a class, or in an unnamed namespace.
    static: bool
    # The fewest and the most arguments that it takes. The most is -1 if there is no limit or it is unknown.
    arity: tuple[int, int]
    body: Body | UnreadBody
    # The words before its name. One of them may be a macro for `static`, which only the project's headers can tell.
    specifiers: tuple[str, ...] = ()
    # In C++, the text of its Signature.
    signature: str = ""

    @property
    def calls(self) -> tuple[Call, ...]:
        if isinstance(self.body, UnreadBody):
            raise TypeError("this body has not been read, which must not pass for its having no calls")
        return self.body.calls


class Macro(NamedTuple):
    name: str
    line: int
    # None for an object-like macro. A variadic one ends with `__VA_ARGS__`, or with its own name for the rest.
    parameters: tuple[str, ...] | None
    # The replacement, as tokens.
    body: tuple[str, ...]


class Class(NamedTuple):
    name: str
    bases: tuple[str, ...]
    # (name, type) of each field, and of each constant of its plain enums.
    fields: tuple[tuple[str, str], ...]
    # (name, text of its Signature) of each method.
    methods: tuple[tuple[str, str], ...] = ()
    # The names of its template parameters.
    generics: tuple[str, ...] = ()
    # `class`, `struct`, `final`, `enum` or `enum class`.
    kind: str = "class"
    # The template arguments that it is a specialisation for.
    arguments: tuple[str, ...] = ()


# A call outside any function, which may define some: its scope with `::`, the macro, its arguments with their brackets,
# and its lines and bytes as in a Definition.
MacroUse = tuple[str, str, str, int, int, int, int]


class FileSummary(NamedTuple):
    language: str
    definitions: tuple[Definition, ...] = ()
    # Every `#define` outside `#if 0`, so one name may come several times.
    macros: tuple[Macro, ...] = ()
    # As written between the quotes or the angle brackets.
    includes: tuple[str, ...] = ()
    classes: tuple[Class, ...] = ()
    # Namespaces named by `using namespace`, each followed by a space and the namespace that this stands in, if any.
    usings: tuple[str, ...] = ()
    # Line spans that look like code but could not be read.
    unparsed: tuple[tuple[int, int], ...] = ()
    # Why the whole file was given up, as a fixed phrase.
    failure: str | None = None
    # (qualified new name, old name as written, template parameters) of each typedef, `using` and namespace alias.
    aliases: tuple[tuple[str, str, str], ...] = ()
    # In C++, outside classes: (qualified name, type) and (qualified name, text of its Signature).
    variables: tuple[tuple[str, str], ...] = ()
    prototypes: tuple[tuple[str, str], ...] = ()
    macro_uses: tuple[MacroUse, ...] = ()


class Engine(Protocol):
    """Says what a file defines and calls. One instance serves one thread, and may remember what it has seen."""

    def fingerprint(self) -> str:
        """Changes whenever a summary could. Raises SetupError if the engine cannot run here."""

    def summarise(self, data: bytes, language: str) -> FileSummary:
        """Never raises for bad input: that is a `failure` or an `unparsed` span."""
