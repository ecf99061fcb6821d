"""Settings from the environment, and automation modes."""

from typing import Any

from .modes import AutomationMode, ContextConfig, override

__all__ = ["AutomationMode", "ContextConfig", "make_config"]


def make_config(mode: str | None = None, **overrides: Any) -> ContextConfig:
    """A mode as the environment defines it (by default `AIRWING_MODE`), with `overrides` on top."""
    from .settings import load_settings  # pydantic-settings is slow to import

    return override(load_settings().mode_config(mode), overrides)
