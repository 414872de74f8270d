"""The tasks that ask a detector."""
