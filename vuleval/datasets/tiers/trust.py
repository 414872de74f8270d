"""Weighs a function's signs into its trust, its tier and the reasons for them."""

import math
import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any

from vuleval.core.choices import DOUBTFUL, TRUSTED
from vuleval.core.resources import configs_dir
from vuleval.datasets.tiers.signs import FixStory, signs_of
from vuleval.store.tables import Row

_MOST_REASONS = 4
_NO_SIGN = "no sign that it holds the flaw"


@cache
def rules() -> dict[str, Any]:
    return tomllib.loads((configs_dir() / "tiers.toml").read_text())


def judge(signs: Mapping[str, float]) -> Row:
    """The reasons are the weightiest signs that speak for the tier."""
    known = rules()["signs"]
    pulls = {name: known[name]["weight"] * signs[name] for name in known}
    trust = round(1 / (1 + math.exp(-rules()["base"] - sum(pulls.values()))), 4)
    side = 1 if trust >= rules()["least_trust"] else -1
    telling = sorted((-side * pull, name) for name, pull in pulls.items() if side * pull > 0)
    reasons = [known[name]["reason"] for _, name in telling[:_MOST_REASONS]]
    return {"tier": TRUSTED if side > 0 else DOUBTFUL, "trust": trust, "reasons": reasons or [_NO_SIGN]}


def tiers_of(story: FixStory) -> list[Row]:
    return [
        {"function_id": function["function_id"], **judge(signs)}
        for function, signs in zip(story.functions, signs_of(story), strict=True)
    ]
