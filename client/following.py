"""Following a job's events, and the text of its replies and its tools' progress as they are written."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from ..records import CallProgress, Event, JobEnded, ModelReplied, ReplyRestarted, TextDelta
from ..records.transitions import ProgressBatch, StoredJob
from ..stores.outages import CLIENT_SECONDS, retry_on_outage
from ..stores.protocols.progress import progress_feed_of
from ..stores.protocols.relay import TextPiece
from ..stores.protocols.sessions import READ_PAGE, SessionStore
from ..stores.protocols.signals import Watch, take_signals
from .drafts import DraftReader

_UNLOGGED = 0
"""The position of an ending that is in no log."""


class Follower:
    """Reads one job's events after a position. It reads on each signal, and polls in case a signal was lost."""

    def __init__(self, store: SessionStore, job: StoredJob, reload: Callable[[], Awaitable[StoredJob]], after: int):
        self._store, self._job, self._reload = store, job, reload
        self._position = after
        self._draft = DraftReader(store, job.info.id)
        self._resumed_at = after
        self._sent_text = False
        self._ended = False
        self._progress = deque[ProgressBatch]()
        """Read, and waiting for the events before them."""
        self._next_batch = (0, 0)
        self._in_step = True
        """Whether a tool may be running. That is unknown until a reply has been read."""

    async def events(self, *, deltas: bool, follow: bool) -> AsyncGenerator[Event]:
        job_id = self._job.info.id
        topics = [f"job:{job_id}", *([f"draft:{job_id}", f"text:{job_id}"] if deltas else [])] if follow else []
        with self._store.watch(*topics) as watch:
            stale = False
            while True:
                if stale or (follow and not self._job.first):
                    self._job = await retry_on_outage(self._reload, CLIENT_SECONDS)
                async for event in self._logged_events(with_progress=deltas):
                    for delta in (*self._due_progress(), *self._finish_draft(event)) if deltas else ():
                        yield delta
                    self._position, self._ended = int(event.id), isinstance(event, JobEnded)
                    yield event
                if self._job.info.status.ended and not self._job.first and self._resumed_at != _UNLOGGED:
                    yield self._ending_without_log()
                if self._ended or self._job.info.status.ended or not follow:
                    return
                if deltas:
                    text = await self._draft.read_stored(self._position)
                    for delta in (*self._due_progress(), *self._text_deltas(text)):
                        yield delta
                while not (stale := not await watch.wait()) and (text := await self._more_text(watch)) is not None:
                    for delta in self._text_deltas(text):
                        yield delta

    async def _more_text(self, watch: Watch) -> str | None:
        """What the signals add to the reply. None if they may mean more than that, so that the log must be read."""
        signals = take_signals(watch)
        self._draft.receive(TextPiece.decode(signal.data) for signal in signals if signal.data)
        kinds = {signal.topic.partition(":")[0] for signal in signals}
        if not kinds or not kinds <= {"text", "draft"}:
            return None
        relayed = self._draft.take_relayed(self._position)
        if "draft" not in kinds or self._draft.is_live:
            return relayed
        if not self._draft.length:  # `draft` also signals a tool's progress, which is read with the log
            return None
        return relayed + await self._draft.read_stored(self._position)

    async def _logged_events(self, *, with_progress: bool) -> AsyncGenerator[Event]:
        while self._job.first:
            self._position = max(self._position, self._job.first - 1)
            page = await retry_on_outage(
                partial(self._store.read, self._job.scope, self._position, READ_PAGE), CLIENT_SECONDS
            )
            if with_progress:
                await self._read_progress(page)
            for event in page:
                if event.job_id != self._job.info.id:
                    self._ended = True
                    return
                yield _without_unchecked_text(event)
            if len(page) < READ_PAGE:
                return

    async def _read_progress(self, page: list[Event]) -> None:
        """After the page, since a call's last reports are written before its result."""
        in_steps = [self._in_step, *(bool(event.calls) for event in page if isinstance(event, ModelReplied))]
        self._in_step = in_steps[-1]
        if any(in_steps) and (feed := progress_feed_of(self._store)):
            read = partial(feed.read_progress, self._job.info.id, *max(self._next_batch, (self._position, 0)))
            if batches := await retry_on_outage(read, CLIENT_SECONDS):
                self._progress += batches
                self._next_batch = batches[-1].position, batches[-1].index + 1

    def _due_progress(self) -> Iterator[Event]:
        while self._progress and self._progress[0].position <= self._position:
            for report in self._progress.popleft().reports:
                yield self._delta(CallProgress, call_id=report.call_id, text=report.text)

    def _ending_without_log(self) -> JobEnded:
        """The ending of a job that was cancelled before it started, which wrote nothing to its session's log."""
        info = self._job.info
        time = info.finished_at or info.created_at
        return JobEnded(
            id=str(_UNLOGGED), job_id=info.id, time=time, status=info.status, reason=info.reason, error=info.error
        )

    def _text_deltas(self, text: str) -> Iterator[Event]:
        if text:
            if self._position == self._resumed_at and not self._sent_text:
                yield self._delta(ReplyRestarted)  # a follower that resumes may have had some of this reply
            self._sent_text = True
            yield self._delta(TextDelta, text=text)

    def _finish_draft(self, event: Event) -> Iterator[Event]:
        """Before a logged event: the rest of the reply's text, so that the deltas always add up to it."""
        text = event.content if isinstance(event, ModelReplied) else ""
        if not text.startswith(sent := self._draft.text):
            sent = ""
            yield self._delta(ReplyRestarted)
        yield from self._text_deltas(text[len(sent) :])
        self._draft.restart()

    def _delta(self, kind: Callable[..., Event], **fields: str) -> Event:
        return kind(id=str(self._position), job_id=self._job.info.id, time=datetime.now(UTC), **fields)


def _without_unchecked_text(event: Event) -> Event:
    """Followers get none of a reply that `on_output` hooks did not check. The log keeps it for the model."""
    if not isinstance(event, ModelReplied) or not event.output_check:
        return event
    return replace(
        event, content="" if event.output_check == "skipped" else event.content, opaque=None, request_edit=None
    )
