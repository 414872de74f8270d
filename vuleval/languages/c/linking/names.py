"""Takes apart the names that engines give: `ns::Pool::at` and `PREFIX(scan)`."""

from functools import lru_cache

Scope = tuple[str, ...]


@lru_cache(maxsize=1 << 16)
def split_name(name: str) -> tuple[Scope, str]:
    """(the namespaces and classes around it, its own name). The `::` in `operator std::string` divides nothing."""
    end = min(at for at in (name.find("("), name.find("operator "), len(name)) if at >= 0)
    *scope, own = name[:end].split("::")
    return tuple(filter(None, scope)), own + name[end:]


@lru_cache(maxsize=1 << 16)
def parts_of(name: str) -> Scope:
    """The parts of a class's or a namespace's name."""
    return tuple(filter(None, name.split("::")))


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


def shared_depth(inner: Scope, outer: Scope) -> int:
    """How much of `inner` is covered if `outer` encloses it, and otherwise -1."""
    if not outer:
        return 0
    return next((end for end in range(len(inner), 0, -1) if same_scope(inner[:end], outer)), -1)
