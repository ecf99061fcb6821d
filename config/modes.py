"""Automation modes: which tool groups a worker binds, and how tightly it keeps the context."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, cast

from ..records import ConfigError, Limits
from ..records.errors import unknown
from ..records.usage import check_limits, check_positive

MIN_WINDOW_TOKENS = 1_000
DEFAULT_WINDOW = 128_000
SLUG = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


class AutomationMode(StrEnum):
    """The preset modes, from the fewest tool groups to the most."""

    PILOT = "pilot"
    COPILOT = "copilot"
    NAVIGATOR = "navigator"


_FROM_PRESET: Any = ...
_COPILOT_GROUPS = ("planning", "knowledge", "files", "memory")
_PRESETS: dict[str, dict[str, Any]] = {
    "pilot": {"tool_groups": ("planning",), "working_tokens": None},
    "copilot": {"tool_groups": _COPILOT_GROUPS, "working_tokens": 48_000},
    "navigator": {"tool_groups": (*_COPILOT_GROUPS, "workspace", "rewind", "delegation"), "working_tokens": 24_000},
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextConfig:
    """One mode, as it takes effect. The defaults are those of the preset of that name, or else copilot's."""

    mode: str = "copilot"
    tool_groups: tuple[str, ...] = _FROM_PRESET
    working_tokens: int | None = _FROM_PRESET
    """The context is kept under this, and under the model's window. None means the window."""
    model: str | None = None
    limits: Limits = field(default_factory=Limits)
    needs_approval: tuple[str, ...] = ()
    """Tools, or whole groups, whose calls wait for a person."""
    approval_seconds: float | None = None
    """How long an approval or a question may wait before it is denied. None means for ever."""
    skills: tuple[str, ...] = ()
    """Folders of Agent Skills, for every agent in this mode."""
    hooks: tuple[str, ...] = ()
    """Dotted paths to hooks for every agent in this mode. They are outside the agent's own."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode", str(self.mode).lower())
        for name, value in _PRESETS.get(self.mode, _PRESETS["copilot"]).items():
            if getattr(self, name) is _FROM_PRESET:
                object.__setattr__(self, name, value)
        check_limits(self.limits)
        for name in ("tool_groups", "needs_approval", "hooks"):
            object.__setattr__(self, name, split_list(getattr(self, name)))
        object.__setattr__(self, "tool_groups", tuple(dict.fromkeys(map(str.lower, self.tool_groups))))
        skills = cast("object", self.skills)
        object.__setattr__(self, "skills", split_list(skills) if isinstance(skills, str) else folder_list(skills))
        if self.working_tokens is not None and self.working_tokens < MIN_WINDOW_TOKENS:
            raise ConfigError(f"working_tokens must be at least {MIN_WINDOW_TOKENS}, not {self.working_tokens}.")
        if self.approval_seconds is not None:
            check_positive("approval_seconds", self.approval_seconds)

    @property
    def enable_retrieval(self) -> bool:
        return "knowledge" in self.tool_groups


def split_list(value: Any) -> tuple[str, ...]:
    """A comma-separated string, or any iterable of names, as a tuple."""
    items = value.split(",") if isinstance(value, str) else value
    return tuple(name for item in items if (name := str(item).strip()))


def folder_list(value: Any) -> tuple[str, ...]:
    """One path or any iterable of them, as a tuple. Raises ConfigError."""
    single = isinstance(value, str) or not isinstance(value, Iterable)
    items: list[Any] = [value] if single else list(cast("Iterable[Any]", value))
    if not all(isinstance(item, str | os.PathLike) and item != "" for item in items):
        raise ConfigError(f"skills must be a list of folders, not {items!r:.80}.")
    return tuple(map(os.fsdecode, items))


PRESETS = {name: ContextConfig(mode=name) for name in _PRESETS}

LIMIT_FIELDS = tuple(f.name for f in fields(Limits))
MODE_FIELDS = (*(f.name for f in fields(ContextConfig) if f.name != "mode"), *LIMIT_FIELDS)


def override(config: ContextConfig, changes: dict[str, Any]) -> ContextConfig:
    """Change fields by name. A limit can be named directly, as in `max_steps=20`."""
    for name in changes.keys() - MODE_FIELDS:
        raise ConfigError(unknown("mode field", name, MODE_FIELDS))
    config = replace(config, **{name: value for name, value in changes.items() if name not in LIMIT_FIELDS})
    caps = {name: value for name, value in changes.items() if name in LIMIT_FIELDS}
    return replace(config, limits=replace(config.limits, **caps))
