"""The clients' report of usage: checking its arguments, and summing the store's totals."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from typing import TYPE_CHECKING, cast

from ..records import InvalidInput, UsageRow
from ..records.errors import unknown
from ..records.queries import check_period
from ..records.usage_report import DIMENSIONS, remainder, sum_rows
from ..stores.protocols.sessions import SessionStore
from ..stores.protocols.usage import require_usage_keeper
from ..stores.tenants.stores import keeps_tenants

if TYPE_CHECKING:
    from ..stores.redis.sessions import LuaSessionStore

_TENANTS_AT_ONCE = 20


async def report_usage(store: SessionStore, by: object, since: object, until: object) -> list[UsageRow]:
    dimensions, (start, stop) = _check_dimensions(by), check_period(since, until)
    keeper = require_usage_keeper(store)
    if stop and stop == (start or datetime.min.replace(tzinfo=UTC)):  # an empty period touches no day
        return []
    last = stop and (stop - timedelta(microseconds=1)).date()
    first = start and start.date()
    if "tenant" in dimensions and (whole := keeps_tenants(store)):
        return sum_rows(await _by_tenant(whole, first, last), dimensions)
    return sum_rows(await keeper.daily_usage(first, last), dimensions)


async def _by_tenant(store: LuaSessionStore, first: date | None, last: date | None) -> list[UsageRow]:
    """Each tenant's totals, and what is left of the fleet's. Those are read last, so they are never the smaller."""
    names, rows = [tenant.name for tenant in await store.tenants.all()], list[UsageRow]()
    for start in range(0, len(names), _TENANTS_AT_ONCE):
        reads = (store._daily_usage(first, last, name) for name in names[start : start + _TENANTS_AT_ONCE])  # pyright: ignore[reportPrivateUsage]
        rows += chain.from_iterable(await asyncio.gather(*reads))
    return [*rows, *remainder(await store.daily_usage(first, last), rows)]


def _check_dimensions(by: object) -> list[str]:
    names = (by,) if isinstance(by, str) else by
    if not isinstance(names, list | tuple):
        raise InvalidInput(f'by must be a list of dimensions, such as ["day", "agent"], not {type(by).__name__}.')
    for name in cast("Sequence[object]", names):
        if name not in DIMENSIONS:
            raise InvalidInput(unknown("dimension", f"{name!s:.60}", DIMENSIONS))
    return list(dict.fromkeys(cast("Sequence[str]", names)))
