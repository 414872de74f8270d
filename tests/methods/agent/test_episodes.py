"""The loop, against scripted models on loopback."""

import json

import pytest

from tests.agents import Files, calls, script, submits, turn_of
from tests.llm import Status, says
from tests.samples import build
from vuleval.core.errors import UsageError
from vuleval.core.records import Origin, Sample
from vuleval.core.scans import Alarm, Scan
from vuleval.core.transcripts import unpacked
from vuleval.methods.agent import wording

CODE = "void f(char *s)\n{\n    gets(s);\n}"
TREE = Files({"a.c": f"int x;\n{CODE}\n", "long.c": "".join(f"int value_{at};\n" for at in range(2000))})
READ = calls(("read", {"path": "long.c"}))
PRICES = {"input_price": 1, "output_price": 1}


def scan(server, **params):
    (found,) = build("agent", server.params | params).scan([Scan("one", TREE)])
    return found


def judge(server):
    (found,) = build("agent", server.params).predict([Sample("one", CODE, origin=Origin("a.c", "f", 2, 5, TREE))])
    return found


@pytest.mark.parametrize(("line", "verdict"), [(4, (True, 0.7, (3,))), (5, (True, 0.7, (4,))), (1, (False, 0, ()))])
def test_only_a_finding_inside_the_function_makes_it_vulnerable(server, line, verdict):
    server.answer = script(submits({"path": "./a.c", "line": line, "score": 0.7}, {"path": "long.c", "line": 3}))
    found = judge(server)
    assert (found.predicted, found.score, found.lines) == verdict
    assert "4:     gets(s);" in server.calls[0].query


@pytest.mark.parametrize("astray", [{"path": "b.c", "line": 4}, {"path": "a.c", "line": 99}, {"line": 4}])
def test_a_finding_with_no_place_is_sent_back_once_and_never_means_safe(server, astray):
    server.answer = script(submits(astray))
    assert judge(server).kind == "unreadable" and "submit all the findings again" in server.calls[1].query
    assert len(scan(server).alarms) == 1
    server.answer = script(submits(astray), submits({"path": "/a.c", "line": "4", "cwe": 242, "trace": ["a.c:2"]}))
    assert scan(server).alarms == [Alarm("a.c", 4, cwe="CWE-242", trace=(("a.c", 2),))]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (("open", {}), "The tools are list, read"),
        (("read", '{"path": "a.c'), "not valid JSON"),
        (("read", "[1]"), "one JSON object"),
        (("read", {"file": "a.c"}), "takes 'path', 'start' (optional)"),
        (("read", {"path": "a.c", "start": "x"}), "whole number"),
        (("grep", {"pattern": 3}), "must be a string"),
        (("read", {"path": "\ud800"}), "no file or folder"),
        (("submit", {}), "takes a list"),
        (("submit", {"findings": [{"path": "a.c", "line": 1, "score": "high"}]}), "not a finite number"),
    ],
)
def test_a_bad_call_is_answered_and_the_episode_goes_on(server, call, advice):
    server.answer = script(calls(call, ("read", {"path": "a.c", "start": "1", "end": None})), submits())
    assert scan(server).alarms == []
    *_, said, bad, good = server.calls[1].body["messages"]
    assert advice in bad["content"] and "1: int x;" in good["content"]
    assert [bad["tool_call_id"], good["tool_call_id"]] == [each["id"] for each in said["tool_calls"]]
    assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in said["tool_calls"])


def test_reasoning_and_signatures_are_passed_back(server):
    first = calls(("list", {}), reasoning_content="Hm.", reasoning_details=[{"signature": "s"}])
    sent = first["choices"][0]["message"]
    sent["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "t"}}
    server.answer = script(first, submits())
    found = scan(server)
    assert server.calls[1].body["messages"][2] == sent | {"role": "assistant", "content": ""}
    assert unpacked(found.reply.transcript)[2]["reasoning"] == "Hm." and found.reply.prompt_tokens == 200


@pytest.mark.parametrize(
    ("answer", "params", "kind", "words", "turns"),
    [
        (says("It is safe."), {}, "unreadable", "called no tool", 3),
        (says("", "content_filter"), {}, "refused", "withheld", 1),
        (READ, {"max_turns": 4}, "cut_off", "max_turns", 4),
        (READ, {"max_sample_tokens": 25000}, "cut_off", "max_sample_tokens", 3),
        (READ, {"max_sample_cost": 0.025, **PRICES}, "cut_off", "max_sample_cost", 3),
    ],
)
def test_an_episode_without_submit_fails(server, answer, params, kind, words, turns):
    server.answer = lambda call: answer | {"usage": {"prompt_tokens": 7000, "completion_tokens": 100}}
    found = scan(server, max_new_tokens=500, max_tool_output=200, **params)
    assert (found.kind, len(server.calls), found.reply.prompt_tokens) == (kind, turns, 7000 * turns)
    assert words in found.detail and (wording.LAST_TURN in server.calls[-1].query) == bool(params)


@pytest.mark.parametrize("told", [True, False])
def test_old_tool_output_goes_first_when_the_window_fills(server, told):
    def answer(call):
        if len(json.dumps(call.body["messages"])) > 14000:
            assert not told
            return Status(400, "This model's maximum context length is exceeded")
        return READ if turn_of(call) < 8 else submits()

    server.answer = answer
    found = scan(server, max_tool_output=3000, window=8000 if told else 0)
    outputs = [each["content"] for each in server.calls[-1].body["messages"] if each["role"] == "tool"]
    assert found.alarms == [] and len(outputs) == 8
    assert outputs[0] == wording.DROPPED and outputs[-1].startswith("long.c") and len(outputs[-1]) > 2900
    assert all(len(step["text"]) > 2900 for step in unpacked(found.reply.transcript) if step["tool"] == "read")


@pytest.mark.parametrize(
    "turn", [calls(("list", {}), content="word " * 1000), calls(*[("read", {"path": "long.c"})] * 9)]
)
def test_long_thoughts_and_many_calls_are_cut_to_the_window_too(server, turn):
    server.answer = lambda call: turn if len(server.calls) < 9 else submits()
    assert scan(server, window=8000).alarms == []
    *_, last = (call.body["messages"] for call in server.calls)
    assert len(json.dumps(last)) < 30000 and last[:2] == server.calls[0].body["messages"]
    assert [each["role"] for each in last[2:4]] == ["assistant", "tool"]


def test_a_window_that_nothing_fits_is_a_failure(server):
    server.answer = lambda call: Status(400, "prompt is too long")
    assert scan(server).kind == scan(server, window=500).kind == "too_long" and len(server.calls) == 1


def test_own_instructions_come_from_a_file_or_as_text(server, tmp_path):
    server.answer = script(submits())
    (tmp_path / "own.txt").write_bytes("Find {leaks}.\r\n".encode("utf-16"))
    for prompt in (str(tmp_path / "own.txt"), "Find {leaks}."):
        scan(server, prompt=prompt)
        assert server.calls[-1].body["messages"][0]["content"].startswith("Find {leaks}.\n\nYou have at most 30")


@pytest.mark.parametrize(
    "params",
    [
        {"max_turns": 0},
        {"max_sample_cost": 1},
        {"api": "completions"},
        {"backend": "transformers"},
        {"prompt": "no.txt"},
    ],
)
def test_a_setting_that_cannot_work_is_refused(server, params):
    with pytest.raises(UsageError, match=next(iter(params))):
        build("agent", server.params | params)
