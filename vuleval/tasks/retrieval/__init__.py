"""The dependency task, whose rankings also give the repository task its context."""
