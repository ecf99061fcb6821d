"""What the routes share: the client, strict bodies and pages."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, SkipValidation

from ...client import AsyncClient
from ...records import InvalidInput, bounds
from ..callers import Caller, caller_of

Fields = dict[str, SkipValidation[bool | int | float | str | list[bool | int | float | str]]]
"""A document's metadata, or a filter on it. `check_metadata` checks the values, with a clearer error than a union's."""

T = TypeVar("T")


async def _caller(request: Request) -> Caller:
    return caller_of(request)


async def _client(request: Request) -> AsyncClient:
    return caller_of(request).client


AppCaller = Annotated[Caller, Depends(_caller)]
AppClient = Annotated[AsyncClient, Depends(_client)]
"""The caller's own client. A tenant's sees that tenant alone."""
Limit = Annotated[int, Query(ge=1, le=bounds.MAX_PAGE, description="The most items on a page.")]
Cursor = Annotated[str | None, Query(description="The `cursor` of the page before.")]


class Body(BaseModel):
    """A misspelt field, or a value of the wrong type, is refused rather than dropped or guessed at."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


@dataclass(frozen=True)
class Page(Generic[T]):
    """One page of a list. `cursor` fetches the next page, and is null on the last."""

    items: Sequence[T]
    cursor: str | None


def offset_of(cursor: str | None) -> int:
    if cursor is not None and not bounds.is_count(cursor):
        raise not_a_cursor(cursor)
    return int(cursor or 0)


def not_a_cursor(cursor: str | None) -> InvalidInput:
    return InvalidInput(f"{cursor!r:.60} is not a cursor. Pass the `cursor` of the page before.")


def page_in_order(items: Sequence[T], limit: int, cursor: str | None) -> Page[T]:
    end = offset_of(cursor) + limit
    return Page(items[end - limit : end], str(end) if end < len(items) else None)


def page_by_name(items: Sequence[T], limit: int, cursor: str | None, name: Callable[[T], str] = str) -> Page[T]:
    """A page sorted by name. The cursor is the last item's name, so a deletion between pages skips nothing."""
    items = sorted(items, key=name)
    end = bisect_right(items, cursor or "", key=name) + limit
    return Page(items[end - limit : end], name(items[end - 1]) if end < len(items) else None)
