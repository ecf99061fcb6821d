"""What a job has spent, and what it may spend."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from .errors import InvalidInput

DEFAULT_MAX_STEPS = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens and dollars. `input_tokens` counts all input, that read from and written to a cache included."""

    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None where tokens were spent on a model with no known price."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def unpriced(self) -> bool:
        return self.cost is None and self.total_tokens > 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.unpriced or other.unpriced else round((self.cost or 0.0) + (other.cost or 0.0), 9),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Caps on one job, its children's tokens and cost included. `max_seconds` leaves out time spent waiting."""

    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                check_positive(field.name, value, whole=field.name in ("max_steps", "max_tokens"))

    def strictest(self, *others: Limits | None) -> Limits:
        """The lowest of each cap, among these limits and the others."""
        given = [self, *filter(None, others)]

        def lowest(name: str) -> Any:
            return min((cap for limits in given if (cap := getattr(limits, name)) is not None), default=None)

        return Limits(**{field.name: lowest(field.name) for field in fields(self)})


def check_limits(limits: object) -> Limits:
    if not isinstance(limits, Limits):
        raise InvalidInput(f"limits must be a Limits, such as Limits(max_steps=20), not {type(limits).__name__}.")
    return limits


def check_positive(name: str, value: object, *, whole: bool = False) -> None:
    kinds = int if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < 2**53:
        raise InvalidInput(f"{name} must be a {'whole ' if whole else ''}number above 0, not {value!r}.")
