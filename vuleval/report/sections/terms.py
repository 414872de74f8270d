"""The words of the first screen that a newcomer cannot know. Each is explained where it first appears."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.documents.document import Answer, Figure, Intervals, joined
from vuleval.report.analysis.contests import Contest

# By the words that call for each.
_TERMS = {
    "paired scan": "A paired scan reads a whole project before a fix and after it.",
    "time split": "A time split tests on the newest fixes.",
    "split at ": "Its two dates start the validation and the test part.",
    "random split": "A random split tests on a random tenth of the data.",
    "project split": "A project split tests on projects that training has not seen.",
    "published split": "The published split is that of the dataset's authors.",
    "no split": "With no split, nothing is set aside for training.",
    "strict protocol": "The strict protocol removes copies, so that no test function is also trained on.",
    "paper protocol": "The paper protocol keeps copies of functions, as VulEval did, which can inflate scores.",
    "trusted labels": "Trusted labels leave out the changed functions that may not hold the flaw.",
    "oracle": "An oracle is given context that comes from the fix, so it cannot win.",
    "train limit": "A train limit is the most functions that a method may learn from.",
    "vuleval's rules": '"vuleval\'s rules" marks what rests on Semgrep with the few rules that come with vuleval.',
    "(p ": "Only a lead with p under 0.05 counts as real.",
    "leak and ": "A leak makes scores unsound, and a caution is only to be kept in mind.",
    "leaks and ": "A leak makes scores unsound, and a caution is only to be kept in mind.",
    " part": "The parts are training, validation and test.",
}


def _of_contest(contest: Contest) -> dict[str, str]:
    terms = {contest.metric_words.lower(): contest.task.headline.meaning, **_TERMS}
    for facts in (each.facts for each in contest.entrants if each.facts["retriever"]):
        name, k = facts["retriever"], facts["k"]
        context = f"+ {name}, k={k}"
        related = counted(k, "caller or callee", "callers and callees")
        terms[context.lower()] = f"'{context}' adds to each function the {related} that {name} ranks first."
    return terms


def explained(
    contest: Contest | None, others: Sequence[Contest], answers: Sequence[Answer], figures: Sequence[Figure]
) -> tuple[list[Answer], list[Figure]]:
    terms = _of_contest(contest) if contest else dict(_TERMS)
    terms |= {each.metric_words.lower(): each.task.headline.meaning for each in others}

    def first_in(*texts: str) -> list[str]:
        text = " ".join(texts).lower()
        return list(filter(None, [terms.pop(words) for words in list(terms) if words in text]))

    answers = [replace(each, terms=first_in(each.verdict, *each.sentences)) for each in answers]
    return answers, [
        replace(each, caption=joined(" ", each.caption, *first_in(each.subtitle, each.caption, *each.chart.in_words())))
        for each in figures
        if isinstance(each.chart, Intervals)
    ]
