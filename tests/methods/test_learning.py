"""The small form of scripts/check_learning.py: tiny random networks, and functions that are made here."""

import os
import random
import re
from collections import Counter

import pytest

from scripts import check_learning as check
from scripts.check_learning import FLAWS, MASTERED, learned, openings, planted_parts
from tests.encoders import tiny_bert
from tests.samples import needs_torch, tiny_codet5
from vuleval.core.errors import VulevalError
from vuleval.languages.c.tokens import tokens
from vuleval.methods.registry import find_card

STATEMENTS = ("a += {};", "b = g({});", "if (a > {})\nb = 0;")
_chance = random.Random(0)
CODES = [f"void f()\n{{\n{_chance.choice(STATEMENTS).format(number)}\n}}" for number in range(200)]
SIZES = (120, 10, 20)


def test_a_flaw_is_planted_only_where_it_always_runs():
    assert openings("int f(int a)\n{\nif (a)\ng();\nelse {\nh();\n}\nk(a,\n1);\nreturn a;\n}") == [2, 7, 9]
    assert openings("int f(int a) {\nif (a)\nreturn 1;\ng();\n}") == [1]
    assert openings("int f() { return 1; }") == openings("}}} (((") == []


def test_the_seed_decides_the_sets_and_no_function_is_in_two_parts():
    parts = planted_parts(CODES * 2, SIZES, False, 1)
    assert parts == planted_parts(CODES[::-1], SIZES, False, 1) != planted_parts(CODES, SIZES, False, 2)
    assert [Counter(item.label for item in part) for part in parts] == [{0: size, 1: size} for size in SIZES]
    # Each function has a number of its own.
    hosts = [{re.search(r"(?:\+= |g\(|a > )(\d+)", item.sample.code)[1] for item in part} for part in parts]
    assert len(set().union(*hosts)) == sum(SIZES)
    with pytest.raises(VulevalError, match="fewer than 150 functions"):
        planted_parts([*CODES[:149], CODES[0] + " /* a copy */"], SIZES, False, 1)


def test_only_order_shows_a_use_after_free_and_only_context_a_flaw_in_a_callee():
    checked, unchecked, before, after = (item.sample for item in planted_parts(CODES, [2], False, 0)[0])
    assert ("return" in checked.code, "return" in unchecked.code) == (True, False)
    assert before.code != after.code and Counter(tokens(before.code)) == Counter(tokens(after.code))
    (part,) = planted_parts(CODES, [4], True, 0)
    for safe, flawed in zip(part[::2], part[1::2], strict=True):
        assert safe.sample.code == flawed.sample.code and safe.sample.text != flawed.sample.text
        assert f"{safe.sample.context[0].name}(" in safe.sample.code


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """Whole words, no dropout and larger weights let a random encoder learn in a hundred steps."""
    words = {*check.POINTERS, *check.LENGTHS, *check.CALLEES, "if", "return", "memcpy", "free", "char", "int"}
    config = {"initializer_range": 0.1, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    folder = tmp_path_factory.mktemp("bert")
    return str(tiny_bert(folder, sorted({*words, *map(str, range(200))}), num_hidden_layers=1, **config))


def assert_masters(name, changes):
    """So small a model soon sees a missing check, but not an order of statements."""
    changes = {"epochs": 4, "batch_size": 8, "accumulate": 1, "patience": 0} | changes
    own, in_callee = (learned(name, changes, planted_parts(CODES, SIZES, each, 0, FLAWS[:1])) for each in (False, True))
    assert min(own[0], in_callee[0]) >= MASTERED and in_callee[1] == 0


@needs_torch
@pytest.mark.parametrize("name", check.ENCODERS)
def test_an_encoder_finds_a_missing_check_and_needs_context_for_one_in_a_callee(name, bert):
    own = {"pdbert": {"learning_rate": 1e-3, "epochs": 6}, "pilot": {"reliable_share": 1, "epochs": 6}}
    assert_masters(name, {"checkpoint": bert, "learning_rate": 5e-3} | own.get(name, {}))


@needs_torch
def test_codet5_finds_a_missing_check_and_needs_context_for_one_in_a_callee(tmp_path):
    texts = [item.sample.text for item in planted_parts(CODES, [40], True, 0)[0]] + ["true", "false"] * 9
    assert_masters("codet5", {"checkpoint": str(tiny_codet5(tmp_path, texts)), "learning_rate": 5e-3, "epochs": 6})


@pytest.mark.skipif(bool(find_card("detector", "devign").missing()) and "CI" not in os.environ, reason="no graph extra")
@pytest.mark.parametrize("name", check.GRAPHS)
def test_a_graph_network_finds_both_flaws(name):
    changes = {"word_size": 16, "hidden": 16, "steps": 2, "epochs": 8, "batch_size": 16, "learning_rate": 0.01}
    changes |= {"word_epochs": 30} | ({"mlp_epochs": 10} if name == "reveal" else {})
    assert learned(name, changes, planted_parts(CODES, SIZES, False, 0))[0] >= MASTERED
