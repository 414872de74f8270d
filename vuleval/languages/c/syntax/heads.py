"""Says what the tokens before a `{` or a `;` declare: a function, a class, a namespace, or none of these."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from vuleval.languages.c.summaries import CONDITION, Signature
from vuleval.languages.c.syntax.constraints import asking, constraint_of, without_constraints
from vuleval.languages.c.syntax.declarations import (
    Item,
    Parameters,
    generics_of,
    items_of,
    joined,
    split_at_commas,
    type_text,
)
from vuleval.languages.c.syntax.declarators import (
    Declarator,
    declaration_start,
    find_declarator,
    follows_variable,
    has_type_before,
)
from vuleval.languages.c.tokens import declaration_tokens
from vuleval.languages.c.words import C_KEYWORDS, CLASS_KEYS, STATEMENTS, is_word, looks_like_macro, spelled, words

_ACCESS = words("public private protected signals slots")
_BEFORE, _AFTER = words("virtual static explicit"), words("const override final &&")
_VISIBILITY = re.compile("hidden|visib|export|deprecat|attr|(?:^|_)api(?:_|$)", re.IGNORECASE)
_MOST_OLD_STYLE_TRIES = 8
_MOST_REMEMBERED_TOKENS = 80

Value = TypeVar("Value")


class FunctionHead(NamedTuple):
    name: str
    # Indexes of tokens: the declaration's first, and the `try` or `:` where code begins before the brace.
    start: int
    code: int | None
    specifiers: tuple[str, ...]
    arity: tuple[int, int]
    variables: tuple[tuple[str, str], ...]
    # Without a return type it may as well be a loop made by a macro.
    typed: bool
    cpp: bool
    # It may as well be a variable with an annotation and a value in braces.
    may_be_variable: bool = False
    signature: str = ""


class ScopeHead(NamedTuple):
    # `namespace`, `class`, `struct` (which C has too), `enum`, `enum class`, or
    # `linkage` for a block that adds nothing to names.
    kind: str
    name: str = ""
    bases: tuple[str, ...] = ()
    generics: tuple[str, ...] = ()
    is_typedef: bool = False
    is_final: bool = False
    arguments: tuple[str, ...] = ()


class MacroHead(NamedTuple):
    """A word in capitals. Only its block can show whether it stands for a function's head or a namespace's."""

    name: str
    start: int


def remembering_short(read: Callable[..., Value]) -> Callable[..., Value]:
    """Caches a pure function of a tuple of tokens. A changed class is scanned again, with most members as before."""
    cached = lru_cache(maxsize=8192)(read)
    return lambda tokens, *rest: (cached if len(tokens) <= _MOST_REMEMBERED_TOKENS else read)(tuple(tokens), *rest)


def own_items(tokens: Sequence[str]) -> list[Item]:
    """Without access labels, and without what is left of an earlier statement."""
    items = without_constraints(items_of(tokens)) if "requires" in tokens else items_of(tokens)
    start, may_be_label = 0, True
    for at, item in enumerate(items):
        if item.text == "(" or item.text in CLASS_KEYS or item.text == "interface":
            may_be_label = False
        elif item.text in (")", "]") or (
            item.text == ":" and (may_be_label or any(each.text in _ACCESS for each in items[max(at - 2, 0) : at]))
        ):
            start, may_be_label = at + 1, True
    return items[start:]


def index_of(texts: Sequence[str], *wanted: str, start: int = 0) -> int:
    return next((at for at in range(start, len(texts)) if texts[at] in wanted), len(texts))


def declarator_end(texts: Sequence[str]) -> int:
    return index_of(texts, ":", "->", "=", ",", start=index_of(texts, "("))


def _namespace(items: Sequence[Item], texts: Sequence[str]) -> ScopeHead | None:
    if "namespace" not in texts:
        return None
    at = texts.index("namespace")
    after = [item for item in items[at + 1 :] if item.text != "["]
    if (at and texts[at - 1] in CLASS_KEYS) or (after and not is_word(after[0].text)):
        return None
    if at and texts[at - 1] == "inline":
        return ScopeHead("linkage")
    names = [
        it.text
        for it, then in zip(after, [*after[1:], None], strict=False)
        if it.is_name and not (then and then.text == "(")
    ]
    name = min(names, key=lambda name: (looks_like_macro(name), bool(_VISIBILITY.search(name))), default="")
    return ScopeHead("namespace", spelled(name))


def _class(items: Sequence[Item], texts: Sequence[str]) -> ScopeHead | None:
    keys = [at for at, text in enumerate(texts) if text in CLASS_KEYS and not (at and texts[at - 1] in CLASS_KEYS)]
    if not keys and "interface" in texts[:-1] and items[index_of(texts, ":") - 1].is_name:
        keys = [texts.index("interface")]
    if not keys or texts[keys[-1] : keys[-1] + 2] == ["class", "("]:
        return None
    key = keys[-1]
    colon = index_of(texts, ":", start=key)
    names: list[str] = []
    for at in range(key + 1, colon):
        if texts[at] in ("*", "&", "&&"):
            return None
        if not items[at].is_name or texts[at] == "final":
            continue
        if at + 1 == colon or texts[at + 1] != "(":
            names.append(texts[at])
        elif names and (not looks_like_macro(texts[at]) or not looks_like_macro(names[-1])):
            return None
    while len(names) > 1 and looks_like_macro(names[-1]) and not looks_like_macro(names[-2]):
        names.pop()
    listed = [[each for each in part if each.is_name] for part in split_at_commas(items[colon + 1 :])]
    bases = tuple(spelled(part[-1].spelling or part[-1].text) for part in listed if part)
    kind = "class" if texts[key] == "class" or bases else "struct"
    if texts[key] == "enum":
        kind = "enum class" if CLASS_KEYS.intersection(texts[key + 1 :]) else "enum"
        bases = (type_text(items[colon + 1 :]),) if items[colon + 1 :] else ()
        names = [name for name in names if name != "class"]
    name = items[texts.index(names[-1], key)] if names else Item("", 0)
    traits = "typedef" in texts, "final" in texts
    return ScopeHead(kind, spelled(name.text), bases, generics_of(items), *traits, _arguments(name.inner))


def _arguments(tokens: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        spelled(joined([each.spelling or each.text for each in part])) for part in split_at_commas(items_of(tokens))
    )


def signature_of(items: Sequence[Item], found: Declarator, constraint: str, start: int = 0) -> Signature:
    before, after = items[start : found.first], items[found.end :]
    texts = [item.text for item in after]
    arrow = index_of(texts, "->", ":")
    returns = type_text(after[arrow + 1 :] if texts[arrow : arrow + 1] == ["->"] else before)
    if "operator " in found.name:
        returns = spelled(found.name.partition("operator ")[2])
    flags = {*texts[:arrow], *texts[-1:]} & _AFTER | {item.text for item in before} & _BEFORE
    generics = generics_of(before)
    if not generics and any(item.text == "template" for item in before):
        name = items[found.first]
        owner = items_of(declaration_tokens(name.spelling.rpartition("::")[0]))
        flags |= {"special"} if name.inner or not owner else {"special", "of_class"}
        generics = _arguments(name.inner or (owner[0].inner if owner else ()))
    parameters, asked = [kind or "?" for _, kind in found.parameters.generic()], [constraint] * bool(constraint)
    for at, part in enumerate(found.parameters.parts) if "auto" in found.parameters.tokens else ():
        if (auto := index_of([item.text for item in part], "auto")) < len(part):
            generics += (f"auto_{at}",)
            asked += [asking(part[auto - 1], f"auto_{at}")] if auto and part[auto - 1].is_name else []
    flags |= {CONDITION + spelled("&&".join(asked)).replace(" ", "`")} if asked else set()
    return Signature(returns, tuple(parameters), found.parameters.arity(cpp=True)[0], tuple(sorted(flags)), generics)


def _wrapped(found: Declarator) -> Declarator | None:
    """The real declarator in `EXPORT(int, name, (int a))`."""
    for before, part in zip(found.parameters.parts, found.parameters.parts[1:], strict=False):
        if before and before[-1].is_name and len(part) == 1 and part[0].text == "(":
            parameters = Parameters(part[0].inner)
            if parameters.are_declarations:
                return found._replace(name=before[-1].text, parameters=parameters)
    return None


def _is_macro_call(found: Declarator, typed: bool, cpp: bool) -> bool:
    """Whether the declarator is really a macro that makes one, like `TEST(a, b)`."""
    parameters = found.parameters
    if not parameters.parts or parameters.are_declarations or not found.name.isidentifier():
        return False
    if not parameters.are_possible:
        return True
    if typed:
        return not cpp and found.name.isupper() and parameters.are_bare_names
    return cpp or not found.name.islower()


def _function(
    items: Sequence[Item], owner: str, cpp: bool, old_style: bool = False, constraint: str = ""
) -> FunctionHead | None:
    texts = [item.text for item in items]
    end = declarator_end(texts)
    if "=" in texts[: end + 1] or not STATEMENTS.isdisjoint(texts):
        return None
    found = find_declarator(items[:end])
    if found is None or found.name.endswith("::") or (found.name == "catch" and not found.first):
        return None
    *scopes, last = found.name.split("::")
    special = last == (scopes[-1] if scopes else owner) or last.startswith(("~", "operator "))
    typed = has_type_before(items, found.first)
    made = not special and not old_style and _is_macro_call(found, typed, cpp)
    if made and (inner := _wrapped(found)):
        found, made = inner, False
        special = True
    start = declaration_start(items, found.first, needs_type=not (special or made))
    cpp = cpp or bool(scopes) or "template" in texts or (last.startswith("operator") and not last.isidentifier())
    code = index_of(texts, "try", ":", start=found.end)
    return FunctionHead(
        name=spelled(f"{found.name}({joined(found.parameters.tokens)})" if made else found.name.removeprefix("::")),
        start=items[start].at,
        code=items[code].at if code < len(items) else None,
        specifiers=tuple(spelled(text) for text in texts[start : found.first] if is_word(text)),
        arity=(0, -1) if made else found.parameters.arity(cpp),
        variables=() if made else found.parameters.variables(old_style, cpp or bool(owner)),
        typed=typed or special,
        cpp=cpp,
        signature=signature_of(items, found, constraint, start).text if (cpp or owner) and not made else "",
        may_be_variable=looks_like_macro(last)
        and not found.parameters.are_declarations
        and follows_variable(items, found.first),
    )


@remembering_short
def read_head(tokens: Sequence[str], owner: str, cpp: bool) -> FunctionHead | ScopeHead | MacroHead | None:
    """What a `{` after these tokens opens. `owner` is the class that they stand in."""
    if not tokens or tokens[-1] == "=":
        return None
    items = own_items(tokens)
    texts = [item.text for item in items]
    if scope := _namespace(items, texts) or ("=" not in texts and _class(items, texts)):
        return scope
    if "(" in texts:
        return _function(items, owner, cpp, constraint=constraint_of(tokens))
    if texts and looks_like_macro(texts[-1]) and follows_variable(items, len(items) - 1):
        # As in `int handle ARGUMENTS`, where a macro stands for the parameters and their brackets.
        head = _function([*items[:-1], Item("(", items[-1].at, texts[-1:])], owner, cpp)
        return head and head._replace(may_be_variable=True)
    if texts == ["export"]:
        return ScopeHead("linkage")
    if texts and not owner and all(text.isupper() for text in texts):
        return MacroHead(spelled(texts[-1]), items[-1].at)
    return None


def read_old_style_head(tokens: Sequence[str]) -> FunctionHead | None:
    """The function in `int f(a, b) int a`, which is a K&R head up to its first semicolon."""
    items = own_items(tokens)
    cuts = [at for at in range(1, len(items)) if items[at - 1].text == "(" and items[at].text not in "(["]
    for cut in reversed(cuts[-_MOST_OLD_STYLE_TRIES:]):
        found = find_declarator(items[:cut])
        listed = found.parameters.tokens if found else ()
        names = {*listed[::2]} - (C_KEYWORDS - {"bool"})
        if {*listed[1::2]} <= {","} and any(is_word(name) for name in names.intersection(tokens[items[cut].at :])):
            return _function(items[:cut], "", cpp=False, old_style=True)
    return None
