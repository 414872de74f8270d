"""Turns the bytes of source files and of git's records into text."""


def decode(data: bytes) -> str:
    """UTF-8 where they are that, and otherwise Latin-1, which loses nothing. No guess is ever made."""
    # Every path of every tree comes through here.
    if data.isascii():
        return data.decode()
    # It is slow to load, and most workers never need it.
    from bs4 import UnicodeDammit

    # Behind a space, bytes that look like a byte order mark are kept as part of the text.
    return str(UnicodeDammit(b" " + data, ["utf-8", "latin-1"]).unicode_markup)[1:]
