import math
from dataclasses import replace
from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi, BM25Plus

from tests.samples import build, candidate
from vuleval.core.errors import UsageError
from vuleval.core.records import Sample
from vuleval.languages.c.comments import strip_comments


def ranked(name, query, codes, protocol="strict", params=None):
    retriever = build(name, params, kind="retriever", protocol=protocol)
    return retriever.score(Sample("target", query), [candidate(code, str(at)) for at, code in enumerate(codes)])


def test_jaccard_by_hand():
    assert ranked("jaccard", "p->n = n;", ["n;", "q", "; p -> n =", ""]) == [2 / 5, 0, 1, 0]
    assert ranked("jaccard", "", [""]) == [0]


@pytest.mark.parametrize(("protocol", "expected"), [("strict", [1, 0]), ("paper", [1 / 3, 0])])
def test_only_the_paper_protocol_keeps_a_candidates_comments(protocol, expected):
    assert ranked("jaccard", "a /* b */", ["a // c", "b"], protocol) == expected


def test_bm25_by_hand():
    # Three candidates of mean length, one with the term: the score is its idf.
    assert ranked("bm25", "a /* c */", ["a;", "b;", "c;"]) == pytest.approx([math.log(2.5 / 1.5), 0, 0])


texts = st.lists(st.sampled_from(["a", "b;", "f(a)", " ", " ", "\n", "\t"]), max_size=12).map("".join)


@given(texts, st.lists(texts, min_size=1, max_size=6))
def test_bm25_under_the_paper_protocol_is_rank_bm25_split_on_spaces(query, codes):
    expected = BM25Okapi([code.split(" ") for code in codes]).get_scores(query.split(" "))
    assert ranked("bm25", query, codes, "paper") == pytest.approx(list(expected))


@given(texts, st.lists(texts, min_size=1, max_size=6))
def test_bm25plus_under_the_paper_protocol_is_rank_bm25_split_on_spaces(query, codes):
    expected = BM25Plus([code.split(" ") for code in codes]).get_scores(query.split(" "))
    assert ranked("bm25plus", query, codes, "paper") == pytest.approx(list(expected))


def test_bm25plus_by_hand():
    # The idf is ln(4 / 1). Every candidate gets delta, and the one with the term 1 more.
    assert ranked("bm25plus", "a", ["a;", "b;", "c;"]) == pytest.approx([2 * math.log(4), math.log(4), math.log(4)])


terms = st.lists(st.sampled_from(["a", "bb", "(", ")", ";", "n1"]), max_size=30)


@given(terms, terms, st.sampled_from([1, 20]))
def test_edit_under_the_paper_protocol_is_difflib(query, other, times):
    # From 200 terms on, difflib ignores the frequent ones.
    expected = SequenceMatcher(None, query, other * times).ratio()
    assert ranked("edit", " ".join(query), [" ".join(other * times)], "paper") == [expected]


def test_edit_by_hand():
    # difflib takes the block `a b` and can then match nothing more. The longest subsequence is `x y z`.
    query, other = "a b x 1 y 2 z", "x y z a b"
    assert ranked("edit", query, [other], "paper") == pytest.approx([2 * 2 / 12])
    assert ranked("edit", query, [other]) == pytest.approx([2 * 3 / 12])


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_edit_reads_2048_terms(protocol):
    start = " ".join(f"t{number}" for number in range(2047))
    assert ranked("edit", f"{start} a b", [f"{start} a c", f"{start} c b"], protocol) == [1, 2047 / 2048]


def test_call_count_counts_call_lines():
    given = [replace(candidate(""), call_lines=lines) for lines in [(3,), (1, 4, 9), ()]]
    assert build("call_count", kind="retriever").score(Sample("t", ""), given) == [1, 3, 0]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [("edit", "matcher", "x"), ("edit", "max_terms", 0), ("bm25plus", "delta", -1.0), ("random", "seeds", 0)],
)
def test_a_bad_parameter_is_named(name, key, value):
    with pytest.raises(UsageError, match=key):
        build(name, {key: value}, kind="retriever")


def test_bm25_scores_an_empty_candidate_under_full_length_normalisation():
    assert ranked("bm25", "a", ["", "a", "b"], params={"b": 1.0})[0] == 0


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('f("http://x"); // y', 'f("http://x");  '),
        ("a/* 1\n2 */b", "a b"),
        ("c = '\"'; /* \" */", "c = '\"';  "),
        ("a // b \\\nc\nd", "a  \nd"),
        ('R"(" /* a */)" /* open', 'R"(" /* a */)"  '),
    ],
)
def test_strip_comments(code, expected):
    assert strip_comments(code) == expected


def test_random_depends_on_seed_and_ids_alone():
    def drawn(seed, target, names):
        found = build("random", kind="retriever", seed=seed).score(
            Sample(target, ""), [candidate("", n) for n in names]
        )
        return dict(zip(names, found, strict=True))

    assert drawn(1, "t", "abc") == drawn(1, "t", "cba")
    assert len({*drawn(1, "t", "abc").values(), *drawn(2, "t", "abc").values(), *drawn(1, "u", "abc").values()}) == 9


def test_an_unknown_kind_of_terms_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'words'"):
        ranked("jaccard", "", [], params={"terms": "word"})
