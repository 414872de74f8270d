"""The type task."""
