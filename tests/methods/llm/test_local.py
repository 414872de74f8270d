"""Both local back ends on a tiny model. The cases with vLLM are skipped where it cannot run."""

import json
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import psutil
import pytest

import vuleval
from tests.local_models import ON_VLLM, require_vllm, tiny_llama
from tests.samples import Heard, build, needs_torch, outcomes, planted
from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.interfaces import Setup
from vuleval.core.records import FailureKind
from vuleval.core.type_table import type_table
from vuleval.methods.llm.backends.interface import LlmSettings, Message, ModelRequest
from vuleval.methods.llm.backends.local import Transformers, Vllm
from vuleval.methods.llm.backends.vllm_engine import start_error
from vuleval.methods.registry import find_card

pytestmark = needs_torch
SAMPLES = [item.sample for item in planted(8, 1)]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tiny_llama(tmp_path_factory.mktemp("llama"))
    return {"model": str(folder), "backend": "transformers", "dtype": "float32", "max_new_tokens": 32}


@pytest.fixture(params=["transformers", "vllm"])
def either(request, tiny):
    if request.param == "vllm":
        require_vllm()
    return tiny | (ON_VLLM if request.param == "vllm" else {})


def backend(params, kind=Transformers):
    resolved = find_card("detector", "llm").resolve("strict", params)
    return kind(LlmSettings.of(resolved), Setup(resolved))


def is_engine(process):
    with suppress(psutil.NoSuchProcess):
        return "import _serve" in " ".join(process.cmdline())


def engines(parent):
    return [each for each in psutil.Process(parent).children(recursive=True) if is_engine(each)]


def test_a_constrained_reply_follows_the_models_own_probabilities(either):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = (kind.from_pretrained(either["model"]) for kind in (AutoModelForCausalLM, AutoTokenizer))
    kind = Vllm if either["backend"] == "vllm" else Transformers

    def ask(choices, **changes):
        request = ModelRequest("key", (Message("user", "int a;"),), 1, choices)
        ((_, result),) = backend(either | changes, kind).complete([request], lambda *_: None)
        return result

    def after(text):
        with torch.inference_mode():
            found = model(torch.tensor([tokenizer.encode(f"int a;\n\nReply:\n{text}")])).logits[0, -1].log_softmax(0)
        return {tokenizer.decode([token]): value for token, value in enumerate(found.tolist())}

    # Neither answer's token is likely enough to be listed unasked.
    made, expected = ask(("X:Y", "X:N"), top_logprobs=1), after("X:")
    assert made.reply.text == "X:" + max("YN", key=expected.get)
    listed = dict(made.tokens[-1].top)
    assert [listed["Y"], listed["N"]] == pytest.approx([expected["Y"], expected["N"]], abs=0.001)
    assert max(listed.values()) == pytest.approx(max(expected.values()), abs=0.001)
    # One answer begins the other, so the end token is among the choices.
    assert ask(("C-1", "C-12")).reply.text == "C-1" + "2" * (after("C-1")["2"] > after("C-1")["</s>"])
    assert [ask(("X:YY", "X:NN"), max_new_tokens=n).reply.finish for n in (1, 3, 4)] == ["length", "length", "stop"]
    assert ask(("X:Y", "X:N"), stop=[":"]).reply.text == "X"
    assert ask(("X:Y", "X:N"), top_logprobs=0).tokens == ()


def test_vllm_gives_the_replies_and_scores_of_transformers(tiny, monkeypatch):
    require_vllm()
    # The free text of random weights seldom ends.
    monkeypatch.setattr("vuleval.methods.llm.backends.watching._HOPELESS_AFTER", 100)
    typed = [replace(sample, choices=type_table().choices(None)) for sample in SAMPLES]
    cases = [
        ({}, SAMPLES),
        ({"top_logprobs": 2, "batch_size": 3}, SAMPLES),
        ({"constrain": False, "stop": ["a"]}, SAMPLES),
        ({"max_new_tokens": 64}, typed),
    ]
    ours, theirs = (
        [each for more, samples in cases for _, each in sorted(outcomes(build("llm", params | more), samples).items())]
        for params in (tiny | ON_VLLM, tiny)
    )
    assert [each.reply for each in ours] == [each.reply for each in theirs]
    scores = [[each.score for each in found[:16]] for found in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.001) and len(set(scores[0])) > 4


def test_a_dead_engine_is_an_error_and_the_next_run_goes_on(either, tmp_path):
    params = either | {"batch_size": 1}
    # Their replies are more than a pipe holds, so the engine cannot be done when it is killed.
    samples, heard = [replace(SAMPLES[0], id=str(n), code=f"int a{n};") for n in range(1000)], Heard()
    stream = build("llm", params, cache_dir=tmp_path).predict(samples)
    first = next(stream)
    (engine,) = engines(os.getpid())
    engine.send_signal(signal.SIGKILL)
    with pytest.raises(VulevalError, match=f"the {either['backend']} engine died") as raised:
        list(stream)
    # A sweep would pass over an optional run that this machine cannot do.
    assert not isinstance(raised.value, SetupError)
    again = build("llm", params, cache_dir=tmp_path, progress=heard)
    assert list(again.predict([samples[int(first.id)]])) == [first]
    assert (heard.notes, engines(os.getpid())) == ([], [])


def as_toml(params):
    return "".join(f"set.{name} = {json.dumps(value)}\n" for name, value in params.items())


def sweep_file(study, params):
    """Another method stands between two entries with the model."""
    llm = f'[[runs]]\nmethod = "llm"\nshard_size = 5\n{as_toml(params)}'
    text = f'baselines = false\n{llm}seed = [0, 1]\n[[runs]]\nmethod = "coin"\n{llm}task = "repo"\n'
    (study.path / "s.toml").write_text(text)
    return study.path / "s.toml"


def scores_in(study, result):
    assert [row["state"] for row in result.json["runs"]] == ["ran"] * 4, result.err
    paths = [study.results / "runs" / row["run"] / "predictions.parquet" for row in result.json["runs"]]
    return [score for path in paths for score in pd.read_parquet(path).score]


def test_a_sweep_loads_the_model_once_here_and_on_a_cluster(either, study, tmp_path):
    pytest.importorskip("distributed")
    from tests.cluster import running_cluster
    from tests.system.test_process import wait_for

    other = study.copy(tmp_path / "other")
    here = study("sweep", sweep_file(study, either), "--json")
    assert (here.err.count("Loading "), engines(os.getpid())) == (1, [])
    with running_cluster(tmp_path / "dask", 1) as cluster:
        there = other("sweep", sweep_file(other, either), "--json", "--scheduler", cluster.address)
        assert "with 9 shards" in there.err and cluster.log.read_text().count("Loading ") == 1
        assert wait_for(lambda: not engines(cluster.workers[0].pid))
    assert scores_in(other, there) == pytest.approx(scores_in(study, here), abs=0.001)


def test_the_seeds_of_a_run_share_the_model_beside_another_method(tiny, study):
    changes = [word for name, value in tiny.items() for word in ("--set", f"{name}={value}")]
    result = study("run", "-m", "llm", "-m", "coin", "--seed", "0,1", "--limit", 2, *changes)
    assert (result.err.count("Loading "), engines(os.getpid())) == (1, [])


def test_python_code_gets_the_memory_back(tiny, study):
    scores = vuleval.evaluate("llm", vuleval.load_dataset(workspace=study.path), params=tiny, limit=2)
    assert (set(scores.method), engines(os.getpid())) == ({"llm"}, [])


def test_the_seeds_of_a_sweep_share_the_model_beside_a_users_retriever(tiny, study, capfd, monkeypatch):
    (study.path / "by_size.py").write_text("def rank(target, candidate):\n    return len(candidate)\n")
    monkeypatch.chdir(study.path)
    entry = 'method = "llm"\ntask = "repo"\nretriever = "py:by_size:rank"\nseed = [0, 1]\nlimit = 2'
    (study.path / "s.toml").write_text(f"baselines = false\n[[runs]]\n{entry}\n{as_toml(tiny)}")
    assert [row["state"] for row in study("sweep", "s.toml", "--json").json["runs"]] == ["ran"] * 2
    assert (capfd.readouterr().err.count("Loading "), engines(os.getpid())) == (1, [])


def test_a_model_whose_output_is_no_number_gives_no_verdict(tiny, tmp_path):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(tiny["model"], tmp_path / "broken")
    weights = load_file(folder / "model.safetensors")
    save_file(
        weights | {"model.norm.weight": weights["model.norm.weight"] * float("nan")}, folder / "model.safetensors"
    )
    for more in ({}, {"constrain": False, "temperature": 1.0}):
        (found,) = build("llm", tiny | {"model": str(folder)} | more).predict(SAMPLES[:1])
        assert (found.kind, "not a number" in found.detail) == (FailureKind.CRASH, True)


@pytest.mark.parametrize(
    ("config", "wanted", "window", "as_stored"),
    [
        ({}, 4096, 1024, True),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 4096, 2048, False),
        ({"rope_scaling": {"type": "linear", "factor": 4.0}}, 4096, 4096, True),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 0, 1024, True),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}, 4096, 1024, False),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, 4096, 2048, False),
        ({"rope_parameters": {"rope_type": "default"}}, 512, 512, True),
    ],
)
def test_scaled_positions_end_somewhere(tiny, tmp_path, config, wanted, window, as_stored):
    folder = shutil.copytree(tiny["model"], tmp_path / "scaled")
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": 1024, **config}))
    found = backend(tiny | {"model": str(folder), "window": wanted})
    assert (found.window(), found.identity().keys() == {"backend", "dtype", "files"}) == (window, as_stored)


def test_only_a_lack_of_memory_gets_advice_on_memory(tiny):
    heads = "1 validation error for VllmConfig\n  Value error, 9 heads do not divide. [type=value_error, input=1]\n See"
    assert str(start_error("m", ValueError(heads))) == "vLLM cannot start 'm' (9 heads do not divide)."
    for text in ("CUDA out of memory.", "Free memory on device is less", "larger than the available KV cache memory"):
        assert "raise tensor_parallel" in str(start_error("m", RuntimeError(text)))
    with pytest.raises(UsageError, match="unknown dtype 'float8'"):
        backend(tiny | {"dtype": "float8"}, Vllm)


def test_vllm_says_why_it_cannot_start(tiny):
    require_vllm()
    with pytest.raises(SetupError, match="cannot start") as raised:
        outcomes(build("llm", tiny | ON_VLLM | {"tensor_parallel": 3}), SAMPLES)
    assert "memory" not in str(raised.value) and not engines(os.getpid())
