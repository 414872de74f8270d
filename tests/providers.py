"""Answers for the loopback server that play each provider: what it refuses, in its words, and how it counts.

They follow the providers' documents and, for the wording of errors, their users' public reports.
"""

import json

from tests.llm import Status, says

KEY = "sk-test-0123456789"
THOUGHT = 3000
_COMMON = {"model", "messages", "temperature", "top_p", "stop", "max_tokens", "max_completion_tokens", "tools"}
_OPENAI = _COMMON | {"seed", "logprobs", "top_logprobs", "safety_identifier"}
# Prompts with this in them meet a provider's filter.
FILTERED = "exploit"


def error(status, message, **more):
    return Status(status, {"error": {"message": message, "type": "invalid_request_error", **more}})


def prompt_tokens(call):
    return sum(len(message["content"]) for message in call.body["messages"]) // 4


def answer(call, thought=0, logprobs=True, apart=False):
    """Thinking comes out of the same limit as the answer. `apart` leaves it out of `completion_tokens`."""
    limit = call.body.get("max_completion_tokens") or call.body["max_tokens"]
    thought, said = min(thought, limit), 5 * (thought + 5 <= limit)
    body = says("VULNERABLE: YES" if "memcpy" in call.query else "VULNERABLE: NO") if said else says("", "length")
    if not (logprobs and call.body.get("logprobs")):
        body["choices"][0].pop("logprobs", None)
    usage = {"prompt_tokens": prompt_tokens(call), "completion_tokens": said + thought * (not apart)}
    usage["total_tokens"] = usage["prompt_tokens"] + said + thought
    details = {} if apart else {"completion_tokens_details": {"reasoning_tokens": thought}}
    return body | {"model": call.body["model"], "usage": usage | details}


def _has_key(call):
    return call.headers.get("authorization") == f"Bearer {KEY}"


def openai(call):
    if not _has_key(call):
        return error(401, "Incorrect API key provided.", code="invalid_api_key")
    if unknown := sorted(call.body.keys() - _OPENAI):
        return error(400, f"Unrecognized request arguments supplied: {', '.join(unknown)}")
    return answer(call)


def openai_reasoning(call):
    if not _has_key(call):
        return error(401, "Incorrect API key provided.", code="invalid_api_key")
    for name in sorted(call.body.keys() - _OPENAI - {"reasoning_effort"}):
        return error(400, f"Unknown parameter: '{name}'.", param=name)
    for name in sorted(call.body.keys() & {"max_tokens", "top_p", "stop", "logprobs"}):
        instead = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
        return error(400, f"Unsupported parameter: '{name}' is not supported with this model.{instead}", param=name)
    if (given := call.body.get("temperature", 1)) != 1:
        return error(400, f"Unsupported value: 'temperature' does not support {given} with this model.")
    return answer(call, 200 if call.body.get("reasoning_effort") == "low" else THOUGHT)


def azure(call):
    if call.body.get("top_logprobs", 0) > 5:
        return error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.", param="top_logprobs")
    if FILTERED in call.query:
        return error(400, "The prompt triggered Azure OpenAI's content management policy.", code="content_filter")
    found = openai(call)
    return found if isinstance(found, Status) else found | {"model": "gpt-4.1-2025-04-14"}


def azure_reasoning(call):
    found = openai_reasoning(call)
    if isinstance(found, Status) or found["choices"][0]["finish_reason"] != "length":
        return found
    return error(400, "Could not finish the message because max_tokens or model output limit was reached.")


def anthropic(call):
    if not _has_key(call):
        return error(401, "Invalid Anthropic API Key")
    if {"temperature", "top_p"} <= call.body.keys():
        return error(400, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
    if any(text.isspace() for text in call.body.get("stop", ())):
        return error(400, "stop_sequences: each stop sequence must contain non-whitespace")
    return answer(call, logprobs=False)


def anthropic_newest(call):
    for name in sorted(call.body.keys() & {"temperature", "top_p"}):
        return error(400, f"`{name}` is deprecated for this model.")
    return anthropic(call)


def google_error(status, message, *details):
    return Status(status, [{"error": {"code": status, "message": message, "details": details}}])


def gemini(call):
    if not _has_key(call):
        return google_error(400, "API key not valid. Please pass a valid API key.", {"reason": "API_KEY_INVALID"})
    if unknown := sorted(call.body.keys() - _COMMON - {"logprobs", "top_logprobs", "reasoning_effort"}):
        lines = (f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown)
        return google_error(400, "\n".join(lines))
    if "logprobs" in call.body:
        return google_error(400, "Unable to submit request because Logprobs is not supported for this model.")
    if prompt_tokens(call) > 8000:
        return google_error(400, f"The input token count ({prompt_tokens(call)}) exceeds the maximum allowed (8000).")
    if FILTERED in call.query:
        return {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}
    found = answer(call, THOUGHT, apart=True)
    if found["choices"][0]["finish_reason"] == "length":
        found["choices"][0]["message"] = {"role": "assistant"}
    return found


def openrouter(call):
    if not _has_key(call):
        return error(401, "No auth credentials found", code=401)
    if FILTERED in call.query:
        said = 'toy requires moderation. Your input was flagged for "illicit"'
        return error(403, said, code=403, metadata={"reasons": ["illicit"], "flagged_input": call.query})
    if "temperature" in call.body:
        raw = json.dumps({"error": {"message": "`temperature` is deprecated for this model."}})
        return {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}}
    found = answer(call, THOUGHT, logprobs=False)
    return found | {"usage": found["usage"] | {"cost": 0.25}}


def ollama(call, window=4096):
    found = answer(call, 700)
    if prompt_tokens(call) > window:
        found["usage"] = {"prompt_tokens": window // 2 + 2, "completion_tokens": found["usage"]["completion_tokens"]}
    return found


def vllm(call, window=8192):
    if prompt_tokens(call) + call.body["max_tokens"] > window:
        said = f"'max_tokens' or 'max_completion_tokens' is too large: {call.body['max_tokens']}."
        return error(400, f"{said} This model's maximum context length is {window} tokens.")
    return answer(call, THOUGHT)


ALL = (openai, openai_reasoning, azure, azure_reasoning, anthropic, anthropic_newest, gemini, openrouter, ollama, vllm)
