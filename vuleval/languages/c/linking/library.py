"""The types that the C++ library's containers, pointers and functions give, so that a chain of calls can go on."""

from collections.abc import Sequence

from vuleval.languages.c.linking.types import UNKNOWN, Family, Type, number
from vuleval.languages.c.words import words

INT, BOOL, SIZE, CHAR = number("int"), number("bool"), number("unsigned long"), number("char")
STRING = Type(Family.LIBRARY, "string")

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
# As on 64-bit Linux.
NUMBERS = (
    {name: name for name in ("bool", "char", "signed char", "float", "double", "long double", "void")}
    | {name: name for name in words("wchar_t char8_t char16_t char32_t")}
    | {sign + name: sign + name for name in (*_WIDTHS.values(), "long long") for sign in ("", "unsigned ")}
    | {f"uint{bits}_t": f"unsigned {name}" for bits, name in _WIDTHS.items()}
    | {f"int{bits}_t": "signed " * (bits == 8) + name for bits, name in _WIDTHS.items()}
    | dict.fromkeys(words("size_t uintptr_t uintmax_t"), "unsigned long")
    | dict.fromkeys(words("ssize_t ptrdiff_t intptr_t intmax_t off_t time_t streamsize"), "long")
)
SMALL_NUMBERS = frozenset(("bool", "char", "signed char", "unsigned char", "short", "unsigned short", "wchar_t"))

STRINGS = words("string string_view wstring wstring_view u16string u32string")
POINTERS = words("unique_ptr shared_ptr auto_ptr intrusive_ptr scoped_ptr weak_ptr")
_MAPS = words("map multimap unordered_map unordered_multimap")
_SETS = words("set multiset unordered_set unordered_multiset")
_ROWS = words("vector list deque array span forward_list initializer_list stack queue priority_queue valarray")
CONTAINERS = _MAPS | _SETS | _ROWS
# They mean the library's where a project that does not define them writes them without `std::`.
NAMES = (
    STRINGS | POINTERS | CONTAINERS | words("pair tuple optional function ostream istream stringstream ostringstream")
)

_SIZES = words("size length count capacity max_size")
_ELEMENTS = words("front back at top operator[] emplace_back emplace_front")
_POSITIONS = words("begin end rbegin rend find lower_bound upper_bound erase")
_CONST_POSITIONS = words("cbegin cend crbegin crend")
_LIKE_THEIR_FIRST = words("min max clamp abs next prev find find_if find_if_not lower_bound upper_bound exchange")


def named(name: str, arguments: tuple[Type, ...]) -> Type:
    """Aliases such as `decay_t<T>` make one type of another."""
    kind = Type(Family.LIBRARY, name, arguments)
    return _transformed(name[:-2], kind) if arguments and name.endswith("_t") else kind


def _transformed(name: str, trait: Type) -> Type:
    given = trait.argument(0)
    if name in ("decay", "remove_cvref"):
        return given.copied()
    if name in ("remove_const", "remove_cv"):
        return given if given.reference else given.copied()
    if name in ("underlying_type", "make_signed", "make_unsigned"):
        return number("")
    return {"remove_reference": given._replace(reference=""), "enable_if": trait.argument(1)}.get(name, UNKNOWN)


def _iterator(element: Type) -> Type:
    return Type(Family.LIBRARY, "iterator", (element,))


def element_of(container: Type) -> Type:
    if container.name in STRINGS:
        return (CHAR if container.name.startswith("s") else number("wchar_t")).placed(container.const)
    if container.name in _MAPS:
        return Type(Family.LIBRARY, "pair", (container.argument(0).placed(True), container.argument(1))).placed(
            container.const
        )
    if container.name in _SETS | _ROWS:
        return container.argument(0).placed((container.const and container.name != "span") or container.name in _SETS)
    return UNKNOWN


def member_type(owner: Type, name: str) -> Type:
    if name == "type":
        return _transformed(owner.name, owner)
    if name.endswith("iterator"):
        return _iterator(element_of(owner._replace(const=name.startswith("const"))))
    if name in ("value_type", "reference", "const_reference"):
        return element_of(owner._replace(const=name.startswith("const")))
    known = {"size_type": SIZE, "mapped_type": owner.argument(1), "key_type": owner.argument(0)}
    return known.get(name, UNKNOWN)


def field(owner: Type, name: str) -> Type:
    if owner.name in ("pair", "tuple") and name in ("first", "second"):
        return owner.argument(name == "second").placed(owner.const)
    return SIZE if name == "npos" else UNKNOWN


def result(owner: Type, method: str) -> Type:
    """Of a method or an operator."""
    name, first = owner.name, owner.argument(0)
    if method in _SIZES or (name in STRINGS and "find" in method):
        return SIZE
    if method in ("empty", "has_value", "contains"):
        return BOOL
    if name in POINTERS or name in ("iterator", "optional", "reference_wrapper"):
        held = first.placed(owner.const and name == "optional")
        if method in ("operator*", "operator[]", "value", "value_or") or name == "reference_wrapper":
            return held
        if method in ("operator->", "get", "release"):
            return held.pointer()
        return owner._replace(name="shared_ptr") if method == "lock" else owner if "operator" in method else UNKNOWN
    if name in STRINGS and method in ("substr", "operator+"):
        return owner.copied()
    if method in ("str", "what"):
        return STRING if method == "str" else CHAR.placed(True).pointer()
    if name == "function" and method == "operator()":
        return first
    if method in ("insert", "emplace", "try_emplace") and name in CONTAINERS:
        is_unique = name in _MAPS | _SETS and "multi" not in name
        found = _iterator(element_of(owner))
        return Type(Family.LIBRARY, "pair", (found, BOOL)) if is_unique else found
    if name in _MAPS and method in ("at", "operator[]"):
        return owner.argument(1).placed(owner.const)
    if method in _ELEMENTS:
        return element_of(owner)
    if method in ("data", "c_str"):
        return element_of(owner).placed(method == "c_str" or name.endswith("view")).pointer()
    if method in _POSITIONS or method in _CONST_POSITIONS:
        return _iterator(element_of(owner).placed(method in _CONST_POSITIONS))
    return first if method == "load" else UNKNOWN


def function_result(name: str, explicit: Sequence[Type], values: Sequence[Type]) -> Type:
    given, first = (*explicit, UNKNOWN)[0], (*values, UNKNOWN)[0]
    if name in ("make_unique", "make_shared") or name.endswith("_pointer_cast"):
        return Type(Family.LIBRARY, "unique_ptr" if name == "make_unique" else "shared_ptr", (given,))
    if name in ("move", "forward"):
        return first._replace(reference="&" * (name == "forward" and given.reference == "&"))
    if name == "make_pair":
        return Type(Family.LIBRARY, "pair", tuple(value.copied() for value in values))
    if name == "get" and given.name.isdigit():
        return first.argument(int(given.name)).placed(first.const)
    if name in ("get", "any_cast", "bit_cast", "get_if"):
        return given.pointer() if name == "get_if" else given
    if name in ("begin", "end", "cbegin", "cend", "size", "data") and first.family is Family.LIBRARY:
        return result(first, name)
    if name == "as_const":
        return first.placed(True)
    if name in _LIKE_THEIR_FIRST:
        return given if explicit else first
    return {"to_string": STRING, "strlen": SIZE}.get(name, UNKNOWN)
