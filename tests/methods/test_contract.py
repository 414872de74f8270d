"""What every built-in card promises the runner."""

import json
import math
import os
import subprocess
import sys

import pytest

from tests.encoders import tiny_roberta
from tests.llm import serving
from tests.samples import build, candidate, outcomes, planted, tiny_codet5
from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Detector, Retriever, TrainableDetector, TrainableRetriever
from vuleval.core.records import LabelledQuery, Sample, Verdict
from vuleval.methods.cards.adapters import adapter_class
from vuleval.methods.registry import builtin_cards

ODD = [
    "",
    " \n",
    "/* only a comment */",
    "int f(void) { return\0 0; }",
    "void f(char *b) { /* caf\xe9 \xff */ gets(b); }",
    "int f(void) { return '\udce9'; }",
    "void f(void) {\r\n\tg();\r}\r\n",
    "}}} ((( #",
    "int f(void) {" + "n++;\n" * 3000 + "}",
]
# The other LLM cards differ from `llm` in parameters alone, and have tests of their own.
DETECTORS = [card for card in builtin_cards("detector") if not card.params.get("model")]
CARDS = [*DETECTORS, *builtin_cards("retriever")]


def over(cards):
    return pytest.mark.parametrize("card", cards, ids=lambda card: f"{card.kind}-{card.name}")


@pytest.fixture(scope="module")
def params_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")

    def params(card):
        if card.name in ("llm", "agent"):
            return server.params
        # No registry has rats or Ghidra, so CI lacks them too.
        if card.missing() and (card.name in ("rats", "binabsinspector") or not os.environ.get("CI")):
            pytest.skip(card.missing())
        if card.extra == "graph":
            return {"epochs": 1, "hidden": 8, "word_size": 8}
        if "checkpoint" not in card.params:
            return {}
        make = tiny_codet5 if card.name == "codet5" else tiny_roberta
        own = folder / make.__name__
        return {"checkpoint": str(own if own.exists() else make(own))} | (
            {"epochs": 1} if "epochs" in card.params else {}
        )

    with serving() as server:
        yield params


# The agent needs a tree, and has tests of its own.
@over([card for card in DETECTORS if card.name != "agent"])
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_each_sample_gets_one_verdict(card, protocol, params_of):
    detector = build(card.name, params_of(card), protocol=protocol, jobs=2)
    if card.learns:
        detector.fit(planted(16, 1), planted(8, 2))
    samples = [Sample(f"alone-{at}", code) for at, code in enumerate(ODD)]
    samples += [Sample(f"joined-{at}", code, "c++", (candidate(code),)) for at, code in enumerate(ODD)]
    samples += [Sample("copy", ODD[4])]
    for outcome in outcomes(detector, samples).values():
        if (card.extra == "graph" or card.name == "epvd") and " f(" not in next(
            each.code for each in samples if each.id == outcome.id
        ):
            assert outcome.kind == "unparsable"
            continue
        if card.executable:
            assert outcome.kind == "missing"
            continue
        if card.name in ("cppcheck", "semgrep") and not isinstance(outcome, Verdict):
            # A tool that parses may not call safe what it could not read.
            assert not outcome.kind.transient and outcome.id != "copy"
            continue
        assert isinstance(outcome, Verdict) and type(outcome.predicted) is bool
        assert type(outcome.score) is float and 0 <= outcome.score <= 1
    assert outcomes(detector, []) == {}


@over([card for card in builtin_cards("detector") if card.learns])
def test_a_learner_refuses_a_single_class(card, params_of):
    with pytest.raises(VulevalError, match="no safe function"):
        build(card.name, params_of(card)).fit(planted(4, 1, every=1), [])


@over(builtin_cards("retriever"))
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_each_candidate_gets_one_finite_score(card, protocol, params_of):
    retriever = build(card.name, params_of(card), kind="retriever", protocol=protocol)
    if card.learns:
        offered = tuple(candidate(code, str(at)) for at, code in enumerate(ODD[:-1]))
        retriever.fit([LabelledQuery(Sample(str(at), code), offered, frozenset("4")) for at, code in enumerate(ODD)])
    for query in ODD[:-1]:
        for codes in ([], ODD[:2], ODD, *([code] for code in ODD)):
            found = retriever.score(
                Sample("target", query), [candidate(code, str(at)) for at, code in enumerate(codes)]
            )
            assert len(found) == len(codes) and all(map(math.isfinite, found))


@over(CARDS)
def test_an_adapter_inherits_its_protocol_and_fills_it_in(card):
    """Only then does mypy check its methods."""
    protocol, methods = {
        ("detector", False): (Detector, ["predict"]),
        ("detector", True): (TrainableDetector, ["predict", "fit"]),
        ("retriever", False): (Retriever, ["score"]),
        ("retriever", True): (TrainableRetriever, ["score", "fit"]),
    }[card.kind, card.learns]
    adapter = adapter_class(card.entry)
    assert protocol in adapter.__mro__
    assert all(getattr(adapter, name) is not getattr(protocol, name) for name in methods)


FINGERPRINT = """
import json, sys
from tests.samples import build
from vuleval.core.hashing import digest
digest(build(sys.argv[1], json.loads(sys.argv[2]), kind=sys.argv[3]).fingerprint())
print(sorted({"torch", "transformers", "sklearn", "pandas"} & set(sys.modules)))
"""


@over(CARDS)
def test_a_fingerprint_is_json_and_imports_nothing_heavy(card, params_of, pytestconfig):
    command = [sys.executable, "-c", FINGERPRINT, card.name, json.dumps(params_of(card)), card.kind]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
