"""A language model that looks through a tree with tools.

No id or date is sent, so the two trees of a fix differ for the model only in their files. An episode stops before a
turn that could pass a limit, and the model is told when its last turn has come. It fails as `cut_off` at a limit,
and as `unreadable` after three turns in a row without a call. When the window fills, old tool output goes first, and
then old turns. A scan takes one project after another, so one with few fixes leaves some of `concurrency` unused.

To try it with SmolLM2, start llama-server with `--jinja --chat-template-file scripts/tools/smollm2-tools.jinja`.
"""
