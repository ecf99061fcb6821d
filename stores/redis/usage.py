"""The session store's `UsageKeeper`: totals by day. `lua/sessions/daily_usage.lua` adds to them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import repeat
from operator import add
from typing import Any

from ...records import Usage, UsageRow
from ...records.codec import clean_text
from ...records.usage_report import DIMENSIONS
from .replies import NANO
from .scripts import ScriptRunner, run

_DAY_ZERO = date(1970, 1, 1)


class LuaUsageKeeper:
    """`UsageKeeper`, as calls to a script that reads one batch at a time."""

    _connection: ScriptRunner

    async def daily_usage(self, first: date | None, last: date | None) -> list[UsageRow]:
        return await self._daily_usage(first, last, None)

    async def _daily_usage(self, first: date | None, last: date | None, tenant: str | None) -> list[UsageRow]:
        day, stop = (limit and (limit - _DAY_ZERO).days for limit in (first, last))
        cursor = None
        totals: dict[tuple[int, bytes], bytes] = {}  # a dict, since HSCAN may return a field twice
        while True:
            named = {"day": day, "last": stop, "cursor": cursor, "tenant": tenant}
            _, parts, *rest = await run(self._connection, "read_usage", named)
            for number, flat in parts:
                totals |= {(number, field): amounts for field, amounts in zip(flat[::2], flat[1::2], strict=True)}
            if not rest:
                return [_row(number, field, amounts, tenant) for (number, field), amounts in totals.items()]
            day, cursor = rest


def model_call_arguments(calls: Sequence[tuple[str, Usage]]) -> dict[str, str]:
    """The commit script's `model:<name>` arguments: for each model, the amounts to add."""
    totals: dict[str, tuple[int, ...]] = {}
    for model, usage in calls:
        tokens = (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens)
        amounts = (1, *tokens, round((usage.cost or 0) * NANO), usage.total_tokens if usage.unpriced else 0)
        name = "model:" + clean_text(model).replace("\t", " ")  # a tab separates the dimensions
        totals[name] = tuple(map(round, map(add, totals.get(name) or repeat(0), amounts)))
    return {name: " ".join(map(str, amounts)) for name, amounts in totals.items()}


@lru_cache(maxsize=4096)
def _dimensions(field: bytes) -> dict[str, Any]:
    """Leaves out any that a later release has added."""
    pairs = (part.partition("=") for part in field.decode().split("\t"))
    return {name: value for name, _, value in pairs if name in DIMENSIONS}


def _row(day: int, field: bytes, amounts: bytes, tenant: str | None) -> UsageRow:
    calls, inputs, cached, written, outputs, nanodollars, unpriced, *_ = map(int, amounts.split())
    return UsageRow(
        day=_DAY_ZERO + timedelta(day),
        **_dimensions(field),
        tenant=tenant,
        calls=calls,
        input_tokens=inputs,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=outputs,
        known_cost=nanodollars / NANO,
        unpriced_tokens=unpriced,
    )
