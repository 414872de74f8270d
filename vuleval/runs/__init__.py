"""Carries out plans, and stores them as runs."""
