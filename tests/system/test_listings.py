from hypothesis import given
from hypothesis import strategies as st

from vuleval.system.git.listings import differences

MODES = [b"100644", b"40000", b"120000", b"160000"]
# An id may hold the bytes that part a record.
IDS = [b"\0" * 20, b"100644 a\0" + b"x" * 11, b"\n" * 20]
SHARED = {f"f{number:03}": (MODES[0], IDS[number % 3]) for number in range(200)}

names = st.sampled_from(["a", "a.c", "a0", "z", *list(SHARED)[::9]])
edits = st.dictionaries(names, st.none() | st.tuples(st.sampled_from(MODES), st.sampled_from(IDS)))


def tree(entries, backwards=False):
    in_order = sorted(entries, key=lambda name: name + "/" * (entries[name][0] == b"40000"), reverse=backwards)
    return b"".join(b"%s %s\0%s" % (entries[name][0], name.encode(), entries[name][1]) for name in in_order)


def only_in(one, other):
    listed = [(name, *entry) for name, entry in one.items() - other.items()]
    return {(name, mode == b"40000"): raw.hex() for name, mode, raw in listed if mode in MODES[:2]}


@given(edits, edits, st.booleans())
def test_differences_are_those_of_the_entries_in_any_order(first, second, backwards):
    old, new = ({name: entry for name, entry in (SHARED | side).items() if entry} for side in (first, second))
    assert differences(tree(old), tree(new, backwards), 20) == (only_in(old, new), only_in(new, old))
    assert differences(b"", tree(new), 20) == ({}, only_in(new, {}))
