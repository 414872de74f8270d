"""Reads the datasets that others have published."""
