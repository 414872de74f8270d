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


def unsure_of_the_flaw(code):
    return "perhaps" if "strcpy" in code and CHECK not in code else False


def lucky(code):
    """It sees two of the fixes."""
    return "strcpy" in code and not (CHECK in code and ("flaw2(" in code or "flaw3(" in code))


def calmer_once_fixed(code):
    return 0.7 if "strcpy" not in code else 0.6 if CHECK in code else 0.9


def backwards(code):
    return CHECK in code
