import random

import pytest

from vuleval.datasets.functions.summary_cache import SummaryCache, Version
from vuleval.languages.c.summaries import Body, Call, Class, Definition, FileSummary, Macro

CALLS = (Call("g", 1, 2, ("a", ""), "ns", "`T`.", "(a, 1 + 2)", "std::"), Call("h", 0, 0))
FUNCTION = Definition(
    "ns::f", 3, 9, 20, 90, True, (1, -1), Body(CALLS, (("LIMIT", (1, 4)),)), ("local", "int"), "int\t1\t\t\tlong"
)
SUMMARY = FileSummary(
    "c++",
    (FUNCTION,),
    (Macro("M", 1, ("x",), ("g", "(", '"\udce9é"', ")")), Macro("N", 2, None, ())),
    ("a.h",),
    (Class("ns::T", ("B",), (("field", "U"),), (("m", "int\t0\t\t"),), ("U",), "final", ("int",)),),
    ("std",),
    ((10, 12),),
    "too deep",
    (("ns::Ptr", "T", "U"),),
    (("ns::count", "int"),),
    (("ns::g", "int\t0\t\t"),),
    (("ns::", "M", "(a)", 13, 13, 100, 104),),
)
FIRST, SECOND = Version("a.cpp", "1" * 40, "c++"), Version("a.cpp", "2" * 40, "c++")


def cache(root, fingerprint="engine-1"):
    return SummaryCache(root, fingerprint, "repo")


def test_a_summary_comes_back_under_its_blob_language_and_engine_only(tmp_path):
    cache(tmp_path).store([(FIRST, SUMMARY)])
    assert cache(tmp_path).get(FIRST._replace(path="renamed.cpp")) == SUMMARY
    assert cache(tmp_path).get(FIRST._replace(language="c")) is None
    assert cache(tmp_path).get(SECOND) is None
    assert cache(tmp_path, "engine-2").get(FIRST) is None


def test_the_example_sets_every_field():
    """Fails when a record gains a field, which the cache must then carry."""
    for record in (SUMMARY, FUNCTION, FUNCTION.body, CALLS[0], SUMMARY.macros[0], SUMMARY.classes[0]):
        assert all(getattr(record, field) != default for field, default in record._field_defaults.items())


def test_versions_of_a_file_share_their_unchanged_functions(tmp_path):
    moved = SUMMARY._replace(definitions=(FUNCTION._replace(start_line=5, end_line=11),))
    cache(tmp_path).store([(FIRST, SUMMARY), (SECOND, moved)])
    reader = cache(tmp_path)
    first, second = reader.get(FIRST), reader.get(SECOND)
    assert second == moved
    assert first.definitions[0].calls is second.definitions[0].calls


def test_overlapping_writers_keep_each_others_work(tmp_path):
    def slowly():
        yield FIRST, SUMMARY
        cache(tmp_path).store([(SECOND, SUMMARY)])
        assert FIRST not in cache(tmp_path)

    cache(tmp_path).store(slowly())
    assert cache(tmp_path).get(FIRST) == cache(tmp_path).get(SECOND) == SUMMARY


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def interrupted():
        yield FIRST, SUMMARY
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache(tmp_path).store(interrupted())
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_damage_is_a_miss_and_never_a_wrong_summary(tmp_path):
    cache(tmp_path).store([(FIRST, SUMMARY)])
    (pack,) = tmp_path.rglob("*.pack")
    whole, chance = pack.read_bytes(), random.Random(0)
    assert whole.startswith(b"vuleval summaries, format version 1\n")
    for at in range(len(whole)):
        pack.write_bytes(whole[:at])
        assert cache(tmp_path).get(FIRST) is None
        pack.write_bytes(whole[:at] + bytes([whole[at] ^ chance.randrange(1, 256)]) + whole[at + 1 :])
        found = cache(tmp_path).get(FIRST)
        assert found == SUMMARY or (found is None and not pack.exists())


def test_an_empty_body_is_not_taken_for_a_file_without_declarations(tmp_path):
    bare = FileSummary("c++", (FUNCTION._replace(body=Body((), ())),))
    cache(tmp_path).store([(FIRST, bare), (SECOND, bare)])
    reader = cache(tmp_path)
    for version in (FIRST, SECOND):
        assert reader.get(version).definitions[0].calls == ()
