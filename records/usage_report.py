"""The rows of `client.usage()`, and summing them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from operator import attrgetter
from typing import Any

from .jobs import Record

DIMENSIONS = ("day", "agent", "mode", "model", "tenant")
DEFAULT_DIMENSIONS = ("day", "agent")
_COUNTS = ("calls", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "unpriced_tokens")


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageRow(Record):
    """What was spent on one day, by one agent, in one mode and on one model. Where one is None, on all of them."""

    day: date | None = None
    """In UTC."""
    agent: str | None = None
    mode: str | None = None
    model: str | None = None
    tenant: str | None = None
    """In a report by tenant, None stands for the operator, together with the tenants that have been erased."""
    calls: int = 0
    """The requests that a model answered."""
    input_tokens: int = 0
    """All input, that read from and written to a cache included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if there are `unpriced_tokens`, and otherwise the same as `known_cost`."""
    known_cost: float = 0.0
    """The dollars spent on models with a known price."""
    unpriced_tokens: int = 0
    """The input and output tokens of models with no known price."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cost", None if self.unpriced_tokens else self.known_cost)


def split_dimensions(given: Sequence[str] | None) -> list[str]:
    """The dimensions as a command or a URL gives them: repeated, or with commas. An empty text names none."""
    if given is None:
        return list(DEFAULT_DIMENSIONS)
    return list(dict.fromkeys(name for text in given for name in text.replace(",", " ").split()))


def sum_rows(rows: Iterable[UsageRow], by: Sequence[str]) -> list[UsageRow]:
    """One row for each combination of the dimensions `by`, sorted by them."""
    groups = defaultdict[tuple[Any, ...], list[UsageRow]](list)
    for row in rows:
        groups[tuple(getattr(row, name) for name in by)].append(row)
    in_order = sorted(groups, key=lambda values: [value or "" for value in values])
    return [_total(dict(zip(by, values, strict=True)), groups[values]) for values in in_order]


def remainder(totals: Iterable[UsageRow], of_tenants: Iterable[UsageRow]) -> list[UsageRow]:
    """What is left of the fleet's totals without the tenants' own."""

    def negated(row: UsageRow) -> UsageRow:
        return replace(row, known_cost=-row.known_cost, **{name: -getattr(row, name) for name in _COUNTS})

    by = [name for name in DIMENSIONS if name != "tenant"]
    return [row for row in sum_rows([*totals, *map(negated, of_tenants)], by) if row.calls > 0]


def _total(fields: dict[str, Any], rows: Sequence[UsageRow]) -> UsageRow:
    fields |= {name: sum(map(attrgetter(name), rows)) for name in _COUNTS}
    return UsageRow(**fields, known_cost=sum(round(row.known_cost * 1e9) for row in rows) / 1e9)
