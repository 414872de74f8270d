"""The release, which runs and lock files record."""

__version__ = "0.1.0"
