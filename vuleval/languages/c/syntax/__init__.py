"""The builtin engine."""
