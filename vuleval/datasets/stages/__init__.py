"""Stages that make a dataset: from git or from an import, up to its splits."""
