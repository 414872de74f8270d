"""Tells you how good a C/C++ vulnerability detector really is."""

__version__ = "0.1.0"
