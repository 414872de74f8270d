"""Looks up C++ classes, and the methods and fields that they have or inherit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, parts_of, same_scope, shared_depth
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.summaries import Class

_LONGEST_ALIAS_CHAIN = 8

Meaning = TypeVar("Meaning")


class Spelling(NamedTuple):
    """The name of a type or a namespace, with the place where it is written."""

    parts: Scope
    scope: Scope
    file: SourceFile


class Type(NamedTuple):
    file: SourceFile
    record: Class

    @property
    def scope(self) -> Scope:
        return parts_of(self.record.name)

    def spell(self, name: str) -> Spelling:
        return Spelling(parts_of(name), self.scope, self.file)

    def __hash__(self) -> int:
        # Hashing the whole record, with its fields and methods, would be slow.
        return hash((self.file, self.record.name))


class Classes:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._found: dict[Spelling, list[Type]] = {}
        self._methods: dict[str, dict[Type, list[IndexedFunction]]] = {}

    def find(self, name: Spelling) -> list[Type]:
        """The classes that a name may mean."""
        if not name.parts or name.parts[-1] not in self._index.class_paths:
            return []
        if name not in self._found:
            self._found[name] = self._classes(self.without_aliases(name))[1]
        return self._found[name]

    def around(self, scope: Scope, file: SourceFile) -> list[Type]:
        """The class whose methods have this scope."""
        return self.find(Spelling(scope, scope[:-1], file))

    def without_aliases(self, name: Spelling) -> Spelling:
        for _ in range(_LONGEST_ALIAS_CHAIN):
            for length in range(len(name.parts), 0, -1):
                if target := self._alias(name._replace(parts=name.parts[:length])):
                    name = target._replace(parts=target.parts + name.parts[length:])
                    break
            else:
                break
        return name

    def _alias(self, name: Spelling) -> Spelling | None:
        depth, targets = self._nearest(
            name,
            [
                (file, parts_of(alias), parts_of(target))
                for file in self._homes(name)
                for alias, target in file.aliases.get(name.parts[-1], ())
                # In `using Node = tree::Node`, the right side does not mean the left.
                if parts_of(target) != name.parts
            ],
        )
        class_depth, classes = self._classes(name) if targets else (0, [])
        if len({target for *_, target in targets}) != 1 or (classes and class_depth >= depth):
            return None
        _, alias, target = targets[0]
        # What the alias names may be only declared where the alias is, and defined where it is used.
        return Spelling(target, alias[:-1], name.file) if target else None

    def _classes(self, name: Spelling) -> tuple[int, list[Type]]:
        records = [(file, record) for file in self._homes(name) for record in file.classes.get(name.parts[-1], ())]
        depth, nearest = self._nearest(name, [(file, parts_of(record.name), record) for file, record in records])
        return depth, [Type(file, record) for file, _, record in nearest]

    def _homes(self, name: Spelling) -> list[SourceFile]:
        return [self._index.files[path] for path in sorted(self._index.class_paths[name.parts[-1]])]

    def _nearest(
        self, name: Spelling, declared: list[tuple[SourceFile, Scope, Meaning]]
    ) -> tuple[int, list[tuple[SourceFile, Scope, Meaning]]]:
        """Those in the innermost scope that the name sees, with that scope's depth."""
        includes, parts = self._index.includes, name.parts
        declared = [d for d in declared if same_scope(d[1], parts) and (parts[0] != "std" or d[1][0] == "std")]
        visible = [d for d in declared if d[0].path in includes.unit(name.file.path)] or [
            d for d in declared if d[0].path in includes.surroundings(name.file.path)
        ]
        ranks = [(shared_depth(name.scope, d[1][: -len(parts)]), len(d[1]) >= len(parts)) for d in visible]
        best = max(ranks, default=(-1, False), key=lambda rank: rank[::-1])
        return best[0], [d for d, rank in zip(visible, ranks, strict=True) if rank == best]

    def ancestry(self, types: Sequence[Type]) -> Iterator[Sequence[Type]]:
        """The classes themselves, then their bases, a generation at a time."""
        seen = set(types)
        while types:
            yield types
            bases = [base for found in types for name in found.record.bases for base in self.find(found.spell(name))]
            types = [base for base in dict.fromkeys(bases) if base not in seen]
            seen.update(types)

    def field(self, types: Sequence[Type], name: str) -> Spelling | None:
        """A field's type."""
        fields = (
            owner.spell(written)
            for generation in self.ancestry(types)
            for owner in generation
            for field, written in owner.record.fields
            if field == name
        )
        return next(fields, None)

    def methods(self, name: str) -> dict[Type, list[IndexedFunction]]:
        """The methods of this name, by class. They are defined in it, or in a file that sees it."""
        if name not in self._methods:
            found = self._methods[name] = {}
            for function in self._index.functions(name):
                for owner in self.around(function.scope, function.file):
                    if owner.file.auxiliary or not function.file.auxiliary:
                        found.setdefault(owner, []).append(function)
        return self._methods[name]
