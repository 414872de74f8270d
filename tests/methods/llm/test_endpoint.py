"""The endpoint back end against a loopback server that injects faults."""

import socket
import time
from email.utils import formatdate

import pytest

from tests.llm import DROP, Status, says, serving
from tests.samples import Heard, build, candidate, outcomes
from vuleval.core.errors import SetupError, VulevalError
from vuleval.core.interfaces import Setup
from vuleval.core.records import Sample
from vuleval.core.spending import Budget
from vuleval.methods.llm.backends.endpoint import Endpoint, EndpointAccess
from vuleval.methods.llm.backends.faults import retry_after_s
from vuleval.methods.llm.backends.interface import LlmSettings
from vuleval.methods.llm.backends.wire import other_model
from vuleval.methods.registry import builtin_cards, find_card

KEY = "sk-test-0123456789"
LLM_CARDS = [card for card in builtin_cards("detector") if "base_url" in card.params and not card.tasks]


def samples(count):
    return [Sample(str(n), f"int f{n}(void) {{ return {n}; }}") for n in range(count)]


def ask(server, given=None, setup=None, **params):
    return list(outcomes(build("llm", server.params | params, **setup or {}), given or samples(1)).values())


def in_turn(*answers):
    left = list(answers)
    return lambda call: left.pop(0) if len(left) > 1 else left[0]


@pytest.mark.parametrize("card", LLM_CARDS, ids=lambda card: card.name)
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_each_card_sends_its_own_settings(server, card, protocol):
    params = card.resolve(protocol)
    (found,) = outcomes(build(card.name, server.params, protocol=protocol), samples(1)).values()
    (call,) = server.calls
    assert (found.predicted, found.score, found.reply.ignored) == (True, pytest.approx(0.75), ())
    assert call.path == {"chat": "/v1/chat/completions", "completions": "/v1/completions"}[params["api"]]
    assert (call.body["temperature"], call.body["max_tokens"]) == (params["temperature"], params["max_new_tokens"])
    assert ("grammar" in call.body) == (params["prompt"] == "zero-shot")
    assert bool(card.retired) == ("retired" in card.summary)


def test_the_papers_22_models_have_cards():
    assert len({card.params["model"] for card in LLM_CARDS} - {""}) == 22


def test_legacy_log_probabilities_give_a_score(server):
    logprobs = {
        "tokens": ["VULNERABLE:", " NO"],
        "token_logprobs": [0, -1],
        "top_logprobs": [None, {" NO": -1, " YES": -1}],
    }
    server.answer = lambda call: {"choices": [{"text": "VULNERABLE: NO", "logprobs": logprobs}]}
    (found,) = ask(server, api="completions")
    assert (found.predicted, found.score, found.reply.prompt_tokens) == (False, 0.5, None)


@pytest.mark.parametrize(
    ("answer", "kind", "calls"),
    [
        (Status(429), "rate_limited", 3),
        (Status(503), "server_error", 3),
        (Status(500, "Context size has been exceeded."), "server_error", 3),
        (DROP, "connection", 3),
        (Status(200, "<html>"), "server_error", 3),
        ({"choices": []}, "server_error", 3),
        ({"choices": [{"message": {"content": 7}}]}, "server_error", 3),
        (Status(400, {"error": {"code": "content_filter"}}), "refused", 1),
        (Status(400, {"detail": "over the maximum context length"}), "too_long", 1),
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "refused", 1),
        ({"choices": [{"message": {"content": None}}]}, "empty", 1),
        (says("It reads", "length"), "cut_off", 1),
        ({"error": {"code": 502}}, "server_error", 3),
        ("It is not vulnerable \ud83d.", "unreadable", 1),
    ],
)
def test_each_fault_has_its_kind_and_only_passing_ones_are_tried_again(server, answer, kind, calls):
    server.answer = lambda call: answer
    (found,) = ask(server, retries=2)
    assert (found.kind, len(server.calls)) == (kind, calls)


def test_a_slow_server_is_a_time_out(server):
    server.answer = lambda call: time.sleep(1) or "VULNERABLE: NO"
    assert ask(server, timeout_s=0.05, retries=0)[0].kind == "timeout"


def test_a_server_that_is_down_is_not_tried_for_every_sample(server):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        found = ask(server, samples(200), base_url=f"http://127.0.0.1:{silent.getsockname()[1]}/v1", retries=1)
    assert {failure.kind for failure in found} == {"connection"}
    assert sum("not sent" in failure.detail for failure in found) > 150


def test_retry_after_pauses_every_request(server):
    server.answer = in_turn(Status(429, headers=[("Retry-After", "0.4")]), "VULNERABLE: NO")
    assert [found.predicted for found in ask(server, samples(4))] == [False] * 4
    assert all(call.at - server.calls[0].at >= 0.4 for call in server.calls[1:])


def test_retry_after_is_read_in_each_form():
    assert retry_after_s({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert retry_after_s({"retry-after": formatdate(time.time() + 500, usegmt=True)}) == pytest.approx(500, abs=30)
    assert [retry_after_s({"retry-after": text}) for text in ("soon", "inf", "-3")] == [None, None, 0]


def test_concurrency_is_bounded(server):
    busy, seen = [], []

    def slow(call):
        busy.append(call)
        seen.append(len(busy))
        time.sleep(0.05)
        busy.pop()
        return "VULNERABLE: NO"

    server.answer = slow
    ask(server, samples(20), concurrency=4)
    assert 1 < max(seen) <= 4


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Status(401, f"Incorrect key {KEY[:10]}***"), r"refused the key in \$OWN_KEY"),
        (Status(404, f"no route for {KEY}"), "does not serve 'toy'"),
        (Status(400, "The model `toy` does not exist"), "does not serve 'toy'"),
        (Status(429, {"error": {"code": "insufficient_quota"}}), "has no credit"),
        (Status(429, headers=[("Retry-After", "86400")]), "asks for a pause of 24.0 h"),
    ],
)
def test_a_wrong_set_up_stops_after_one_request(server, monkeypatch, answer, message):
    monkeypatch.setenv("OWN_KEY", KEY)
    server.answer = lambda call: answer
    with pytest.raises(VulevalError, match=message) as caught:
        ask(server, samples(50), api_key_env="OWN_KEY")
    assert len(server.calls) == 1
    assert KEY[:10] not in str(caught.value)


def test_nothing_meant_for_openai_reaches_another_server(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nAuthorization: Bearer {KEY}")
    ask(server)
    assert KEY not in str(server.calls) and "authorization" not in server.calls[0].headers
    ask(server, api_key_env="OPENAI_API_KEY")
    assert server.calls[1].headers["authorization"] == f"Bearer {KEY}"


def test_openai_itself_needs_its_key():
    with pytest.raises(SetupError, match=r"no key in \$OPENAI_API_KEY"):
        EndpointAccess(LlmSettings.of(find_card("detector", "chatgpt").params)).require_key()


def test_a_redirect_is_not_followed(server):
    with serving() as other:
        server.answer = lambda call: Status(307, headers=[("Location", other.url + "/chat/completions")])
        with pytest.raises(SetupError, match="redirects"):
            ask(server)
    assert other.calls == []


def test_options_that_a_server_refuses_are_dropped_and_reported(server):
    def strict(call):
        if unknown := {"grammar", "structured_outputs", "logprobs"} & set(call.body):
            return Status(400, f"Unrecognized argument: {min(unknown)}")
        if "max_tokens" in call.body:
            return Status(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return "It is fine.\nVULNERABLE: NO"

    server.answer = strict
    found = ask(server, samples(5))
    assert {(each.score, each.reply.ignored) for each in found} == {(None, ("format constraint", "logprobs"))}
    assert (len(server.calls), server.calls[-1].body["max_completion_tokens"]) == (4 + 5, 512)


def test_another_model_is_told_from_a_snapshot(server):
    assert [other_model("gpt-4", name) for name in ("", "gpt-4-0613", "org/GPT-4")] == [""] * 3
    assert [other_model("gpt-4", name) for name in ("gpt-4o", "/models/x.gguf")] == ["gpt-4o", "x.gguf"]
    server.answer, heard = (lambda call: says("VULNERABLE: NO", model="tiny")), Heard()
    ask(server, samples(3), {"progress": heard})
    assert heard.warnings == ["'toy' was asked for, and 'tiny' answers."]


def test_a_prompt_that_the_server_finds_too_long_loses_context_first(server):
    server.answer = lambda call: "VULNERABLE: NO" if len(call.query) < 1500 else Status(400, "context_length_exceeded")
    target = "int target;\n" * 20
    (found,) = ask(server, [Sample("s", target, context=(candidate("int context;\n" * 500),))])
    assert found.truncated and target in server.calls[-1].query and "int context;" in server.calls[-1].query


@pytest.mark.parametrize(
    ("params", "setup", "again"),
    [
        ({"concurrency": 2, "input_price": 1.0, "window": 4000}, {"task": "repo"}, False),
        ({}, {"seed": 1}, True),
        *(
            ({name: value}, {}, True)
            for name, value in {
                "model": "other",
                "revision": "2",
                "api": "completions",
                "prompt": "reasoning",
                "shots": 1,
                "max_new_tokens": 9,
                "temperature": 0.5,
                "top_p": 0.5,
                "stop": ["x"],
                "constrain": False,
                "top_logprobs": 3,
            }.items()
        ),
    ],
)
def test_the_cache_is_keyed_on_what_shapes_a_reply(server, tmp_path, params, setup, again):
    ask(server, setup={"cache_dir": tmp_path})
    ask(server, setup={"cache_dir": tmp_path} | setup, **params)
    assert len(server.calls) == 1 + again


def test_another_server_or_a_damaged_file_is_a_miss(server, tmp_path):
    first = ask(server, setup={"cache_dir": tmp_path})
    (stored,) = tmp_path.rglob("*.json")
    stored.write_text("{")
    assert ask(server, setup={"cache_dir": tmp_path}) == first
    with serving() as other:
        ask(other, setup={"cache_dir": tmp_path})
    assert (len(server.calls), len(other.calls)) == (2, 1)


def test_copies_share_a_request_and_other_samples_do_not_share_a_seed(server):
    ask(server, [*samples(3), Sample("copy", samples(1)[0].code)])
    assert len({call.body["seed"] for call in server.calls}) == len(server.calls) == 3


@pytest.mark.parametrize("answer", [says("VULNERABLE: NO", usage={"prompt_tokens": 1, "completion_tokens": 10}), DROP])
def test_the_cost_limit_holds_with_requests_in_flight(server, answer):
    server.answer = lambda call: time.sleep(0.05) or answer
    budget = Budget(7.5)
    with pytest.raises(VulevalError, match=r"stopped at --max-cost \$7.50"):
        prices = {"input_price": 1e-6, "output_price": 1e5}
        ask(server, samples(50), {"budget": budget}, **prices, max_new_tokens=10, concurrency=32)
    assert (len(server.calls), budget.spent) == (7, pytest.approx(7))


def test_a_conversation_gets_the_whole_message_back_and_pays_once(server, tmp_path):
    calls = [{"id": "1", "function": {"name": "read", "arguments": "{}"}, "extra_content": {"signature": "abc"}}]
    message = {"role": "assistant", "content": None, "tool_calls": calls, "reasoning_details": [{"data": "x"}]}
    server.answer = lambda call: says("") | {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    params = find_card("detector", "llm").resolve(changes=server.params | {"input_price": 1e4, "output_price": 2e5})
    setup, said = Setup(cache_dir=tmp_path), [{"role": "user", "content": "Look."}]
    with Endpoint(LlmSettings.of(params), setup).session() as session:
        turns = [session.converse(said, {"tools": ["read"]}, trial) for trial in (0, 0, 1)]
    assert [(turn.message, turn.reply.cost) for turn in turns] == [(message | {"content": ""}, 2)] * 3
    assert [(call.body["messages"], call.body["tools"]) for call in server.calls] == [(said, ["read"])] * 2
    assert setup.budget.spent == 4


@pytest.mark.parametrize(
    ("text", "constrain", "finish"),
    [("VULNERABLE: NO", True, "stop"), ("VULNERABLE: N", True, "length"), ("VULNERABLE: NO", False, "length")],
)
def test_a_constrained_answer_that_lacks_only_its_end_token_is_whole(server, text, constrain, finish):
    server.answer = lambda call: says(text, "length")
    (found,) = ask(server, max_new_tokens=5, constrain=constrain)
    assert (found.reply.finish, hasattr(found, "kind")) == (finish, finish == "length")
