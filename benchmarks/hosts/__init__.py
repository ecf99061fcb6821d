"""The run on several hosts. `__main__.py` says how to start it."""
