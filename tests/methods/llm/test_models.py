"""A real small chat model through each back end. Its verdicts are poor, so only their form is checked."""

import pandas as pd
import pytest

from tests.llm import SMALL_MODEL, llama_server
from tests.local_models import ON_VLLM, require_vllm
from tests.samples import build, candidate, needs_torch, outcomes
from vuleval.core.progress import Progress
from vuleval.core.records import Sample
from vuleval.methods.llm.prompts import load_template
from vuleval.methods.pretrained import locate

SHORT = Sample("short", "void f(char *b) { gets(b); }")
LONG = Sample("long", SHORT.code, context=(candidate("n += 1;\n" * 500),))
SMALL = {"model": SMALL_MODEL, "max_new_tokens": 12}


def check_both_levels(study, params):
    changes = [word for key, value in params.items() for word in ("--set", f"{key}={value}")]
    tokens = []
    for task in (["function"], ["repo", "-k", 1]):
        folder = study.run("--task", *task, "-m", "llm", "--split", "none", "--limit", 2, *changes)
        rows, replies = (pd.read_parquet(folder / f"{name}.parquet") for name in ("predictions", "replies"))
        assert rows.status.tolist() == ["ok"] * 2 and rows.score.between(0, 1, "neither").all()
        assert (rows.predicted == (rows.score > 0.5)).all()
        assert replies.ignored.map(len).sum() == 0 and set(replies.other_model) == {""}
        tokens.append(replies.prompt_tokens.sum())
    assert tokens[0] < tokens[1]


def test_llama_server_answers_at_both_levels_and_on_both_apis(study):
    with llama_server(window=768) as url:
        params = SMALL | {"base_url": url}
        check_both_levels(study, params)
        legacy = outcomes(build("llm", params | {"api": "completions", "model": "gpt-4"}), [SHORT])["short"]
        assert (legacy.reply.ignored, legacy.reply.other_model) == ((), "SmolLM2-135M-Instruct")
        assert 0 < legacy.score < 1
        # The window is not given, so only the server's own error can show it.
        assert outcomes(build("llm", params), [LONG])["long"].truncated


@needs_torch
def test_transformers_answers_at_both_levels(study):
    check_both_levels(study, SMALL | {"backend": "transformers"})


@needs_torch
def test_free_text_matches_the_librarys_own_decoding_and_the_window_is_exact():
    from transformers import pipeline

    params = SMALL | {"backend": "transformers", "prompt": "reasoning", "window": 256}
    found = outcomes(build("llm", params), [SHORT, LONG])
    assert 256 - 12 - 8 <= found["long"].reply.prompt_tokens <= 256 - 12
    chat = [message._asdict() for message in load_template("reasoning").messages(SHORT.code)]
    library = pipeline("text-generation", str(locate(SMALL_MODEL, "main", Progress()).folder), dtype="float32")
    expected = library(chat, max_new_tokens=12, do_sample=False)[0]["generated_text"][-1]["content"]
    assert found["short"].reply.text == expected


def test_vllm_answers_at_both_levels_and_agrees_with_transformers(study):
    require_vllm()
    params = SMALL | ON_VLLM | {"dtype": "float32", "window": 512}
    check_both_levels(study, params)
    ours, other = (
        outcomes(build("llm", params | {"backend": name}), [SHORT, LONG]) for name in ("vllm", "transformers")
    )
    assert ours["long"].truncated
    for name in ours:
        assert ours[name].reply == other[name].reply
        assert ours[name].score == pytest.approx(other[name].score, abs=0.001)
