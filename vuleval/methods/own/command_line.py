"""Reads the text of a `cmd:` method, and fills in its placeholders."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from vuleval.core.errors import SetupError, UsageError, unknown_name
from vuleval.core.secrets import hidden, secrets_in
from vuleval.methods.own.files import named_path

ORIGIN = frozenset({"path", "name", "start_line", "end_line"})
PLACEHOLDERS = frozenset({"file", "context", "tree", "files", *ORIGIN})
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL = re.compile(r"\|\|?|&&|\d?>>?(?:&\d|/.*)?|<")


def _no_option(text: str) -> str:
    return f"./{text}" if text.startswith(("-", "@")) else text


class CommandLine:
    """Relative paths count from `folder`. A call runs elsewhere, so they are made absolute."""

    def __init__(self, text: str, folder: Path) -> None:
        self._folder, self.secrets, shown = folder, secrets_in(text), f"cmd:{hidden(text)}"
        try:
            self._words = shlex.split(text)
        except ValueError as error:
            raise UsageError(f"{shown}: {str(error).lower()}. Check its quotes.") from None
        self.uses = {name for word in self._words for _, name in _PLACEHOLDER.findall(word) if name}
        for name in sorted(self.uses - PLACEHOLDERS):
            raise UsageError(f"{unknown_name('placeholder', name, PLACEHOLDERS)} Double the braces to keep them.")
        for word in filter(_SHELL.fullmatch, self._words):
            raise UsageError(f"{shown}: no shell runs it, so '{word}' cannot work. Put the command in a script.")
        if any("files" in (name for _, name in _PLACEHOLDER.findall(word)) for word in {*self._words} - {"{files}"}):
            raise UsageError(f"{shown}: write {{files}} as a word of its own, as it becomes one argument per file.")
        if "files" in self.uses:
            # They are paths in the tree, where the call starts.
            self.uses.add("tree")
        if not self.uses & {"file", "tree"}:
            raise UsageError(f"{shown}: add {{file}} or {{tree}}, as in 'cmd:./scan {{file}}'.")
        if _PLACEHOLDER.search(self._words[0]):
            raise UsageError(f"{shown}: start with your program. The code under test is never run.")
        if {"tree", "context"} <= self.uses:
            raise UsageError(f"{shown}: use {{tree}} or {{context}}, not both. The tree holds all context.")
        # By place: what stands before the path in its word, such as `--rules=`, and the path.
        self.paths: dict[int, tuple[str, Path]] = {}
        for place, word in enumerate(self._words[1:], 1):
            option = re.match(r"-[\w-]+=|", word)[0]  # type: ignore[index]
            if path := named_path(word.removeprefix(option), folder):
                self.paths[place] = option, path

    def program(self) -> Path:
        word = self._words[0]
        found = named_path(word, self._folder) if "/" in word else shutil.which(word)
        if not found:
            hint = f"Write it as ./{word}." if (self._folder / word).is_file() else "Check its name and place."
            raise SetupError(f"cannot find '{word}' {f'from {self._folder}' if '/' in word else 'on PATH'}. {hint}")
        if not Path(found).is_file() or not os.access(found, os.X_OK):
            raise SetupError(f"{found} is not executable. Run chmod +x on it, or put its interpreter first.")
        return Path(found).absolute()

    def arguments(self, values: Mapping[str, str], files: Sequence[str] = ()) -> list[str]:
        """What follows the program. A value stays in its word, whatever it holds, and cannot become an option."""
        filled = []
        for place, word in enumerate(self._words[1:], 1):
            if place in self.paths:
                filled.append("".join(map(str, self.paths[place])))
            elif word == "{files}":
                filled += map(_no_option, files)
            else:
                text = _PLACEHOLDER.sub(lambda found: values[found[2]] if found[2] else f"{{{found[1]}}}", word)
                filled.append(_no_option(text) if word.startswith("{") else text)
        return filled
