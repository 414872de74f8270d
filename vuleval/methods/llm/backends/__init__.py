"""Three ways to run a language model, behind the interface in `interface.py`.

A local model lives in a process of its own, which a command loads once for all its seeds, tasks and prompts. With
`dtype=float32` and temperature 0, vLLM and transformers give the same answers but for rounding. A vLLM server
applies its own constraint, and can differ. `VLLM_LOGGING_LEVEL=INFO` shows vLLM's log. The CPU build that was tried
had torch 2.13 and AVX2, was compiled without oneDNN, and was patched to use the runner for CPUs without Triton.

A status of 200 does not prove that an option was honoured, so each reply is checked. `seed` cannot be. OpenAI's
reasoning models take no sampling and give no log-probabilities. Anthropic ignores `seed`, and its newest models take
no temperature. Gemini thinks unless told otherwise. OpenRouter reports each reply's cost itself.

A provider's usual key goes to that provider alone, and only over HTTPS. A `base_url` with a password or a query is
refused, and redirects are not followed.
"""
