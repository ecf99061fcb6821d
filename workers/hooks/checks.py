"""Checking an application's hooks when they are defined or loaded. A mistake here would be a guard that never runs."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, cast

from ...config.imports import import_object
from ...records import ConfigError
from ...tools.define.callables import is_async
from .chain import Hook, overrides

MAX_HOOKS = 64

_METHODS = {
    "on_input": ("ctx", "text", "source"),
    "around_model": ("ctx", "request", "proceed"),
    "around_call": ("ctx", "call", "proceed"),
    "on_output": ("ctx", "output"),
}


def check_hooks(hooks: object) -> tuple[Hook, ...]:
    """Raises ConfigError."""
    if isinstance(hooks, str) or not isinstance(hooks, Iterable):
        raise ConfigError(f"Hooks come as a list, not as {hooks!r:.60}.")
    checked = tuple(map(_check, cast("Iterable[object]", hooks)))
    if len(checked) > MAX_HOOKS:
        raise ConfigError(f"There are {len(checked):,} hooks; the limit is {MAX_HOOKS}.")
    return checked


def load_hooks(paths: Sequence[str], setting: str) -> tuple[Hook, ...]:
    """Each dotted path names a hook, or a class or a function that makes one without arguments."""
    found: list[Any] = [import_object(path, setting) for path in paths]
    try:
        return check_hooks([each() if callable(each) and not isinstance(each, Hook) else each for each in found])
    except ConfigError as error:
        raise ConfigError(f"{setting}: {error}") from None
    except Exception as error:
        raise ConfigError(f"{setting}: cannot make a hook. {type(error).__name__}: {error}") from error


def _check(hook: object) -> Hook:
    if isinstance(hook, type) and issubclass(hook, Hook):
        raise ConfigError(f"{hook.__name__} is a class. Give an instance: {hook.__name__}().")
    if not isinstance(hook, Hook):
        raise ConfigError(f"A hook is an instance of a subclass of airwing.workers.Hook, not {hook!r:.60}.")
    name = type(hook).__name__
    for attribute in dir(hook):
        for meant in get_close_matches(attribute, _METHODS, 1, 0.85) if not attribute.startswith("_") else ():
            if attribute not in _METHODS and not overrides(hook, meant):
                raise ConfigError(f"Hook {name} has {attribute}, which is never called. Did you mean {meant}?")
    for method, parameters in _METHODS.items():
        function, prefix = getattr(hook, method), "async def" if method.startswith("around") else "def"
        if not _takes(function, len(parameters)) or (prefix == "async def" and not is_async(function)):
            raise ConfigError(f"Hook {name}: write `{prefix} {method}(self, {', '.join(parameters)})`.")
    return hook


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True
