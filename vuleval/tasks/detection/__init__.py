"""The function task, on which the repository and type tasks build."""
