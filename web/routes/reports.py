"""The list of sessions, and the totals of usage."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from ...records import SessionInfo, UsageRow, bounds
from ...records.usage_report import split_dimensions
from ..callers import needs
from .common import AppClient, Body, Cursor, Limit, Page, page_in_order

router = APIRouter()


class UsageQuery(Body, strict=False):  # a query is all text
    """The query of a report of usage."""

    by: list[str] | None = None
    """Any of `day`, `agent`, `mode`, `model` and `tenant`, repeated or with commas. By default, `day,agent`."""
    since: str | None = None
    """A date or an ISO 8601 time. Its whole day counts, in UTC."""
    until: str | None = None
    """Only the days that begin before this date or time count."""
    limit: Annotated[int, Field(ge=1, le=bounds.MAX_PAGE)] = bounds.MAX_PAGE
    """The most items on a page."""
    cursor: str | None = None
    """The `cursor` of the page before."""


@router.get("/sessions", tags=["Sessions"], openapi_extra=needs("read"))
async def list_sessions(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[SessionInfo]:
    """The sessions, most recently used first, forks included."""
    sessions = await client.sessions(limit=limit, cursor=cursor)
    return Page(sessions, sessions.cursor)


@router.get("/usage", tags=["Fleet"], openapi_extra=needs("read"))
async def list_usage(client: AppClient, query: Annotated[UsageQuery, Query()]) -> Page[UsageRow]:
    """Tokens and cost, summed and sorted by the dimensions in `by`. `cost` is null where a price was not known."""
    rows = await client.usage(split_dimensions(query.by), since=query.since, until=query.until)
    return page_in_order(rows, query.limit, query.cursor)
