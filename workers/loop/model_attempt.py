"""One attempt at a model call, through the hooks."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...config.settings import Price
from ...models import Model
from ...models.catalog import priced
from ...models.thinking import answer_of, without_thinking
from ...records import AirwingError, ModelError, ModelReply, ModelRequest, Usage
from ..hooks.chain import Hook, HookContext, model_chain

logger = logging.getLogger("airwing.worker")


class Answer(NamedTuple):
    """A reply with its usage filled in, whether that usage is an estimate, and the time that the model took."""

    reply: ModelReply
    estimated: bool
    seconds: float
    request: ModelRequest
    sent: ModelRequest
    """The request before the hooks, and after them."""


@dataclass
class ModelSender:
    """Sends a request to a model once. It removes inline thinking from the reply, and prices it."""

    hooks: Sequence[Hook]
    ctx: HookContext
    prices: Mapping[str, Price]
    estimate: Callable[[ModelRequest, ModelReply], Usage]
    check_limits: Callable[[], None]
    spend: Callable[[Usage], None]
    """Takes the usage of a reply that a hook did not let through."""

    async def send(
        self, model: Model, request: ModelRequest, on_text: Callable[[str], None], *, summary: bool = False
    ) -> Answer:
        """Raises ModelError, HookStop, or Stop if the job may make no more calls."""
        answers: list[Answer] = []  # a hook may ask more than once, or not at all

        async def call(sent: ModelRequest) -> ModelReply:
            began = time.monotonic()
            reply = await _reply(model, sent, without_thinking(on_text, sent))
            estimated, usage = reply.usage is None, reply.usage or self.estimate(sent, reply)
            reply = replace(reply, content=answer_of(reply.content, sent), usage=priced(model.name, usage, self.prices))
            answers.append(Answer(reply, estimated, time.monotonic() - began, request, sent))
            return reply

        self.check_limits()
        try:
            reply = await model_chain(self.hooks, replace(self.ctx, model=model.name, summary=summary), call)(request)
        except BaseException:
            if answers:
                self.spend(_usage_of(answers))
            raise
        if len(answers) == 1 and reply is answers[0].reply:
            return answers[0]
        reply = replace(reply, usage=_usage_of(answers), summed=reply.summed or len(answers) > 1)
        estimated = not answers or any(answer.estimated for answer in answers)
        seconds, sent = sum(answer.seconds for answer in answers), answers[-1].sent if answers else request
        return Answer(reply, estimated, seconds, request, sent)


def _usage_of(answers: Sequence[Answer]) -> Usage:
    return sum((answer.reply.usage or Usage() for answer in answers), Usage())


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
