"""Takes apart the names that engines give: `ns::Pool::at` and `PREFIX(scan)`."""

from functools import lru_cache

Scope = tuple[str, ...]


@lru_cache(maxsize=1 << 16)
def split_name(name: str) -> tuple[Scope, str]:
    """(the namespaces and classes around it, its own name). The `::` in `operator std::string` divides nothing."""
    end = min(at for at in (name.find("("), name.find("operator "), len(name)) if at >= 0)
    *scope, own = name[:end].split("::")
    return tuple(filter(None, scope)), own + name[end:]


def own_name(name: str) -> str:
    return split_name(name)[1] if "::" in name else name


def made_by_macro(name: str) -> tuple[str, tuple[str, ...]] | None:
    """(the macro, its arguments) for `PREFIX(scan)`, and None for any other name."""
    macro, opening, rest = name.partition("(")
    if not opening or macro.startswith("operator"):
        return None
    return macro, tuple(argument.strip() for argument in rest.removesuffix(")").split(","))


def same_scope(one: Scope, other: Scope) -> bool:
    """Whether both can spell one scope. `using namespace` and macros hide outer namespaces, so only the ends count."""
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))
