"""A real LaTeX, with only the packages that vuleval's tables ask for."""

import os
import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not shutil.which("pdflatex") and not os.environ.get("CI"), reason="needs pdflatex and booktabs"
)


def compiled(folder, *tables, encoding="OT1"):
    """The labels that a document with these tables defines. It must compile with no character missing."""
    folder.mkdir(exist_ok=True)
    preamble = rf"\documentclass{{article}}\usepackage[{encoding}]{{fontenc}}\usepackage{{booktabs,graphicx}}"
    body = "\\clearpage\n".join(tables)
    (folder / "paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n")
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, env=os.environ | {"TEXMFVAR": str(folder)})
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    lines = (folder / "paper.aux").read_text().splitlines()
    return [line.split("{")[1].rstrip("}") for line in lines if line.startswith(r"\newlabel")]
