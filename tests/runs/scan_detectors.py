"""Detectors whose findings on the projects of `scanning.py` can be worked out by hand."""

CHECK = "n > 8"
ASKED = []


def knows(code):
    ASKED.append(code)
    return "strcpy" in code and CHECK not in code


def blind(code):
    return "strcpy" in code


def longest(code):
    return 0.5 + code.count("\n") / 100


def unsure_once_fixed(code):
    return "perhaps" if CHECK in code else "strcpy" in code
