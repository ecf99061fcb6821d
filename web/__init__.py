"""The HTTP API and the console. They need the extra `web`, which is loaded only when an app is made."""

from .server import create_app

__all__ = ["create_app"]
