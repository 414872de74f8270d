import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from tests.samples import build
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Candidate, LabelledQuery, Origin, Sample
from vuleval.methods.retrievers.ranker.model import fit_listwise

CALLEES = 5


def planted(count, seed, signal=True):
    """The related callee is the one that is given a `sizeof`. Names, places and ids say nothing."""
    chance, queries = random.Random(seed), []
    for number in range(count):
        names = ["".join(chance.choices("bcdfghklmnp", k=6)) for _ in range(CALLEES + 2)]
        own, caller, marked = names.pop(), names.pop(), chance.randrange(CALLEES)
        lines = [f"  {name}(p, {'sizeof *p' if at == marked else 'n + 1'});" for at, name in enumerate(names)]
        code = "\n".join([f"void {own}(char *p, int n) {{", *lines, "}"])
        candidates = [
            Candidate(f"{number}{name}", "callee", "b.c", name, 1, f"void {name}(char *s, int n) {{ }}", (41 + at,))
            for at, name in enumerate(names)
        ]
        related = candidates[marked if signal else chance.randrange(CALLEES)].id
        candidates.append(Candidate(caller, "caller", "a.c", caller, 9, f"int {caller}() {{\n{own}(0, 1); }}", (10,)))
        chance.shuffle(candidates)
        target = Sample(f"{seed}-{number}", code, origin=Origin("a.c", own, 40, 41 + CALLEES))
        queries.append(LabelledQuery(target, tuple(candidates), frozenset([related]), fix=f"fix{number // 2}"))
    return queries


def trained(train, seed=0, **params):
    ranker = build("ranker", {"trees": 20} | params, kind="retriever", seed=seed)
    ranker.fit(train)
    return ranker


def scores(ranker, queries):
    return [ranker.score(query.target, query.candidates) for query in queries]


def precision(ranker, queries):
    found = zip(queries, scores(ranker, queries), strict=True)
    return np.mean([query.candidates[np.argmax(own)].id in query.related for query, own in found])


@pytest.fixture(scope="module")
def ranker():
    return trained(planted(60, 0))


@pytest.mark.parametrize("trees", [0, 20])
def test_it_learns_a_planted_signal(trees):
    assert precision(trained(planted(60, 0), trees=trees), planted(40, 1)) == 1


def test_it_finds_nothing_where_nothing_was_planted():
    assert precision(trained(planted(60, 0, signal=False)), planted(200, 1, signal=False)) == pytest.approx(
        1 / CALLEES, abs=0.08
    )


def test_neither_the_order_of_candidates_nor_any_id_moves_a_score(ranker):
    for query in planted(10, 1):
        others = [replace(each, id=str(at)) for at, each in enumerate(reversed(query.candidates))]
        found = ranker.score(replace(query.target, id="other"), others)
        assert found[::-1] == ranker.score(query.target, query.candidates)


def test_the_linear_model_learns_the_same_from_queries_in_any_order():
    train, test = planted(60, 0), planted(5, 1)
    turned = [replace(query, candidates=query.candidates[::-1]) for query in reversed(train)]
    one, other = (np.array(scores(trained(each, trees=0), test)) for each in (train, turned))
    assert one == pytest.approx(other, abs=1e-3)


def under_seed(seed):
    # On a perfect signal, every forest is the same.
    return scores(trained(planted(30, 0, signal=False), seed), planted(5, 1))


def test_the_seed_alone_decides_the_scores():
    assert under_seed(0) == under_seed(0) != under_seed(1)


def test_another_process_with_other_string_hashes_gives_the_same_scores():
    code = "from tests.methods.retrievers.test_ranker import *; print(under_seed(0))"
    settings = {"cwd": Path(__file__).parents[3], "env": os.environ | {"PYTHONHASHSEED": "7"}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", code], **settings) == f"{under_seed(0)}\n"


_PIECES = [*"(){}[];,=&*<\n\"'#é", " f", " g", " if", " for", " sizeof", "->", "/*", "//", "memcpy(", "1"]
broken = st.lists(st.sampled_from(_PIECES), max_size=25).map("".join)


@given(broken, broken, st.sampled_from(["callee", "caller"]), st.lists(st.integers(-2, 6), max_size=3), st.booleans())
def test_no_text_is_unreadable(ranker, code, other, kind, lines, placed):
    target = Sample("t", code, origin=Origin("a.c", "f", 1, 3) if placed else None)
    assert np.isfinite(ranker.score(target, [Candidate("c", kind, "", "g", 1, other, tuple(lines))])).all()


def test_a_function_without_candidates_has_no_scores(ranker):
    assert ranker.score(Sample("t", "int f() { }"), []) == []


def test_it_refuses_queries_that_teach_nothing():
    (query,) = planted(1, 0)
    with pytest.raises(VulevalError, match="both a related and an unrelated"):
        trained([replace(query, related=frozenset(each.id for each in query.candidates))])


@pytest.mark.parametrize(("key", "value"), [("penalty", 0.0), ("trees", -1)])
def test_a_bad_parameter_is_named(key, value):
    with pytest.raises(UsageError, match=key):
        build("ranker", {key: value}, kind="retriever")


def test_on_groups_of_two_the_listwise_fit_is_logistic_regression_of_their_differences():
    chance = np.random.default_rng(0)
    rows, weights = chance.normal(size=(300, 2, 4)), chance.uniform(0.5, 2, 300)
    gaps = rows[:, 0] - rows[:, 1]
    first = gaps @ [1, -2, 0, 0.5] + chance.logistic(size=300) > 0
    expected = LogisticRegression(C=1 / 3, fit_intercept=False, tol=1e-9).fit(gaps, first, weights).coef_[0]
    right, groups = np.column_stack([first, ~first]).ravel(), np.repeat(np.arange(300), 2)
    found = fit_listwise(sparse.csr_matrix(rows.reshape(-1, 4)), right, groups, weights[groups], 3.0)
    assert found == pytest.approx(expected, abs=2e-3)


def test_with_uneven_groups_and_several_right_rows_no_step_lowers_the_plain_loss():
    chance = np.random.default_rng(1)
    sizes, weights = chance.integers(1, 8, 80), chance.uniform(0.5, 2, 80)
    groups = np.repeat(np.arange(80), sizes)
    rows = chance.normal(size=(len(groups), 3)) * [1, 10, 0.1]
    right = (rows[:, 0] > 0.5) | (np.diff(groups, prepend=-1) == 1)

    def loss(at):
        each = [-log_softmax(rows[groups == n] @ at)[right[groups == n]].mean() for n in range(80)]
        return weights @ each + 2.0 * at @ at / 2

    found = fit_listwise(sparse.csr_matrix(rows), right, groups, weights[groups], 2.0)
    assert all(loss(found + step) > loss(found) for step in (*np.eye(3) / 100, *np.eye(3) / -100))
