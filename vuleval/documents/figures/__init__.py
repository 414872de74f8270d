"""Draws charts with matplotlib, which nothing else imports."""
