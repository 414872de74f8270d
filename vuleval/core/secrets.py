"""Finds what looks like a key or a password in a command or a parameter, so that it is never stored or shown."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

STAND_IN = re.compile(r"HIDDEN_[0-9a-f]{8}")

_QUOTED = r"""'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)\""""
_VALUE = re.compile(rf"""(?:(?i:bearer|basic|token) +(?=[^-{{]))?(?:{_QUOTED}|(?P<bare>(?:\\.|[^\s'"\\])+))""")
# An option, NAME=VALUE, or a header or JSON field, up to its value.
_NAMED = re.compile(
    r"""(?<![\w.-])(?:(?P<option>-[\w.-]+)['"]?\s+|(?P<name>[\w.-]+)="""
    r"""|(?:(?<![^'"=])|(?<=-H )|(?<=--header ))(?P<field>[\w.-]+)['"]?:(?!//)\s*)"""
)
# These are sought at the end of a name, whose words are joined by underscores.
_SURE = re.compile(
    r"(?:passw(?:or)?d|passphrase|secret|credentials?|authorization|bearer|cookie"
    r"|(?:api|access|secret|private|auth|licen[cs]e|subscription)_?key|(?:^|_|api|auth|access)token)$"
)
_LIKELY = re.compile(r"(?:^|_)(?:key|pass|pwd|pw|pat|auth|login|sig)$")
_HARMLESS = re.compile(r"(?:^|_)(?:no|without|ask|(?:max|min|per|pad|eos|bos|unk|sep|cls|mask|stop|end)(?=_token))_")
# A path, the next option, a placeholder, a variable, a switch or a small number.
_NO_SECRET = re.compile(
    r"(?i)(?:\.{1,2}|~)/.*|(?:/[\w.-]+)+|[\w./-]+\.(?:json|txt|pem|key|ya?ml|toml|py|sh)|--.*|-\w|\{\w+\}\S*"
    r"|\$\{?[a-z_]+\}?|true|false|none|null|yes|no|on|off|\d{0,3}"
)
_RANDOM = re.compile(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{16}")
_SHAPES = re.compile(
    r"(?:(?<![\w.-])|(?<=\s-\w))(?P<key>"
    r"(?:sk|xai|pplx|nvapi|glpat|xox[abeprs])-(?=[\w-]*[\dA-Z]|[\w-]*[a-z]{16})[\w-]{6,}+(?!\.\w|/)"
    r"|(?:gh[oprsu]|hf|g?sk|sq[apu]|npm|r8|[rs]k_(?:live|test))_[a-zA-Z\d]{16,}\w*|github_pat_\w{16,}"
    r"|A[KS]IA[A-Z\d]{16}|AIza[\w-]{20,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)"
    r"""|\b(?i:bearer) +(?P<bearer>[\w.~+/][\w.~+/=-]{5,})|://[^\s/:@'"]*:(?!\d+/)(?P<password>[^\s'"]+)@"""
    r"""|://(?P<user>[\w-]{16,})@|(?<!\S)(?:-u|--user)[ =]['"]?[^\s:'"]+:(?!\d+(?!\S)|//)(?P<login>[^\s'"]+)"""
)


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    if _HARMLESS.search(words) or _NO_SECRET.fullmatch(value):
        return False
    if _LIKELY.search(words) and len(value) >= 6 and re.search(r"\d", value):
        return True
    return bool(_SURE.search(words) or ((_LIKELY.search(words) or words in ("k", "p", "t")) and _RANDOM.search(value)))


def _candidates(text: str, name: str) -> Iterator[tuple[int, int]]:
    if _is_secret(name, text):
        yield 0, len(text)
    for shape in _SHAPES.finditer(text):
        yield shape.span(shape.lastgroup or 0)
    for named in _NAMED.finditer(text):
        if value := _VALUE.match(text, named.end()):
            start, end = value.span(value.lastgroup or 0)
            # In '--password=two words' the value goes on to the closing quote.
            if text[named.start()] == "-" and named["name"] and (quote := text[: named.start()][-1:]) in ("'", '"'):
                end = max(end, text.find(quote, start))
            if _is_secret(named[named.lastgroup or 0], text[start:end]):
                yield start, end


def _spans(text: str, name: str) -> list[tuple[int, int]]:
    """In order, and with those that overlap joined."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted(_candidates(text, name)):
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return [span for span in spans if not STAND_IN.fullmatch(text, *span)]


@cache
def _stand_in(secret: str) -> str:
    """What was taken for a secret may shape a run, so two values must differ. The hash is slow against guessing."""
    return "HIDDEN_" + hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), b"vuleval", 200_000, 4).hex()


def secrets_in(value: Any, name: str = "") -> list[str]:
    """Of a text, or of lists and tables of them. `name` is that of the parameter which has the value."""
    if isinstance(value, Mapping):
        return [secret for key, item in value.items() for secret in secrets_in(item, str(key))]
    if isinstance(value, list):
        return [secret for item in value for secret in secrets_in(item, name)]
    return [value[start:end] for start, end in _spans(value, name)] if isinstance(value, str) else []


def hidden(value: Any, name: str = "") -> Any:
    """The value with a stand-in for each of its secrets, and otherwise just as it was."""
    if isinstance(value, Mapping):
        return {key: hidden(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [hidden(item, name) for item in value]
    for start, end in reversed(_spans(value, name)) if isinstance(value, str) else ():
        value = value[:start] + _stand_in(value[start:end]) + value[end:]
    return value


def scrubbed(text: str, secrets: Sequence[str]) -> str:
    """What a method said, which may echo the secrets that it was given."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, _stand_in(secret))
    return text
