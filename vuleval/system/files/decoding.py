"""Turns the bytes of source files and of git's records into text."""


def decode(data: bytes) -> str:
    """UTF-8 where they are that, and otherwise Latin-1, which loses nothing."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")
