"""Expands a sweep file into runs, and carries them out on this machine or a cluster."""
