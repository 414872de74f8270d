"""Detectors that ask a language model.

Without reasoning, a reply is constrained to the two answer lines: always for a local model, and on a server through
llama-server's `grammar` or vLLM's `structured_outputs`. The score is the probability of YES against NO at the token
where the answer begins. An answer that is not among the listed alternatives gets the most that it could have. After
reasoning, the score is mostly near 0 or 1.

Local back ends count tokens exactly. For an endpoint they are estimated: on 236 zlib functions that gave 1.00 to
1.66 times SmolLM2's count. A prompt that a server finds too long is sent again with 70% of its code until it fits. A
silent cut shows in the server's own count, but a small one can go unseen.

A run is a stand-in if its `model` differs from its card's, or if the server answers under another name. The card's
cut-off then does not apply.
"""
