"""A step's model calls, for its reply and for a summary: the fallback, a request that is too long, and retries."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from ...context.engine import Engine
from ...context.tokens import clip
from ...models import Model
from ...models.images import limit_images, max_images
from ...models.settings import for_summary
from ...records import ImagesMasked, ModelError, ModelFailed, ModelReplied, ModelReply, ModelRequest, ToolCall, Usage
from ...records.bounds import MAX_CALLS_PER_STEP
from ...records.codec import clean_text, replaced
from ...records.errors import ModelFault
from ...records.secrets import redact
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import LeaseOperations
from .backoff import backoff, is_retryable
from .drafts import DraftWriter
from .image_refusals import mentions_images, send_without_images
from .journal import Journal
from .model_attempt import Answer, ModelSender
from .outcomes import Pause, Stop, error_text, failed
from .slot_wait import SlotWait
from .state import JobState

MAX_OVERFLOWS = 4
MIN_SUMMARY_REPLY_TOKENS = 1_000
MAX_STOP_DETAIL_CHARS = 500

Fault = tuple[Model, ModelError]


class _StepAgain(Exception):
    """Raised through the window policy after a back-off, to start the step again from its first model."""


@dataclass(kw_only=True)
class ModelCaller:
    """Gets a step's reply from the job's model or its fallback, and logs each failure."""

    models: Sequence[Model]
    """The model, and then its fallback."""
    settings: Mapping[str, Any]
    image_limits: Mapping[str, int]
    sender: ModelSender
    engine: Engine
    journal: Journal
    state: JobState
    drafts: LeaseOperations
    slot: SlotWait
    draining: asyncio.Event
    retry_seconds: float
    depth: int
    """How many ancestors the job has."""
    streams: bool
    """Whether followers get a reply's text while it is written."""

    async def call(self) -> ModelReplied | None:
        """The reply, not yet committed. None after a failure that is worth another step."""
        if lost := await self.engine.load_images():
            await self.journal.commit(*lost)
        faults = self._fault_before_pause()
        for model in self.models[len(faults) :]:
            try:
                answer = await self._ask(model, faults)
                reply = _event(answer, model.name if faults else None, self.journal.position + 1, self.depth)
                return replace(reply, request_edit=self.engine.edit_to(answer.changed)) if answer.changed else reply
            except ModelError as error:
                shrink = partial(self._shrink_for_fallback, faults[0]) if faults else self._shrink
                if error.kind == "overflow" and await shrink(model, error):
                    return None
                faults.append((model, error))
                if len(faults) < len(self.models):
                    await self.journal.commit(_failure(model, error))
        await self._back_off(faults[-1], *self._next_wait(faults))
        return None

    async def _ask(self, model: Model, faults: Sequence[Fault]) -> Answer:
        """If the request fails and an image may be why, send it without. Only a mask that helped is logged."""
        request = self._request(model, bool(faults))
        try:
            return await self._send(model, request)
        except ModelError as error:
            if not request.images or not (mentions_images(error) or self._is_final(model, error, faults)):
                raise
            masks = self.engine.refusal_masks(singly=mentions_images(error))
            with self.slot.without_parking():  # a pause would forget which masks were tried
                answer, mask = await send_without_images(
                    error, masks, lambda mask: self._send(model, self._request(model, bool(faults), mask))
                )
            if not faults:  # what the fallback refuses, the main model may take
                await self.journal.commit(replace(mask, error=error_text(str(error))))
            return answer

    def _request(self, model: Model, fallback: bool, mask: ImagesMasked | None = None) -> ModelRequest:
        request = self.engine.request(self.settings, fallback=fallback, mask=mask)
        return limit_images(request, max_images(model, self.image_limits)) if request.images else request

    async def _send(self, model: Model, request: ModelRequest) -> Answer:
        if not self.streams:
            return await self.sender.send(model, request, lambda text: None)
        with DraftWriter(self.drafts, self.journal) as draft:
            return await self.sender.send(model, request, draft.add)

    def _is_final(self, model: Model, error: ModelError, faults: Sequence[Fault]) -> bool:
        """Whether this is a refusal, or a server's failure that has outlasted the retries."""
        if error.kind == "transient" and model is self.models[-1]:
            try:
                self._next_wait([*faults, (model, error)])
            except Stop:
                return True
        return error.kind == "rejected"

    def _fault_before_pause(self) -> list[Fault]:
        """The model's failure, if the job then parked for its fallback's turn. Starting over would lose that turn."""
        last = self.state.last_failure if len(self.models) > 1 else None
        if not last or last.retry_seconds or last.kind == "overflow" or last.model != self.models[0].name:
            return []
        return [(self.models[0], ModelError(last.error, cast("ModelFault", last.kind)))]

    async def summarise(self, request: ModelRequest) -> ModelReply:
        """Get a summary, with the fallback and the back-off of any other call. Raises ModelError if those do not help.

        If the job parks, nothing of the planned edits is logged, and the worker that resumes it plans them again.
        """
        while True:
            faults = self._fault_before_pause()
            for model in self.models[len(faults) :]:
                try:
                    return await self._send_summary(model, request)
                except ModelError as error:
                    if error.kind == "overflow" and not faults:
                        raise
                    faults.append((model, error))
                    if len(faults) < len(self.models):
                        await self.journal.commit(_failure(model, error))
            await self._back_off_from_summary(faults)

    async def _summarise_for_fallback(self, first: Fault, model: Model, request: ModelRequest) -> ModelReply:
        """After a back-off the step starts again, since the first model may be back, and it needs no summary."""
        try:
            return await self._send_summary(model, request)
        except ModelError as error:
            if not is_retryable(error):
                raise
            await self._back_off_from_summary([first, (model, error)])
            raise _StepAgain from None

    async def _send_summary(self, model: Model, request: ModelRequest) -> ModelReply:
        """Paced and counted like any other call. A transcript that the model refuses as too long is halved."""
        request, cuts = replace(request, settings=for_summary(self.settings)), 0
        while True:
            try:
                with self.slot.without_parking() if cuts else nullcontext():  # a pause would forget the cuts
                    answer = await self.sender.send(model, request, lambda text: None, summary=True)
            except ModelError as error:
                if error.kind != "overflow" or cuts == MAX_OVERFLOWS:
                    raise
                request, cuts = _halved(request), cuts + 1
            else:
                await self.journal.commit(usage=answer.reply.usage)
                return answer.reply

    async def _back_off_from_summary(self, faults: Sequence[Fault]) -> None:
        """Where a reply's failure would end the job, this raises ModelError, and excerpts replace the summary."""
        model, error = faults[-1]
        try:
            wait = self._next_wait(faults)
        except Stop:
            if error.kind != "overflow":  # a logged one would use up one of the step's own cuts
                await self.journal.commit(_failure(model, error))
            raise error from None
        await self._back_off(faults[-1], *wait)

    async def _shrink(self, model: Model, error: ModelError) -> bool:
        """Log a smaller window, which the next step fits the view into."""
        if self._overflows(model) >= MAX_OVERFLOWS:
            raise Stop(failed("context_overflow", f"The request is still too long after {MAX_OVERFLOWS} cuts. {error}"))
        # A proxy's cap on bytes looks like an overflow, and cuts by tokens may never get under it.
        images = self.engine.mask_all_images() if self._overflows(model) == MAX_OVERFLOWS - 1 else []
        await self.journal.commit(_failure(model, error), *self.engine.overflowed(error.window), *images)
        return True

    async def _shrink_for_fallback(self, first: Fault, model: Model, error: ModelError) -> bool:
        """Cut the view once, and leave the main model's window as it is. False if no cut makes it fit the fallback."""
        if self._overflows(model) >= MAX_OVERFLOWS:
            return False
        summarise = partial(self._summarise_for_fallback, first, model)
        try:
            with self.slot.without_parking():  # after a pause, the fallback would be sent the same long request
                edits = await retry_on_outage(lambda: self.engine.fit_fallback(error.window, summarise))
        except _StepAgain:
            return True
        except ModelError:
            return False
        await self.journal.commit(_failure(model, error), *edits)
        return True

    def _overflows(self, model: Model) -> int:
        return sum(failure.kind == "overflow" and failure.model == model.name for failure in self.state.failures)

    def _next_wait(self, faults: Sequence[Fault]) -> tuple[str, float]:
        return backoff([error for _, error in faults], self.state.failures, self.retry_seconds)

    async def _back_off(self, fault: Fault, reason: str, seconds: float) -> None:
        await self.journal.commit(_failure(*fault, seconds))
        with self.slot.patience() as patience:
            if seconds <= patience:
                await self.slot.sleep(seconds)
        if seconds > patience or self.draining.is_set():
            raise Stop(Pause(reason, seconds))


def _failure(model: Model, error: ModelError, retry_seconds: float = 0.0) -> ModelFailed:
    text = error_text(str(error))
    return ModelFailed(model=model.name, kind=error.kind, error=text, retry_seconds=round(retry_seconds, 3))


def _halved(request: ModelRequest) -> ModelRequest:
    """The room for the reply is halved too, since a provider may count it toward the window."""
    messages = tuple(replace(item, content=clip(item.content, len(item.content) // 2)) for item in request.messages)
    reply = request.reply_tokens and max(request.reply_tokens // 2, min(request.reply_tokens, MIN_SUMMARY_REPLY_TOKENS))
    return replace(request, messages=messages, reply_tokens=reply)


def _event(answer: Answer, fallback: str | None, position: int, depth: int) -> ModelReplied:
    reply = answer.reply
    return ModelReplied(
        content=clean_text(reply.content),
        calls=_numbered_calls(reply, position, depth),
        opaque=None if reply.stop == "refusal" else reply.opaque,
        usage=reply.usage or Usage(),
        estimated=answer.estimated,
        summed=reply.summed,
        # Stored as "length", so that an older release does not treat an unfinished reply as an answer.
        stop="length" if reply.stop == "unfinished" else reply.stop,
        stop_detail=_stop_detail(reply),
        model=fallback,
        seconds=round(answer.seconds, 3),
    )


def _numbered_calls(reply: ModelReply, position: int, depth: int) -> tuple[ToolCall, ...]:
    """Give each call an id that is unique in the session, and never a parent's. Mark those that must not run."""
    calls: list[ToolCall] = []
    for index, call in enumerate(() if reply.stop == "refusal" else reply.calls):
        error = call.error
        if index >= MAX_CALLS_PER_STEP:
            error = f"a reply may make up to {MAX_CALLS_PER_STEP} calls"
        elif reply.stop == "length" and index == len(reply.calls) - 1:
            error = error or "the reply was cut off at the output limit, so this call may be incomplete"
        elif reply.stop == "unfinished" and index == len(reply.calls) - 1 and not call.arguments:
            error = error or f"the reply ended unfinished ({_stop_detail(reply)}), so this call may be incomplete"
        # Nine letters and digits: some servers take no other form.
        calls.append(replaced(call, id=f"{'cde'[depth]}{position:05d}{index:03d}", error=error))
    return tuple(calls)


def _stop_detail(reply: ModelReply) -> str:
    if reply.stop != "unfinished":
        return ""
    return redact(clean_text(reply.stop_detail))[:MAX_STOP_DETAIL_CHARS] or "no reason was given"
