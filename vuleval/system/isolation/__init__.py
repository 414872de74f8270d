"""Keeps a program from what it must not see."""
