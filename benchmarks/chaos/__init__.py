"""The chaos driver. `__main__.py` says how to run it."""
