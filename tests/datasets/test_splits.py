from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from vuleval.core.errors import VulevalError
from vuleval.datasets.splits.parts import assign_parts
from vuleval.datasets.splits.sampling import limited

START = datetime(2020, 1, 1, tzinfo=UTC)


def dataset(specs):
    """Each spec is (day, cves, [(text, label), ...]) and optionally a repository."""
    fixes, rows = [], []
    for number, (day, cves, functions, *repo) in enumerate(specs):
        fix = {"fix_id": f"x{number}", "date": START + timedelta(day), "cves": cves}
        fixes.append(fix | {"repo": repo[0] if repo else f"r{number % 5}"})
        rows += [(f"x{number}.{at}", f"x{number}", text, label) for at, (text, label) in enumerate(functions)]
    return pd.DataFrame(rows, columns=["function_id", "fix_id", "text_hash", "label"]), fixes


def plain(count, size=10):
    return [(n, [f"cve{n}"], [(f"t{n}.{at}", int(at == 0)) for at in range(size)]) for n in range(count)]


def parts(assignment):
    return dict(assignment.kept[["function_id", "part"]].values)


@pytest.mark.parametrize("by", ["time", "random"])
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_parts_are_8_1_1(by, protocol):
    kept = assign_parts(*dataset(plain(100)), by, protocol).kept
    assert kept.part.value_counts().to_dict() == {"train": 800, "valid": 100, "test": 100}


@pytest.mark.parametrize("by", ["time", "random"])
def test_a_strict_split_is_8_1_1_once_copies_are_gone(by):
    common = [(f"common{at}", 0) for at in range(10)]
    specs = [(day, cves, functions + common * 20) for day, cves, functions in plain(99)]
    assert assign_parts(*dataset(specs), by, "strict").kept.part.value_counts().tolist() == [800, 100, 100]


def test_copies_stay_in_the_latest_part_and_a_vulnerable_one_wins_there():
    specs = [
        (0, [], [("a", 1), ("b", 0), ("c", 0)]),
        (1, [], [("c", 1)]),
        (10, [], [("b", 0), ("d", 0)]),
        (20, [], [("a", 0)]),
    ]
    dates = [START + timedelta(10), START + timedelta(20)]
    assert parts(assign_parts(*dataset(specs), "time", "strict", dates=dates)) == {
        "x1.0": "train",
        "x2.0": "valid",
        "x2.1": "valid",
        "x3.0": "test",
    }
    assert len(assign_parts(*dataset(specs), "time", "paper", dates=dates).kept) == 7


def test_a_later_fix_of_an_earlier_cve_is_dropped():
    specs = plain(20)
    specs[19] = (19, ["cve0"], specs[19][2])
    strict, paper = (assign_parts(*dataset(specs), "time", protocol) for protocol in ("strict", "paper"))
    assert [fix["fix_id"] for fix in strict.dropped_fixes] == ["x19"]
    assert "x19.0" not in parts(strict)
    assert parts(paper)["x19.0"] == "test"


def test_a_part_that_loses_all_its_fixes_is_cut_again():
    specs = plain(10)
    specs[9] = (9, ["cve0"], specs[9][2])
    made = assign_parts(*dataset(specs), "time", "strict")
    assert [fix["fix_id"] for fix in made.dropped_fixes] == ["x9"]
    assert made.kept.part.value_counts().to_dict() == {"train": 70, "valid": 10, "test": 10}


def test_the_paper_shuffles_functions_and_the_seed_matters():
    first, again, other = (assign_parts(*dataset(plain(30)), "random", "paper", seed) for seed in (1, 1, 2))
    assert first.kept.groupby("fix_id").part.nunique().max() > 1
    assert parts(first) == parts(again) != parts(other)


def test_the_largest_of_three_projects_is_for_training():
    specs = [(*spec, "big" if n < 16 else f"small{n % 2}") for n, spec in enumerate(plain(20))]
    for seed in range(5):
        assert assign_parts(*dataset(specs), "project", "strict", seed).kept.part.value_counts()["train"] == 160


def test_too_few_units_is_one_message():
    with pytest.raises(VulevalError, match="at least three projects, and this dataset has 1"):
        assign_parts(*dataset([(*spec, "only") for spec in plain(9)]), "project", "strict")


function = st.tuples(st.integers(0, 40).map(str), st.integers(0, 1))
fix = st.tuples(st.integers(0, 15), st.lists(st.integers(0, 60).map(str), max_size=2), st.lists(function, min_size=1))


@given(st.lists(fix, min_size=8, max_size=30), st.sampled_from(["time", "random", "project"]), st.integers(0, 9))
def test_no_text_cve_or_fix_is_in_two_parts(specs, by, seed):
    functions, fixes = dataset(specs)
    try:
        kept = assign_parts(functions, fixes, by, "strict", seed).kept.merge(pd.DataFrame(fixes))
    except VulevalError:
        assume(False)
    assert kept.text_hash.is_unique
    for column in ("cves", "fix_id", {"time": "date", "project": "repo"}.get(by, "fix_id")):
        assert (kept.explode(column).groupby(column).part.nunique() == 1).all()
    if by == "time":
        assert kept.sort_values("date").part.map(["train", "valid", "test"].index).is_monotonic_increasing


@given(st.integers(1, 40), st.integers(1, 200))
def test_limits_nest_and_keep_the_class_ratio(positives, negatives):
    labels = {f"f{n}": int(n < positives) for n in range(positives + negatives)}
    previous = set()
    for limit in range(1, len(labels) + 2, 3):
        chosen = limited(labels, limit)
        assert len(chosen) == min(limit, len(labels))
        assert previous <= set(chosen)
        assert abs(sum(map(labels.get, chosen)) - len(chosen) * positives / len(labels)) <= 1
        previous = set(chosen)
