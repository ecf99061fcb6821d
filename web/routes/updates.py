"""The feed of status changes, as a long poll with acknowledgements."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from ...client.client import backend_of
from ...records import StatusChange, bounds
from ..callers import needs
from ..streams import run_for
from .common import AppClient, Body
from .jobs import MAX_WAIT_SECONDS

router = APIRouter(prefix="/updates", tags=["Jobs"])

MAX_UPDATES = 100


@dataclass(frozen=True)
class Updates:
    """Status changes, oldest first."""

    items: list[StatusChange]


class Acknowledgement(Body):
    """The updates that a consumer has handled."""

    consumer: str
    ids: Annotated[list[str], Field(max_length=bounds.MAX_PAGE)]
    """Each is an update's `id`. One that is unknown, or acknowledged already, is ignored."""


@router.get("", openapi_extra=needs("read"))
async def list_updates(
    client: AppClient,
    request: Request,
    consumer: Annotated[str, Query(description="A name. Each consumer gets every update at least once.")],
    timeout: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for an update.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_UPDATES, description="The most updates to return.")] = MAX_UPDATES,
    shared: Annotated[bool, Query(description="Whether several processes poll as this consumer.")] = False,
) -> Updates:
    """The consumer's unacknowledged updates, and then new ones.

    With `shared`, an update comes again only once it has been unacknowledged for 60 seconds.
    """
    bounds.check_name("consumer", consumer)
    store, deadline = backend_of(client).stores.sessions, time.monotonic() + timeout
    with store.watch("changes") as watch:
        changes = await store.changes(consumer, limit, reopen=not shared)
        while not changes:
            woken = await run_for(watch.wait(), deadline - time.monotonic(), request.app.state.stopping)
            if not woken or await request.is_disconnected():  # an abandoned poll would take the next one's updates
                break
            changes = await store.changes(consumer, limit, reopen=False)
    return Updates(changes)


@router.post("/ack", status_code=204, openapi_extra=needs("read"))
async def acknowledge_updates(client: AppClient, body: Acknowledgement) -> None:
    """Never give these updates to this consumer again."""
    consumer, store = bounds.check_name("consumer", body.consumer), backend_of(client).stores.sessions
    ids = {bounds.check_name("update's id", update_id) for update_id in body.ids}
    await asyncio.gather(*(store.acknowledge(consumer, update_id) for update_id in ids))
