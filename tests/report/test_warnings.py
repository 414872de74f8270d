"""What tables warn of, from rows of scores written by hand."""

from collections import defaultdict

from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.report.analysis.tables import comparison_table, score_tables
from vuleval.tasks.registry import task_named


def rows_of(method, cells, task="function", seed=0):
    """`cells` maps a group and metric to the rest of its row."""
    facts = {"run": f"{method}-{task}{seed}", "task": task, "method": method, "seed": seed, "setting": method + task}
    facts |= {"split": "time", "protocol": "strict", "sample": "s", "notes": [], "n": 400, "positives": 100}
    return [
        defaultdict(lambda: None, facts | {"group": group, "metric": metric} | own)
        for (group, metric), own in cells.items()
    ]


def detector(method, mcc, alarm_rate=0.5, coverage=1.0, **facts):
    values = {"mcc": mcc, "alarm_rate": alarm_rate, "coverage": coverage}
    return rows_of(method, {("all", metric): {"value": value} for metric, value in values.items()}, **facts)


def retriever(queries, hard, coverage=1.0):
    cells = {("all", "coverage"): {"value": coverage, "n": queries}}
    for k, n in zip(RETRIEVAL_CUTS, hard, strict=True):
        cells[f"candidates>{k}", f"pre@{k}"] = {"value": 0.2, "n": n}
    return rows_of("jaccard", cells, "dependency")


def warnings(*runs):
    return [table.warnings for table in score_tables(row for rows in runs for row in rows)]


def test_one_bad_seed_is_not_hidden_by_the_mean():
    seeds = [detector("mine", 0.6), detector("mine", 0.0, 0.0, seed=1), detector("mine", 0.6, coverage=0.949, seed=2)]
    assert warnings(*seeds, detector("never", 0.0, 0.0), detector("length", 0.1)) == [
        [
            "mine-function1 is constant: it calls no function vulnerable.",
            "mine-function2 has low coverage: it gave a verdict on 94% of the sample.",
        ]
    ]


def test_a_baseline_with_seeds_counts_by_its_mean():
    tfidf = detector("tfidf", 0.1), detector("tfidf", 0.5, seed=1)
    assert warnings(*tfidf, detector("good", 0.4), detector("poor", 0.2)) == [
        ["poor-function0 does not beat the baseline 'tfidf' on MCC."]
    ]


def test_tfidf_is_warned_of_when_it_is_constant_or_its_context_is_no_help():
    assert warnings(detector("tfidf", 0.0, 1.0)) == [
        ["tfidf-function0 is constant: it calls every function vulnerable."]
    ]
    assert warnings(detector("tfidf", 0.2, task="repo"), detector("length", 0.3)) == [
        ["tfidf-repo0 does not beat the baseline 'length' on MCC."]
    ]


def test_each_retrieval_table_warns_of_its_own_few_queries():
    assert warnings(retriever(30, [30, 30, 30])) == [[], []]
    assert warnings(retriever(50, [40, 29, 3])) == [
        [],
        ["Under 30 queries at K=3, K=5: those scores and intervals are mostly noise."],
    ]
    assert warnings(retriever(29, [9, 9, 9], 0.5))[0] == [
        "Only 29 queries: scores and intervals are mostly noise.",
        "jaccard-dependency0 has low coverage: it gave a ranking for 50% of the sample.",
    ]


def test_a_table_of_few_pairs_warns_though_the_sample_is_large():
    pairs = rows_of("mine", {("all", "pair_correct"): {"value": 0.5, "n": 8, "positives": 8}})
    assert warnings(detector("mine", 0.5), pairs) == [
        [],
        ["Only 8 vulnerable functions: scores and intervals are mostly noise."],
    ]


def test_a_comparison_of_retrievers_counts_queries_and_not_their_dependencies():
    row = {"first": "a", "second": "b", "metric": "pre@1", "n": 12, "positives": 40}
    (warning,) = comparison_table(task_named("dependency"), [defaultdict(lambda: None, row)]).warnings
    assert warning.startswith("With only 12 queries")


def test_methods_that_do_not_beat_a_baseline_share_one_sentence():
    twice = detector("net", 0.1), [row | {"run": "net-again", "setting": "other"} for row in detector("net", 0.2)]
    seeds = detector("llm", 0.0), detector("llm", 0.2, seed=1)
    assert warnings(detector("length", 0.3), detector("good", 0.4), detector("rats", 0.3), *twice, *seeds) == [
        ["4 methods do not beat the baseline 'length' on MCC: llm (mean of 2 seeds), net-again, net-function0, rats."]
    ]
