"""Deciding and resolving a job's calls. A decision that conflicts with an earlier one is told what that was."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from ..records import (
    CallDecided,
    CallFinished,
    CallResolved,
    CallWaiting,
    Conflict,
    Event,
    InvalidInput,
    ModelReplied,
    bounds,
)
from ..records.codec import digest
from ..records.jobs import FOR_PEOPLE
from ..records.transitions import StoredJob
from ..stores.backend import Backend
from ..stores.protocols.sessions import READ_PAGE, SessionStore
from ..stores.protocols.unread import unread_keeper_of
from ..stores.protocols.waits import require_wait_keeper
from ..stores.queue.results import load_job

_PAGE = 32
_QUOTED_CHARS = 300
_WAITS_FOR = {"approval": "approval", "question": "an answer", "child": "a sub-agent", "sleep": "the end of a sleep"}


@dataclass
class _CallState:
    """What a job's inbox and log say of one call."""

    is_open: bool = False
    waiting: CallWaiting | None = None
    """Its latest wait."""
    decision: CallDecided | None = None
    """The decision on its latest wait for a person."""


async def decide(backend: Backend, job: StoredJob, decision: CallDecided) -> CallDecided | None:
    """Returns the earlier decision, if that stands in place of this one and gave another reason. Raises Conflict."""
    store, job_id, call_id, verdict = backend.stores.sessions, job.info.id, decision.call_id, decision.verdict
    kind = next((call.kind for call in job.info.pending if call.id == call_id), None)
    if kind and (kind, verdict) in (("question", "approved"), ("approval", "answered")):
        raise InvalidInput(f"Call {call_id} waits for {_WAITS_FOR[kind]}, so it cannot be {verdict}.")
    try:
        await backend.queue.decide(job_id, decision, _fingerprint(decision))
    except Conflict:
        if earlier := (await _read_call(store, job_id, call_id)).decision:
            raise Conflict(f"{describe(earlier)} That decision stands.") from None
        raise
    if verdict != "denied":
        return None
    earlier = (await _read_call(store, job_id, call_id)).decision
    is_same = not earlier or (earlier.text_digest or digest(earlier.text)) == digest(decision.text)
    return None if is_same else earlier


def describe(decision: CallDecided) -> str:
    """Who decided what, as one or two sentences."""
    if decision.verdict == "expired":
        return f"Call {decision.call_id} was denied, since nobody responded in time."
    what = f"Call {decision.call_id} was {decision.verdict} by {decision.by or 'somebody who gave no name'}"
    if decision.arguments is not None:
        return f"{what}, with the arguments {_quote(decision.arguments)}."
    return f"{what}, who said {_quote(decision.text)}." if decision.text else f"{what}."


def _quote(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}..."


def check_arguments(arguments: object) -> dict[str, Any]:
    if not isinstance(arguments, Mapping):
        raise InvalidInput(f"The arguments must be a dict, not {type(arguments).__name__}.")
    return bounds.check_json("arguments", dict(cast("Mapping[str, Any]", arguments)), bounds.MAX_TEXT_BYTES)


def _fingerprint(decision: CallDecided) -> str:
    """Tells a repeat from a conflict. Part of the stored format."""
    if decision.arguments is not None:
        return f"approved {digest(json.dumps(decision.arguments, sort_keys=True))}"
    return digest(decision.text) if decision.verdict == "answered" else decision.verdict


async def resolve(backend: Backend, job_id: str, call_id: str, result: object, is_error: bool) -> None:
    require_wait_keeper(backend.stores.sessions)
    if not isinstance(cast("object", is_error), bool):
        raise InvalidInput(f"is_error must be True or False, not {is_error!r:.60}.")
    if isinstance(result, str):
        text = canonical = bounds.check_text("result", result, empty=True)
    else:
        data = bounds.check_json("result", result, bounds.MAX_TEXT_BYTES)
        text = "" if data is None else json.dumps(data, ensure_ascii=False)
        canonical = json.dumps(data, sort_keys=True)
    tenant = (await load_job(backend.stores.sessions, job_id)).info.tenant
    call = await _read_call(backend.within(tenant).stores.sessions, job_id, call_id)
    kind = call.waiting.kind if call.is_open and call.waiting else "callback"
    # An approved call's tool may be running, and its callback may come before it has returned.
    if kind != "callback" and not (kind == "approval" and call.decision and call.decision.verdict == "approved"):
        raise InvalidInput(f"Call {call_id} waits for {_WAITS_FOR[kind]}, so it cannot be resolved.")
    resolution = CallResolved(call_id=call_id, result=text, is_error=is_error)
    await backend.queue.resolve(job_id, resolution, digest(f"{is_error} {canonical}"), repeat_only=not call.is_open)


async def _read_call(store: SessionStore, job_id: str, call_id: str) -> _CallState:
    """Reads back to the reply that made the call, which for an open call is in the latest step."""
    state, finished = _CallState(), False
    async for event in _newest_first(store, job_id):
        match event:
            case ModelReplied() if any(call.id == call_id for call in event.calls):
                state.is_open = not finished
                break
            case CallFinished() if event.call_id == call_id:
                finished = True
            case CallWaiting() if event.call_id == call_id:
                state.waiting = state.waiting or event
            case CallDecided() if event.call_id == call_id and not state.decision:
                if not state.waiting or state.waiting.kind not in FOR_PEOPLE:
                    state.decision = event
            case _:
                pass
    return state


async def _newest_first(store: SessionStore, job_id: str) -> AsyncGenerator[Event]:
    """The inbox, and then the job's log. In this order, an event that moves from one to the other is not missed."""
    for event in reversed(await keeper.unread(job_id) if (keeper := unread_keeper_of(store)) else []):
        yield event
    job = await load_job(store, job_id)
    if not job.first or not (session := await store.session(job.info.session)):
        return
    stop, size = job.last or session.length, _PAGE
    while stop >= job.first:
        start = max(stop - size, job.first - 1)
        for event in reversed(await store.read(job.scope, start, stop - start)):
            yield event
        stop, size = start, min(2 * size, READ_PAGE)
