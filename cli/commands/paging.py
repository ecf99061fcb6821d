"""Printing a listing that may take several pages."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from ..output.terminal import Row, listing, note

if TYPE_CHECKING:
    from ...records import Page

T = TypeVar("T")

DEFAULT_LIMIT = 20
Limit = Annotated[int, Option("--limit", "-n", metavar="N", min=1, help="How many to list.")]


def list_newest(
    next_page: "Callable[..., Page[T]]", limit: int, as_json: bool, none: str, row: Callable[[T], Row]
) -> None:
    from ...records.bounds import MAX_PAGE

    found: list[T] = []
    cursor = None
    while len(found) < limit:
        page = next_page(limit=min(limit - len(found), MAX_PAGE), cursor=cursor)
        found += page
        if not (cursor := page.cursor):
            break
    listing(found, as_json, none, row)
    if cursor and not as_json:
        note((f"These are the newest {limit:,}. Raise --limit for more.", "dim"))
