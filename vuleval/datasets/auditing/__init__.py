"""Looks for what would make a score on a split mislead."""
