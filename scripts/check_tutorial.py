"""Runs the tutorial's commands in the current folder, with the `vuleval` that is on PATH.

    python scripts/check_tutorial.py [--real]

The first block, which installs vuleval, is left out. The synthetic projects stand in for the real ones, as the tutorial
allows, and only the column headings that it shows are compared. With --real, which needs the network or the clones,
every line that it shows must be in the output. A shown line may leave columns out.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def steps(text: str) -> list[tuple[str, str]]:
    """Each block of commands, with the output that is shown right after it."""
    return re.findall(r"^```sh\n(.*?)^```\n(?:\n```(?:text|latex)\n(.*?)^```)?", text, re.MULTILINE | re.DOTALL)[1:]


def is_in(shown: str, printed: str) -> bool:
    """Whether one printed line has the shown line's words, in their order."""
    lines = (iter(line.split()) for line in printed.splitlines())
    return any(all(word in line for word in shown.split()) for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", action="store_true", help="use the real projects, and compare all the output")
    real = parser.parse_args().real
    missing = []
    for commands, shown in steps(TUTORIAL.read_text(encoding="utf-8")):
        if not real:
            commands = re.sub(r"(?m)^vuleval collect .*", r"\g<0> --dry-run\nvuleval collect synthetic:", commands)
        printed = subprocess.run(["bash", "-ec", commands], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
        print(printed)
        lines = re.findall(r"(?m)^[^─\n].*" if real else r"(?m)^.+(?=\n─)", shown)
        missing += [line for line in lines if not is_in(line, printed)]
    for line in missing:
        print(f"The tutorial shows a line that was not printed: {line}", file=sys.stderr)
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
