"""What an engine says about one file. It depends on the file's bytes and language alone, so it is kept by blob id."""

from typing import NamedTuple, Protocol

# `quickly(Macro, fields)` makes a record in half the time that `Macro(*fields)` takes. It fills in no defaults.
quickly = tuple.__new__


class Call(NamedTuple):
    """Something that is called in a function's or a macro's body."""

    # The last part of the name. For `PREFIX(scan)(x)` it is `PREFIX(scan)`; for `new T(x)` or `T t(x);` it is `T`.
    name: str
    # Lines of the call expression, as offsets from the first line of the definition that holds it.
    first: int
    last: int
    # One entry per argument: its text if that is one name or whole number, and otherwise "". None if unknown.
    arguments: tuple[str, ...] | None = None
    # `A::B` for `A::B::f()`, and `::` for `::f()`.
    qualifier: str = ""
    # None unless this is a member call. Then `this`; `=T` if the object is declared in the function with type T;
    # `.name` if it is a name declared elsewhere, such as a field; or "" if nothing is known.
    # Fields may follow the last two: `.m.file` for `m->file->seek()`.
    receiver: str | None = None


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
    # Calls through a parameter or a local pointer are left out.
    calls: tuple[Call, ...]
    # The other names that the body mentions and does not declare; any of them may be a macro that hides a call.
    # Each is followed by the offsets of the lines where it stands.
    mentions: tuple[tuple[str, tuple[int, ...]], ...] = ()
    # The words before its name. One of them may be a macro for `static`, which only the project's headers can tell.
    specifiers: tuple[str, ...] = ()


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
