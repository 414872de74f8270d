"""Writes a document as HTML, Markdown, CSV or LaTeX. Users' text stays text in each."""
