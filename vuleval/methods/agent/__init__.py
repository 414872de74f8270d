"""A language model that looks through a tree with tools."""
