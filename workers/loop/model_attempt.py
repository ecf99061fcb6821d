"""One attempt at a model call, through the hooks."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...config.prices import priced
from ...config.settings import Price
from ...models import Model
from ...models.thinking import answer_of, without_thinking
from ...records import AirwingError, ModelError, ModelReply, ModelRequest, Usage
from ...records.codec import replaced
from ..hooks.chain import Hook, HookContext, model_chain
from ..hooks.guard import Guard
from .journal import Journal
from .slot_wait import SlotWait

logger = logging.getLogger("airwing.worker")


class Answer(NamedTuple):
    """A reply with its usage filled in, whether that usage is an estimate, and the time that the model took."""

    reply: ModelReply
    estimated: bool
    seconds: float
    changed: ModelRequest | None
    """The request as it was sent, if hooks changed it."""


@dataclass
class ModelSender:
    """Sends a request to a model once. It removes inline thinking from the reply, and prices it."""

    guard: Guard
    hooks: Sequence[Hook]
    """The built-in ones, which are inside the application's."""
    prices: Mapping[str, Price]
    estimate: Callable[[ModelRequest, ModelReply], Usage]
    check_limits: Callable[[], None]
    journal: Journal
    slot: SlotWait
    _ctx: HookContext | None = None

    async def send(
        self, model: Model, request: ModelRequest, on_text: Callable[[str], None], *, summary: bool = False
    ) -> Answer:
        """Raises ModelError, HookStop, or Stop if the job may make no more calls."""
        if (ctx := self._ctx) is None or (ctx.model, ctx.summary) != (model.name, summary):
            ctx = self._ctx = replace(self.guard.ctx, model=model.name, summary=summary)
        answers: list[Answer] = []  # a hook may ask more than once, or not at all
        unpaid: list[Usage] = []

        async def call(sent: ModelRequest) -> ModelReply:
            began = time.monotonic()
            reply = await _reply(model, sent, without_thinking(on_text, sent))
            estimated = reply.usage is None
            usage = priced(model.name, reply.usage or self.estimate(sent, reply), self.prices)
            reply = replaced(reply, content=answer_of(reply.content, sent), usage=usage)
            answers.append(Answer(reply, estimated, time.monotonic() - began, _if_changed(request, sent)))
            unpaid.append(usage)
            self.journal.record_call(model.name, usage)
            return reply

        async def proceed(sent: ModelRequest) -> ModelReply:
            if unpaid:
                await self.journal.commit(usage=_take(unpaid))
                self.check_limits()
            # After a pause the hook would start again, and pay again for what it has asked already.
            with self.slot.without_parking() if answers else nullcontext():
                return await model_chain(self.hooks, ctx, call)(sent)

        self.check_limits()
        try:
            reply = await self.guard.around_model(ctx, request, proceed)
        except BaseException:
            if unpaid:
                self.journal.spend(_take(unpaid))
            raise
        if len(answers) == 1 and reply is answers[0].reply and unpaid:
            return answers[0]
        # The counts tell the request's size only if they are those of one reply.
        last = answers[-1] if answers else Answer(reply, True, 0.0, None)
        reply = replace(reply, summed=reply.summed or len(unpaid) != 1, usage=_take(unpaid))
        return last._replace(reply=reply, seconds=sum(answer.seconds for answer in answers))


def _if_changed(request: ModelRequest, sent: ModelRequest) -> ModelRequest | None:
    same = sent.messages is request.messages and sent.instructions == request.instructions
    return None if same else sent


def _take(usages: list[Usage]) -> Usage:
    total = sum(usages[1:], usages[0]) if usages else Usage()
    usages.clear()
    return total


async def _reply(model: Model, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
    """An application's own model may raise anything. This turns it into a ModelError."""
    try:
        return await model.reply(request, on_text)
    except ModelError:
        raise
    except AirwingError as error:
        raise ModelError(str(error), "rejected") from error
    except (Exception, asyncio.CancelledError, SystemExit) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        logger.exception("Model %s raised something other than ModelError.", model.name)
        transient = isinstance(error, ConnectionError | TimeoutError)
        raise ModelError(f"{model.name} raised {error!r}.", "transient" if transient else "rejected") from error
