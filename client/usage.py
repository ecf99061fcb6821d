"""The clients' report of usage: checking its arguments, and summing the store's totals."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import cast

from ..records import InvalidInput, UsageRow
from ..records.errors import unknown
from ..records.queries import check_period
from ..records.usage_report import DIMENSIONS, sum_rows
from ..stores.protocols.sessions import SessionStore
from ..stores.protocols.usage import require_usage_keeper


async def report_usage(store: SessionStore, by: object, since: object, until: object) -> list[UsageRow]:
    dimensions, (start, stop) = _check_dimensions(by), check_period(since, until)
    keeper = require_usage_keeper(store)
    if stop and stop == (start or datetime.min.replace(tzinfo=UTC)):  # an empty period touches no day
        return []
    last = stop and (stop - timedelta(microseconds=1)).date()
    return sum_rows(await keeper.daily_usage(start and start.date(), last), dimensions)


def _check_dimensions(by: object) -> list[str]:
    names = (by,) if isinstance(by, str) else by
    if not isinstance(names, list | tuple):
        raise InvalidInput(f'by must be a list of dimensions, such as ["day", "agent"], not {type(by).__name__}.')
    for name in cast("Sequence[object]", names):
        if name not in DIMENSIONS:
            raise InvalidInput(unknown("dimension", f"{name!s:.60}", DIMENSIONS))
    return list(dict.fromkeys(cast("Sequence[str]", names)))
