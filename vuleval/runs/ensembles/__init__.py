"""Votes and stacks of stored runs, which are stored as runs."""
