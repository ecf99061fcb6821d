"""Groups: jobs that share a budget and a cap on how many run at once."""

from __future__ import annotations

from dataclasses import dataclass

from fastapi import APIRouter

from ...records import GroupInfo
from ..callers import needs
from ..names import Name
from .common import AppClient, Body

router = APIRouter(prefix="/groups/{group}", tags=["Groups"])


@dataclass(frozen=True)
class Cancelled:
    """How many jobs were cancelled."""

    cancelled: int


class GroupChange(Body):
    """New caps for a group."""

    max_cost: float | None = None
    """In US dollars, for all the group's jobs together."""
    max_running: int | None = None


@router.get("", openapi_extra=needs("read"))
async def get_group(client: AppClient, group: Name) -> GroupInfo:
    return await (await client.group(group)).info()


@router.patch("", openapi_extra=needs("manage"))
async def update_group(client: AppClient, group: Name, body: GroupChange) -> GroupInfo:
    """A cap that is given replaces the one that the group had. The group need not have jobs yet."""
    return await (await client.group(group, body.max_cost, body.max_running)).info()


@router.post("/cancel", openapi_extra=needs("submit"))
async def cancel_group(client: AppClient, group: Name) -> Cancelled:
    """Cancel the group's unfinished jobs, and count them."""
    return Cancelled(await (await client.group(group)).cancel())
