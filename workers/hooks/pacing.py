"""Keeping the fleet within `AIRWING_RATE_LIMITS`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping

from ...config.rate_limits import seconds_for
from ...config.settings import RateLimit
from ...records import ModelReply, ModelRequest
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import FleetOperations
from ...stores.write_ids import one_write
from .chain import Hook, HookContext, SendRequest


class Pacing(Hook):
    """Makes model calls take turns. Each books time on the fleet's timeline for its model, and waits for its turn.

    `admit` does the booking and the waiting. It is given the model, the request and the seconds to book.
    """

    def __init__(
        self,
        store: FleetOperations,
        limits: Mapping[str, RateLimit],
        expected_tokens: Callable[[ModelRequest], int],
        admit: Callable[[str, ModelRequest, float], Awaitable[None]],
    ) -> None:
        self._store, self._expected_tokens, self._admit = store, expected_tokens, admit
        self._limits = {name.lower(): limit for name, limit in limits.items()}

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        model = ctx.model
        limit = self._limits.get(model.lower())
        booked = seconds_for(limit, self._expected_tokens(request)) if limit else 0
        await self._admit(model, request, booked)
        reply = await proceed(request)
        if limit and limit.tokens_per_minute and reply.usage:  # correct the booking by what the call really used
            correction = seconds_for(limit, reply.usage.total_tokens) - booked
            with one_write():
                await retry_on_outage(lambda: self._store.pace(model.lower(), correction))
        return reply
