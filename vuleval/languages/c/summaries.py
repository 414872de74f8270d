"""What an engine says about one file. It depends on the file's bytes and language alone, so it is kept by blob id."""

from typing import NamedTuple, Protocol

from vuleval.languages.c.calls import Body, Call, UnreadBody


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
    # (name, type) of each field whose type is a name, seen through pointers, references and smart pointers.
    fields: tuple[tuple[str, str], ...]
    # (name, fewest arguments, most arguments) of methods that are only declared here; defaults stand nowhere else.
    methods: tuple[tuple[str, int, int], ...] = ()


class FileSummary(NamedTuple):
    language: str
    definitions: tuple[Definition, ...] = ()
    # Every `#define` outside `#if 0`, so one name may come several times.
    macros: tuple[Macro, ...] = ()
    # As written between the quotes or the angle brackets.
    includes: tuple[str, ...] = ()
    classes: tuple[Class, ...] = ()
    # Namespaces named by `using namespace`.
    usings: tuple[str, ...] = ()
    # Line spans that look like code but could not be read.
    unparsed: tuple[tuple[int, int], ...] = ()
    # Why the whole file was given up, as a fixed phrase.
    failure: str | None = None
    # In C++: (qualified new name, old name as written) of each typedef, `using A = B` and namespace alias.
    aliases: tuple[tuple[str, str], ...] = ()


class Engine(Protocol):
    """Says what a file defines and calls. One instance serves one thread, and may remember what it has seen."""

    name: str

    def fingerprint(self) -> str:
        """Changes whenever a summary could. Raises SetupError if the engine cannot run here."""

    def summarise(self, data: bytes, language: str) -> FileSummary:
        """Never raises for bad input: that is a `failure` or an `unparsed` span."""
