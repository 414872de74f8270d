"""What must hold for any input: no crash, no overlap, and no effect of layout or of what was read before."""

import random
from itertools import pairwise

import pytest
from cachetools import LRUCache

from tests.languages.samples import GAPS, PIECES, SCRAPS, laid_out, mangled
from vuleval.datasets.functions.labelling import changed_functions, changed_lines, functions_of
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.syntax.engine import SyntaxEngine, _remember
from vuleval.languages.c.syntax.scanner import Scanner
from vuleval.languages.c.tokens import tokens


def meaning(data, language):
    found = open_engine("builtin").summarise(data, language)
    assert (found.failure, found.unparsed) == (None, ())
    return [
        (each.name, tokens(data[each.start_byte : each.end_byte].decode()), [call.name for call in each.calls])
        for each in found.definitions
    ]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_comments_layout_and_line_ends_change_no_function(language):
    rng = random.Random(1)
    for _ in range(60):
        pieces = rng.sample(PIECES, 6)
        expected = meaning(laid_out(pieces, lambda: " "), language)
        assert len(expected) >= 5
        assert meaning(laid_out(pieces, lambda: rng.choice(GAPS)), language) == expected


@pytest.mark.parametrize("seed", range(4))
def test_mangled_versions_are_sound_and_do_not_depend_on_memory(seed, monkeypatch):
    rng, engine = random.Random(seed), SyntaxEngine()
    for _ in range(25):
        original = laid_out(rng.sample(PIECES, 5), lambda: rng.choice(GAPS[:4]))
        language = rng.choice(["c", "c++"])
        for data in [original, *(mangled(original, rng) for _ in range(8)), original[: rng.randrange(len(original))]]:
            found = engine.summarise(data, language)
            assert found == SyntaxEngine(memory_bytes=0).summarise(data, language)
            with monkeypatch.context() as patch:
                patch.setattr(Scanner, "_is_settled", lambda _: False)
                assert found == SyntaxEngine(memory_bytes=0).summarise(data, language), "read as one chunk"
            assert all(a.end_byte <= b.start_byte for a, b in pairwise(found.definitions))
            for each in found.definitions:
                assert data[each.end_byte - 1 : each.end_byte] == b"}"
                assert each.start_line == data.count(b"\n", 0, each.start_byte) + 1
                assert each.end_line == data.count(b"\n", 0, each.end_byte) + 1
                assert all(0 <= call.first <= call.last <= each.end_line - each.start_line for call in each.calls)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_mangled_source_is_labelled_within_its_functions(language):
    rng, engine, changes = random.Random(3), SyntaxEngine(), 0

    def changed(before, after):
        old, new = (functions_of(0, data, engine.summarise(data, language)) for data in (before, after))
        return changed_functions(old, new, {0: after})

    for _ in range(150):
        before = mangled(laid_out(rng.sample(PIECES, 5), lambda: rng.choice(GAPS[:4])), rng)
        assert changed(before, before) == {}
        for function, fixed in changed(before, mangled(before, rng)).items():
            span = range(function.definition.start_line, function.definition.end_line + 1)
            assert set(changed_lines(function, fixed)).issubset(span)
            changes += 1
    assert changes > 100


def test_long_repeats_of_anything_end_with_the_function_before_them():
    rng = random.Random(2)
    for _ in range(60):
        unit = "".join(rng.choices([*SCRAPS, "a(", "a<", "f(){"], k=rng.randint(1, 3)))
        opening = rng.choice(["", "int f() {", "class A {", "void f("])
        data = f"int first() {{}}\n{opening}{unit * (6000 // len(unit))}) {{}} }}".encode("latin-1")
        found = open_engine("builtin").summarise(data, rng.choice(["c", "c++"]))
        assert found.failure == "nested more than 256 deep" or found.definitions[0].name == "first"


def test_a_next_version_shares_what_did_not_change():
    engine = open_engine("builtin")
    code = "%sint a() { g(); }\nint b() { h(%s); }\nclass C { int c() { k(); } int d() { m(%s); } };"
    old = engine.summarise((code % ("", 1, 1)).encode(), "c++").definitions
    new = engine.summarise((code % ("// new\n", 2, 2)).encode(), "c++").definitions
    assert [before.calls is after.calls for before, after in zip(old, new, strict=True)] == [True, False, True, False]
    assert [each.start_line for each in new] == [2, 3, 4, 4]


def test_memory_forgets_what_was_used_longest_ago():
    memory = LRUCache(80, getsizeof=len)
    for key in range(8):
        _remember(memory, key, f"value {key}".ljust(10))
    memory.get(0)
    _remember(memory, 8, "value 8".ljust(10))
    _remember(memory, 9, "too large".ljust(11))
    assert [key for key in range(10) if memory.get(key)] == [0, 2, 3, 4, 5, 6, 7, 8]
    assert memory.currsize == 80
