import pytest


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time, and most tests read its tables."""
    monkeypatch.setattr("vuleval.report.figures.files.inline_svg", lambda figure, name: "<svg></svg>")
