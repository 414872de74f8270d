"""Turns what the user asks of `run` into plans, and gathers what each stands on."""
