"""Three ways to run a language model, behind the interface in `interface.py`."""
