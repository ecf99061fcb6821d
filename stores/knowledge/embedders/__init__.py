"""Turning texts into vectors. `service.py` is the way in."""
