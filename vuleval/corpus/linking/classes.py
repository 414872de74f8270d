"""Looks up C++ classes, and the methods and fields that they have or inherit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vuleval.core.summaries import Class
from vuleval.corpus.linking.files import Function, SourceFile
from vuleval.corpus.linking.index import Index
from vuleval.corpus.linking.names import Scope, same_scope, split_name


class Type(NamedTuple):
    file: SourceFile
    record: Class

    @property
    def scope(self) -> Scope:
        outer, own = split_name(self.record.name)
        return (*outer, own)


def shared_depth(inner: Scope, outer: Scope) -> int:
    """How much of `inner` is covered if `outer` encloses it, and otherwise -1. Outer namespaces may be hidden."""
    if not outer:
        return 0
    return next((end for end in range(len(inner), 0, -1) if same_scope(inner[:end], outer)), -1)


class Classes:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._found: dict[tuple[Scope, Scope, SourceFile], list[Type]] = {}

    def find(self, written: Scope, scope: Scope, file: SourceFile) -> list[Type]:
        """The classes that a name may mean, written within `scope` in `file`."""
        if not written or written[-1] not in self._index.class_paths:
            return []
        if (written, scope, file) not in self._found:
            self._found[written, scope, file] = self._find(written, scope, file)
        return self._found[written, scope, file]

    def _find(self, written: Scope, scope: Scope, file: SourceFile) -> list[Type]:
        types = [Type(*found) for found in self._index.classes(written[-1])]
        types = [found for found in types if same_scope(found.scope, written)]
        if written[0] == "std":
            types = [found for found in types if found.scope[0] == "std"]
        includes = self._index.includes
        unit = includes.unit(file.path)
        types = [found for found in types if found.file.path in unit] or [
            found for found in types if found.file.path in includes.surroundings(file.path)
        ]
        depths = [shared_depth(scope, found.scope[: -len(written)]) for found in types]
        return [found for found, depth in zip(types, depths, strict=True) if depth == max(depths)]

    def ancestry(self, types: Sequence[Type]) -> Iterator[Sequence[Type]]:
        """The classes themselves, then their bases, a generation at a time."""
        seen = set(types)
        while types:
            yield types
            bases = [base for found in types for name in found.record.bases for base in self.named_in(found, name)]
            types = [base for base in dict.fromkeys(bases) if base not in seen]
            seen.update(types)

    def named_in(self, owner: Type, name: str) -> list[Type]:
        outer, own = split_name(name)
        return self.find((*outer, own), owner.scope, owner.file)

    def field(self, types: Sequence[Type], name: str) -> tuple[Type, str] | None:
        """The class that has the field, and the field's type as written there."""
        fields = (
            (owner, written)
            for generation in self.ancestry(types)
            for owner in generation
            for field, written in owner.record.fields
            if field == name
        )
        return next(fields, None)

    def methods(self, owner: Type, name: str) -> list[Function]:
        """Defined in the class, or in a file that sees it."""
        found = []
        for function in self._index.functions(name):
            scope = split_name(function.definition.name)[0]
            may_belong = owner.file.auxiliary or not function.file.auxiliary
            if may_belong and owner in self.find(scope, scope[:-1], function.file):
                found.append(function)
        return found

    def is_method(self, function: Function) -> bool:
        scope = split_name(function.definition.name)[0]
        return bool(self.find(scope, scope[:-1], function.file))
