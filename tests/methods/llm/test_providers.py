"""Today's providers, played by a loopback server: their refusals, their faults and their bills."""

import itertools
import json
import time

import pytest

from tests import providers
from tests.llm import Status, says
from tests.methods.llm.test_endpoint import ask, in_turn, samples
from tests.methods.llm.test_runs import stored
from tests.providers import KEY, THOUGHT, error, google_error
from tests.samples import Heard, build
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Sample
from vuleval.core.spending import Budget
from vuleval.methods.llm.backends.access import EndpointAccess
from vuleval.methods.llm.backends.faults import retry_after_s
from vuleval.methods.llm.backends.interface import LlmSettings
from vuleval.methods.llm.backends.session import Session
from vuleval.methods.registry import find_card

RAISED = "max_new_tokens raised for thinking"
PRICES = {"input_price": 1, "output_price": 10}
BLOCK = error(400, "This request was flagged for possible cybersecurity risk.", code="cyber_policy")


@pytest.fixture(autouse=True)
def _key(server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    server.params["api_key_env"] = "OWN_KEY"


def test_each_provider_gives_a_complete_run_and_its_row_says_what_gave_way(study, server):
    expected = {
        "openai": [],
        "openai_reasoning": ["logprobs ignored", "temperature ignored", RAISED],
        "azure": [],
        "azure_reasoning": ["logprobs ignored", "temperature ignored", RAISED],
        "anthropic": ["logprobs ignored"],
        "anthropic_newest": ["logprobs ignored", "temperature ignored"],
        "gemini": ["logprobs ignored", "seed ignored", RAISED],
        "openrouter": ["logprobs ignored", "temperature ignored", RAISED],
        "ollama": [RAISED],
        "vllm": [RAISED],
    }
    for server.answer in providers.ALL:
        name = server.answer.__name__
        rows = study(*server.command("--limit", 12, "--json", model=name)).json
        (row,) = (row for row in rows if (row["group"], row["metric"]) == ("all", "coverage"))
        notes = [note.removesuffix(" in 12 of 12 replies") for note in row["notes"] if note.endswith("replies")]
        assert (name, row["value"], notes) == (name, 1, expected[name])


@pytest.mark.parametrize("provider", providers.ALL)
def test_any_sampling_is_answered_and_a_refusal_is_met_once(server, provider):
    server.answer = provider
    detector = build("llm", server.params | {"temperature": 0.6, "top_p": 0.9, "stop": ["\n\n"], "concurrency": 1})
    assert [each.predicted for each in detector.predict([Sample("a", "memcpy(a, b, n);")])] == [True]
    server.calls.clear()
    assert [each.predicted for each in detector.predict(samples(3))] == [False] * 3
    # Its small window makes vLLM refuse the longest replies, which costs nothing.
    assert len(server.calls) == (9 if provider is providers.vllm else 3)
    assert ("temperature" in server.calls[0].body) or provider is not providers.anthropic


@pytest.mark.parametrize("provider", [providers.azure, providers.gemini, providers.openrouter])
def test_a_filtered_prompt_is_one_refusal_even_if_it_is_the_first(server, provider):
    server.answer = provider
    found = ask(server, [Sample("x", "exploit(seed, temperature, context_length);"), *samples(2)], concurrency=1)
    assert [getattr(each, "kind", "ok") for each in found] == ["refused", "ok", "ok"]
    assert ("seed" in server.calls[-1].body) == (provider is not providers.gemini)


def test_extra_adds_and_removes_fields_and_is_keyed_unless_it_cannot_matter(server, tmp_path):
    server.answer, extra = (
        providers.openai_reasoning,
        {"reasoning_effort": "low", "temperature": None, "logprobs": None},
    )
    (found,) = ask(server, setup={"cache_dir": tmp_path}, extra=extra, constrain=False)
    assert (found.reply.output_tokens, found.reply.ignored) == (205, ())
    assert server.calls[-1].body.keys() == {"model", "messages", "seed", "max_completion_tokens", "reasoning_effort"}
    server.calls.clear()
    ask(server, setup={"cache_dir": tmp_path}, extra=extra | {"safety_identifier": "lab"}, constrain=False)
    assert server.calls == []
    (found,) = ask(server, setup={"cache_dir": tmp_path}, extra=extra | {"reasoning_effort": "high"}, constrain=False)
    assert found.reply.output_tokens == THOUGHT + 5


@pytest.mark.parametrize("extra", ['{"stream": true}', '{"n": 3}', '{"max_tokens": "9"}', '{"a": NaN}', "[1]"])
def test_an_extra_that_cannot_work_is_refused(server, extra):
    with pytest.raises(UsageError, match="extra"):
        ask(server, extra=extra)


@pytest.mark.parametrize(
    ("answer", "params", "message", "calls"),
    [
        (BLOCK, {}, "seems to be blocked", 2),
        (error(403, "Country, region, or territory not supported"), {}, "every request.*Country", 2),
        (error(400, "Developer instruction is not enabled"), {}, "every request.*Developer", 2),
        (error(400, "Your credit balance is too low to access the Anthropic API."), {}, "no credit", 1),
        ({"error": {"code": 402, "message": "Add more."}}, {}, "no credit", 1),
        (google_error(400, "API key not valid. Please pass a valid API key."), {}, "refused the key", 1),
        (google_error(429, "Quota", {"quotaId": "GenerateRequestsPerDayPerProject"}), {}, "day's quota", 1),
        (Status(429), {"retries": 1}, "keeps refusing", 16),
        (error(400, "Unknown parameter: 'effort'."), {"extra": {"effort": 1}}, "the field 'effort'", 1),
    ],
)
def test_a_fault_that_every_request_meets_stops_the_run_and_is_no_outcome(server, answer, params, message, calls):
    server.answer, given = (lambda call: answer), []
    with pytest.raises(VulevalError, match=message):
        given.extend(build("llm", server.params | {"concurrency": 1} | params).predict(samples(60)))
    assert len(server.calls) == calls
    assert all(each.kind.transient for each in given)


@pytest.mark.parametrize(("params", "thought"), [({"max_new_tokens": 64}, 64), ({}, 20_000)])
def test_a_run_whose_replies_are_all_cut_off_stops(server, params, thought):
    server.answer, given = (lambda call: time.sleep(0.02) or providers.answer(call, thought)), []
    with pytest.raises(VulevalError, match=r"all cut off.*max_new_tokens"):
        given.extend(build("llm", server.params | {"concurrency": 1} | params).predict(samples(200)))
    assert given == [] and len(server.calls) < 100


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_prompt_that_alone_is_turned_down_is_that_samples_failure(server, concurrency):
    faults = {"f0(": BLOCK, "f7(": Status(400), "f19(": Status(422)}
    server.answer = lambda call: next((it for mark, it in faults.items() if mark in call.query), "VULNERABLE: NO")
    failed = {each.id: each.kind for each in ask(server, samples(20), concurrency=concurrency) if hasattr(each, "kind")}
    assert failed == {"0": "refused", "7": "rejected", "19": "rejected"}


@pytest.mark.parametrize("answered", [5, 19])
def test_a_block_half_way_loses_nothing(study, server, answered):
    turn = itertools.count()
    server.answer = lambda call: "VULNERABLE: NO" if next(turn) < answered else BLOCK
    command = server.command("--limit", 20, concurrency=1)
    assert "seems to be blocked" in study.attempt(*command).error
    server.answer = lambda call: "VULNERABLE: NO"
    study(*command)
    assert (set(stored(study, "predictions").status), len(server.calls)) == ({"ok"}, 22)


@pytest.mark.parametrize("fault", [BLOCK, Status(400, "Your balance is spent.")])
def test_a_run_that_an_earlier_release_finished_under_a_block_is_mended(study, server, monkeypatch, fault):
    turn = itertools.count()
    server.answer = lambda call: "VULNERABLE: NO" if next(turn) < 4 else fault
    command = server.command("--limit", 10)
    with monkeypatch.context() as earlier:
        earlier.setattr(Session, "_proven", lambda self, request, failure: failure)
        study(*command)
    server.answer = lambda call: "VULNERABLE: NO" if len(server.calls) != 11 else Status(400)
    study(*command)
    assert stored(study, "predictions").status.value_counts().to_dict() == {"ok": 9, "rejected": 1}
    assert "run: cache hit" in study(*command).err


def test_a_delay_in_the_body_is_waited_out(server):
    texts = ['"retryDelay": "45s"', "Please retry in 1.5s.", "try again in 1m30s", "retry after 6 seconds", "soon"]
    assert [retry_after_s({}, text) for text in texts] == [45, 1.5, 90, 6, None]
    server.answer = in_turn(google_error(429, "Quota", {"retryDelay": "0.3s"}), "VULNERABLE: NO")
    ask(server)
    assert server.calls[1].at - server.calls[0].at >= 0.3


def test_a_prompt_over_geminis_window_is_shortened(server):
    server.answer = providers.gemini
    (found,) = ask(server, [Sample("long", "total += next(item);\n" * 2000)])
    assert (found.predicted, found.truncated) == (False, True)


@pytest.mark.parametrize("window", [2048, 4096])
def test_a_prompt_that_the_server_cut_unseen_is_marked_and_asked_again_in_a_wider_window(server, tmp_path, window):
    server.answer, heard = (lambda call: providers.ollama(call, window)), Heard()
    given, setup = [Sample("long", "total += next(item);\n" * 900), *samples(1)], {"cache_dir": tmp_path}
    found = {each.id: each for each in ask(server, given, setup | {"progress": heard})}
    assert (found["long"].truncated, found["0"].truncated) == (True, False)
    assert "prompt cut by the server" in found["long"].reply.remarks and "OLLAMA_CONTEXT_LENGTH" in heard.warnings[0]
    server.answer = lambda call: providers.ollama(call, 32768)
    assert not any(each.truncated for each in ask(server, given, setup, window=32768))


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"completion_tokens": 305, "completion_tokens_details": {"reasoning_tokens": 300}}, 100 + 3050),
        ({"completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 300}}, 100 + 3050),
        ({"completion_tokens": 5, "total_tokens": 405}, 100 + 3050),
        ({"completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}}, 20 + 8 + 50),
        ({"completion_tokens": 5, "prompt_tokens_details": {"cache_write_tokens": 80}}, 20 + 100 + 50),
        ({"completion_tokens": 5, "cost": 0.5}, 500_000),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2_100_000),
    ],
)
def test_cost_is_as_billed(server, tmp_path, usage, cost):
    server.answer = lambda call: says("VULNERABLE: NO", usage={"prompt_tokens": 100} | usage)
    setup = {"budget": Budget(), "cache_dir": tmp_path}
    for _ in ("asked", "stored"):
        (found,) = ask(server, setup=setup, **PRICES, cached_input_price=0.1, cache_write_price=1.25)
        assert found.reply.cost == setup["budget"].spent == pytest.approx(cost / 1e6)


@pytest.mark.parametrize("limit", [512, 4096])
@pytest.mark.parametrize("bridled", [True, False], ids=["thinking within the limit", "thinking beside it"])
def test_the_cost_limit_holds_with_thinking_and_many_requests_in_flight(server, limit, bridled):
    bills, thoughts = [], itertools.chain([50], itertools.repeat(THOUGHT))

    def think(call):
        time.sleep(0.02)
        call.body["max_tokens"] += THOUGHT * (not bridled)
        found = providers.answer(call, next(thoughts), apart=True)
        bills.append((10 * found["usage"]["total_tokens"] - 9 * found["usage"]["prompt_tokens"]) / 1e6)
        return found

    server.answer, budget = think, Budget(0.5)
    with pytest.raises(VulevalError, match="stopped at --max-cost"):
        ask(server, samples(100), {"budget": budget}, **PRICES, max_new_tokens=limit, concurrency=64)
    assert 0.3 < sum(bills) <= 0.5 and budget.spent == pytest.approx(sum(bills))


def test_the_likely_cost_follows_the_stored_replies(server, tmp_path):
    server.answer, setup = providers.gemini, {"cache_dir": tmp_path}
    detector = build("llm", server.params | PRICES, **setup)
    blind = detector.estimate(samples(10))
    paid = sum(each.reply.cost for each in ask(server, samples(2), setup, **PRICES))
    informed = detector.estimate(samples(10))
    assert 0 < blind.likely_cost < blind.most_cost < informed.likely_cost < informed.most_cost
    assert informed.likely_cost == pytest.approx(4 * paid, rel=0.01)


def test_without_log_probabilities_the_share_of_trials_is_the_score(study, server):
    words = iter(["YES", "NO", "YES", "YES", "NO", "NO", "NO", "NO"])
    server.answer = lambda call: "Well.\nVULNERABLE: " + next(words)
    assert "share of trials" in study(*server.command("--limit", 2, "--trials", 4)).out
    rows = stored(study, "predictions")
    assert rows.score.tolist() == rows.groupby("function_id").predicted.transform("mean").tolist()


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://api.anthropic.com/v1/", "$ANTHROPIC_API_KEY"),
        ("https://lab.openai.azure.com/openai/v1", "$AZURE_OPENAI_API_KEY"),
        ("http://api.anthropic.com/v1", None),
        ("https://openrouter.ai.example/v1", None),
    ],
)
def test_a_providers_usual_key_goes_to_it_alone(monkeypatch, url, source):
    for name in ("ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, KEY)
    access = EndpointAccess(
        LlmSettings.of(find_card("detector", "llm").resolve(changes={"model": "m", "base_url": url}))
    )
    assert (access.source if access.has_key else None) == source


def test_a_json_answer_names_its_line_and_cwe(server):
    said = {"verdict": "YES", "line": [2, 99], "cwe": "CWE-787: Out-of-bounds Write"}
    server.answer = lambda call: f"```json\n{json.dumps(said)}\n```"
    (found,) = ask(server, [Sample("s", "void f() {\n  a[9] = 0;\n}")], prompt="json")
    assert (found.predicted, found.lines, found.findings[0].cwes) == (True, (2,), ("CWE-787",))
    assert "\n2   a[9] = 0;\n" in server.calls[0].query and "grammar" not in server.calls[0].body
