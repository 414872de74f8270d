"""Presets: a paper's settings for language models, under one name."""

import tomllib
from dataclasses import replace

from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.resources import configs_dir
from vuleval.methods.registry import find_card
from vuleval.runs.planning import RunRequest


def with_preset(request: RunRequest, name: str, keep_trials: bool) -> RunRequest:
    """What the user has set stays as it is."""
    presets = tomllib.loads((configs_dir() / "presets.toml").read_text(encoding="utf-8"))
    if name not in presets:
        raise unknown_name("preset", name, presets)
    cards = (find_card("detector", method) if isinstance(method, str) else method for method in request.methods)
    if request.task == "dependency" or not any("prompt" in card.params for card in cards):
        raise UsageError("--preset belongs to language models. Leave it out, or add one to --method.")
    trials = request.trials if keep_trials else presets[name]["trials"]
    return replace(request, trials=trials, changes=presets[name]["params"] | dict(request.changes))
