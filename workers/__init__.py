"""Agents, and the workers that run them. `celery -A airwing.workers worker` finds its app here."""

from functools import cache
from typing import Any

from .agent import Agent
from .hooks.chain import Blocked, Hook, HookContext
from .hooks.redact import Redact

__all__ = ["Agent", "Blocked", "Hook", "HookContext", "Redact"]


def __getattr__(name: str) -> Any:
    if name == "app":
        return _app()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@cache
def _app() -> Any:
    """Made when Celery asks for it, so that importing `Agent` reads no settings and loads no Celery."""
    from dotenv import load_dotenv

    from ..config.settings import load_settings
    from ..records import AirwingError
    from .celery.app import make_app

    load_dotenv(".env", encoding="utf-8-sig")
    try:
        return make_app(load_settings())
    except AirwingError as error:
        raise SystemExit(f"airwing: {error}") from None
