import pytest

from vuleval.languages.c.linking import linker


@pytest.fixture(autouse=True)
def as_in_a_large_tree(monkeypatch):
    """So that every example also checks that no caller's file is ruled out."""
    monkeypatch.setattr(linker, "_MANY_FILES", 0)
