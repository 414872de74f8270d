"""LLM runs through the command line."""

import itertools
import json
import subprocess
import sys
import threading
from collections import Counter

import pandas as pd
import pytest

from tests.llm import DROP, Status, says
from vuleval.core.errors import VulevalError
from vuleval.methods.cards.card import parse_card

KEY = "sk-test-0123456789"


def stored(study, table):
    (folder,) = (study.results / "runs").glob("[!.]*/")
    if table == "summary":
        return json.loads((folder / "manifest.json").read_text())["summary"]
    return pd.read_parquet(folder / f"{table}.parquet")


def test_http_400_for_all_five_samples_is_five_failures_and_no_score(study, server):
    server.answer = lambda call: Status(400) if "```" in call.query else "OK"
    result = study.attempt(*server.command("--limit", 5))
    assert (result.code, result.out) == (1, "")
    assert "5 of 5 samples failed (5 rejected" in result.error
    assert stored(study, "predictions").status.tolist() == ["rejected"] * 5
    assert "no run to score" in study.attempt("score").error


def test_three_trials_at_temperature_0_are_three_calls_and_may_be_unstable(study, server):
    words = iter(["YES", "NO", "YES"])
    server.answer = lambda call: f"VULNERABLE: {next(words)}"
    shown = study(*server.command("--limit", 1, "--trials", 3, concurrency=1))
    rows = stored(study, "predictions")
    assert [call.body["temperature"] for call in server.calls] == [0, 0, 0]
    assert (rows.trial.tolist(), rows.predicted.sum(), rows.unstable.tolist()) == ([0, 1, 2], 2, [True] * 3)
    assert stored(study, "summary")["unstable"] == 1
    assert "Unstable" in shown.out and "3 trials pooled" in shown.out
    function = study("show", rows.function_id[0]).out
    assert (function.count("  | VULNERABLE: YES"), function.count("  | VULNERABLE: NO")) == (2, 1)


def test_trials_are_pooled_and_more_of_them_ask_only_for_the_rest(study, server):
    server.answer = lambda call: f"VULNERABLE: {'YES' if call.body['seed'] % 2 else 'NO'}"
    study(*server.command("--limit", 20))
    scores = study(*server.command("--limit", 20, "--trials", 3, "--json")).json
    assert len(server.calls) == 60
    rows = pd.read_parquet(study.results / "runs" / scores[0]["run"] / "predictions.parquet")
    rows = rows.merge(study.table("functions"))
    values = {row["metric"]: row["value"] for row in scores if row["group"] == "all"}
    assert values["accuracy"] == pytest.approx((rows.predicted == rows.label).mean())
    assert values["unstable"] == pytest.approx((rows.groupby("function_id").predicted.nunique() == 2).mean())
    assert "Unstable" in study("score").out


def test_a_better_parser_needs_no_new_calls(study, server, monkeypatch):
    server.answer = lambda call: "Yes."
    assert "3 unreadable" in study.attempt(*server.command("--limit", 3)).error
    assert stored(study, "replies").text.tolist() == ["Yes."] * 3
    monkeypatch.setattr("vuleval.methods.llm.answers.AnswerFormat.read", lambda self, reply: "YES")
    study(*server.command("--limit", 3))
    assert len(server.calls) == 3


def test_faults_and_a_kill_lose_no_reply(study, server):
    turn, held, answered, release = itertools.count(), threading.Semaphore(0), Counter(), threading.Event()

    def faulty(call):
        if (number := next(turn)) >= 30 and not release.is_set():
            held.release()
            release.wait()
            return DROP
        if fault := {3: Status(429), 5: Status(500), 7: DROP}.get(number % 10):
            return fault
        answered[call.query] += 1
        return "VULNERABLE: NO"

    server.answer = faulty
    command = server.command("--limit", 40, concurrency=4, retries=20)
    with subprocess.Popen([sys.executable, "-m", "vuleval", "-w", study.path, "-j", "1", *command]) as process:
        try:
            assert all(held.acquire(timeout=120) for _ in range(4))
        finally:
            process.kill()
    release.set()
    assert len(answered) == 21
    study(*command)
    rows = stored(study, "predictions")
    assert (len(rows), rows.function_id.nunique(), set(rows.status)) == (40, 40, {"ok"})
    assert list(answered.values()) == [1] * 40


def test_a_dry_run_asks_nothing_and_totals_follow_the_prices(study, server):
    command = server.command("--limit", 4, "--trials", 2, input_price=2, output_price=10, max_new_tokens=20)
    (before,) = study(*command, "--dry-run", "--json").json
    assert (before["requests"], before["most_output_tokens"], server.calls) == (8, 160, [])
    assert before["most_cost"] == pytest.approx((2 * before["prompt_tokens"] + 1600) / 1e6)
    assert not (study.results / "runs").exists()
    assert "8 replies, 800 prompt and 40 output tokens, $0.002" in study(*command).err
    assert "Stored replies" in study(*command, "--dry-run").out
    assert study(*command, "--dry-run", "--json").json[0] == before | {
        "requests": 0,
        "cached": 8,
        "prompt_tokens": 0,
        "most_output_tokens": 0,
        "most_cost": 0,
        "likely_cost": 0,
    }


def test_max_cost_is_for_the_whole_command_and_the_next_goes_on(study, server):
    command = server.command("-m", "llm,gpt-3.5", "--limit", 6, "--max-cost", 4.2, output_price=1e5, max_new_tokens=5)
    command += ["--set", "gpt-3.5.model=second", "--set", "input_price=1"]
    assert "raise --max-cost" in study.attempt(*command, "--max-cost", 0.4).error
    assert "stopped at --max-cost $4.20" in study.attempt(*command).error
    assert len(server.calls) == 8
    study(*command)
    assert len(server.calls) == 12


def test_the_key_reaches_no_file_and_no_output(study, server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    turn = itertools.count()

    def echo(call):
        said = call.headers["authorization"]
        return Status(400, said) if next(turn) % 2 else f"{said}\nVULNERABLE: NO"

    server.answer = echo
    results = [study(*server.command("--limit", 4, api_key_env="OWN_KEY", concurrency=1)), study("report")]
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    tables = [pd.read_parquet(path).to_csv() for path in study.results.rglob("*.parquet")]
    assert "Bearer [key]" in str(tables) and KEY not in str([results, tables])
    assert not [path for path in study.path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("more", "params", "message"),
    [
        ((), {"base_url": f"http://me:{KEY}@HOST/v1"}, "no password or query"),
        ((), {"base_url": f"http://HOST/v1?key={KEY}"}, "no password or query"),
        ((), {"base_url": "HOST"}, "give base_url like this"),
        ((), {"api_key_env": KEY}, "not the key"),
        ((), {"model": ""}, "--set model=NAME"),
        ((), {"concurrency": 0}, "concurrency is 0"),
        ((), {"prompt": "zeroshot"}, "Did you mean 'zero-shot'"),
        ((), {"window": 600}, "Lower max_new_tokens"),
        (("--max-cost", 1), {}, "needs prices"),
        (("--max-cost", 1), {"input_price": 1}, "needs prices"),
        (("--max-cost", 1), {"output_price": 1}, "needs prices"),
        (("--max-cost", "nan"), {}, "takes dollars"),
    ],
)
def test_wrong_usage_is_explained_before_anything_is_asked(study, server, more, params, message):
    params = {key: str(value).replace("HOST", f"127.0.0.1:{server.server_port}") for key, value in params.items()}
    result = study.attempt(*server.command(*more, **params))
    assert (result.code, server.calls) == (2, [])
    assert message in result.error and KEY not in result.err


@pytest.mark.parametrize(
    ("model", "served", "note"),
    [
        ("gpt-4", "gpt-4-0613", None),
        ("toy", "toy", "stand-in for gpt-4"),
        ("gpt-4", "tiny.gguf", "stand-in: answered by tiny.gguf"),
    ],
)
def test_another_model_is_a_stand_in_and_has_no_cut_off(study, server, model, served, note):
    server.answer = lambda call: says("VULNERABLE: NO", model=served)
    result = study(*server.command("--limit", 2, "--json", method="gpt-4", model=model))
    row = result.json[0]
    assert (row["checkpoint"], row["stand_in"]) == (model, bool(note))
    assert [text for text in row["notes"] if "stand-in" in text] == [note] * bool(note)
    assert stored(study, "summary")["training_cutoff"] == (None if note else "2021-09-30")
    assert ("gpt-4 is retired" in result.err) == (model == "gpt-4")


def test_tables_say_which_options_a_server_ignored(study, server):
    server.answer = lambda call: "It is fine.\nVULNERABLE: NO"
    shown = study(*server.command("--limit", 3)).out
    assert "logprobs ignored in 3 of 3 replies" in shown and "format constraint ignored" in shown


def test_a_card_extends_another():
    card = parse_card('name = "m"\nextends = "llm"\ntraining_cutoff = 2024-01-31\n[params]\nmodel = "x"', "m.toml")
    assert (card.params["model"], card.params["api"], card.training_cutoff) == ("x", "chat", "2024-01-31")
    for text, message in (('extends = "lmm"', "Did you mean 'llm'"), ('training_cutoff = "May"', "2023-07-31")):
        with pytest.raises(VulevalError, match=f"m.toml: .*{message}"):
            parse_card(f'name = "m"\nentry = "a:B"\n{text}', "m.toml")
