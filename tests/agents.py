"""Trees in memory, and scripted models that call tools."""

import hashlib
import json
from itertools import count

from tests.llm import says

_IDS = count()


class Files:
    def __init__(self, files):
        self.files = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
        self.id, self.reads = f"tree-{next(_IDS)}", []

    def versions(self):
        return {path: hashlib.sha1(data).hexdigest() for path, data in self.files.items()}

    def read(self, path):
        self.reads.append(path)
        return self.files[path]


def calls(*made, **more):
    """A completion with these calls, each a name and its arguments. `more` are further fields of the message."""
    listed = [
        {"id": f"call{at}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for at, (name, arguments) in enumerate(made)
    ]
    completion = says(None, "tool_calls")
    completion["choices"][0]["message"] |= {"tool_calls": listed, **more}
    return completion


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def submits(*findings):
    return calls(("submit", {"findings": list(findings)}))


def turn_of(call):
    """From 0."""
    return sum(message["role"] == "assistant" for message in call.body["messages"])


def script(*turns):
    """Each episode gets these turns. The last is repeated."""
    return lambda call: turns[min(turn_of(call), len(turns) - 1)]
