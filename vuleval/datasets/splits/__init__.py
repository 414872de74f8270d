"""Divides a dataset into parts."""

PARTS = ("train", "valid", "test")
