from dataclasses import replace

import pytest

from tests.samples import build, candidate, outcomes, planted, scores
from vuleval.core.errors import VulevalError
from vuleval.core.records import LabelledSample, Sample

TEST = planted(40, 2)


def fitted(name, train):
    detector = build(name)
    detector.fit(train, [])
    return detector


def verdicts(detector, labelled):
    return [int(score >= 0.5) for score in scores(detector, labelled)]


@pytest.mark.parametrize(
    ("name", "expected"), [("always", [True, True]), ("never", [False, False]), ("has_context", [False, True])]
)
def test_fixed_rules(name, expected):
    samples = [Sample("alone", "gets(b);"), Sample("joined", "", context=(candidate(""),))]
    assert [verdict.predicted for verdict in build(name).predict(samples)] == expected


def test_the_coin_is_fair_and_depends_on_seed_and_id_alone():
    samples = [Sample(str(number), "") for number in range(2000)]
    tosses = outcomes(build("coin", seed=1), samples)
    assert 930 < sum(toss.predicted for toss in tosses.values()) < 1070
    assert outcomes(build("coin", seed=1), [replace(item, code="x") for item in reversed(samples)]) == tosses
    assert outcomes(build("coin", seed=2), samples) != tosses


@pytest.mark.parametrize("long_label", [0, 1])
def test_length_learns_its_direction_and_counts_only_the_targets_tokens(long_label):
    sizes = [1, 2, 3, 4] * 10 + [50, 60]
    train = [LabelledSample(Sample(str(at), "a;" * n), int((n > 9) == long_label)) for at, n in enumerate(sizes)]
    detector = fitted("length", train)
    assert verdicts(detector, train) == [item.label for item in train]
    padded = Sample("padded", "a ; /* " + "word " * 99 + "*/", context=(candidate("b;" * 99),))
    assert outcomes(detector, [padded])["padded"].score == scores(detector, train[:1])[0]


def test_tfidf_learns_a_rare_class():
    assert verdicts(fitted("tfidf", planted(200, 1, every=25)), TEST) == [item.label for item in TEST]


def test_tfidf_tells_a_token_in_the_target_from_one_in_the_context():
    def sample(id, label):
        code, context = ("free(p);", "keep(p);") if label else ("keep(p);", "free(p);")
        return LabelledSample(Sample(str(id), code, context=(candidate(context),)), label)

    train = [sample(number, number % 2) for number in range(10)]
    assert verdicts(fitted("tfidf", train), train[:2]) == [0, 1]


def test_tfidf_learns_from_context_alone():
    def moved(items):
        return [replace(i, sample=Sample(i.sample.id, "f();", context=(candidate(i.sample.code),))) for i in items]

    assert verdicts(fitted("tfidf", moved(planted(100, 1))), moved(TEST)) == [item.label for item in TEST]


def test_tfidf_needs_some_token():
    with pytest.raises(VulevalError, match="no tokens"):
        fitted("tfidf", [LabelledSample(Sample(str(label), "/* */"), label) for label in (0, 1)])
