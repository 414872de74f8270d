"""Scans beyond a run: trees for a scanner that runs elsewhere, its findings, and a user's own folder."""
