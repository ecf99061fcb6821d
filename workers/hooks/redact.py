"""`Redact`: a guardrail that is ready to use, and the one to copy for your own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...records import ConfigError
from .chain import Hook, HookContext

Pattern = str | re.Pattern[str]

_QUICK_CHARS = 10_000


class Redact(Hook):
    """Replaces each match of a regular expression, in all that a job is given, before it is stored.

    With a dict, a match becomes its pattern's name in brackets: `Redact({"email": ...})` leaves `[email]`. With a
    list, it becomes `[redacted]`.
    """

    def __init__(self, patterns: Mapping[str, Pattern] | Iterable[Pattern]) -> None:
        given: Any = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
        named = given.items() if hasattr(given, "items") else [("redacted", each) for each in given]
        self._patterns = [(_compile(pattern), f"[{name}]") for name, pattern in named]
        if not self._patterns:
            raise ConfigError("Redact needs at least one pattern.")

    def on_input(self, ctx: HookContext, text: str, source: str, /) -> str:
        for pattern, placeholder in self._patterns:
            text = pattern.sub(placeholder.replace("\\", r"\\"), text)
        return text


def is_quick(hook: Hook, text: str) -> bool:
    """Whether this is Redact's own check of a short text. A thread would gain nothing, since `re` keeps the GIL."""
    return len(text) <= _QUICK_CHARS and getattr(hook.on_input, "__func__", None) is Redact.on_input


def _compile(pattern: Pattern) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        matches_nothing = compiled.fullmatch("")
    except (re.error, TypeError) as error:
        raise ConfigError(f"Redact: {pattern!r:.80} is not a regular expression for text: {error}.") from None
    if matches_nothing:
        raise ConfigError(f"Redact: {compiled.pattern!r:.80} matches empty text, so it would match everywhere.")
    return compiled
