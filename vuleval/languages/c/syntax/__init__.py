"""The tree-sitter engine."""
