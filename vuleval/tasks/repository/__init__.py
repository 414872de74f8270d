"""The repository task."""
