"""Following a job and its children live on stderr, and prompting at the terminal for approvals and answers."""

from __future__ import annotations

import asyncio
import os
import select
import sys
import termios
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from rich.live import Live
from rich.spinner import Spinner

from ... import records as r
from ...client import AsyncClient, AsyncJob, Client, Job
from ...client.blocking import inner
from .details import print_citations, with_result
from .narration import Narrator, arguments_of, final_line, how_to_decide, why_queued
from .terminal import brief, console, note, safe, styled, to_json, user_name, write, write_json

TICK_SECONDS = 0.2
# A job is queued for a moment whenever it moves between workers, which is not worth reporting.
_QUIET_SECONDS = 1.0
_DRAFT_CHARS = 60

PollHook = Callable[[r.JobInfo], Awaitable[None]]


def follow(
    client: Client, job: Job, *, ask: bool = False, timeout: float | None = None, on_poll: PollHook | None = None
) -> None:
    """Show the job to its end. `on_poll` is called several times a second for it and for each unfinished child."""
    job.info()  # an unknown job, or a Redis that is out of reach, fails here and at once
    _run_with_timeout(timeout, job, _Follower(inner(client), job.id, ask and _at_terminal(), on_poll).run())
    note(*final_line(job.info()))
    if sys.stdout.isatty():
        note()


def print_events(job: Job, after: str | None, deltas: bool, timeout: float | None) -> None:
    async def each() -> None:
        async for event in inner(job).events(after, deltas):
            write_json(event, one_line=True)

    _run_with_timeout(timeout, job, each())


def _run_with_timeout(timeout: float | None, job: Job, work: Awaitable[None]) -> None:
    try:
        asyncio.run(asyncio.wait_for(work, timeout))
    except TimeoutError:
        if not (info := job.info()).status.ended:
            raise TimeoutError(f"Job {job.id} is still {info.status} after {timeout:g} s, and goes on.") from None


def print_result(job: Job, as_json: bool, timeout: float | None = None) -> None:
    """Print the answer on stdout. With `as_json`, a failed or cancelled job is printed too, and then raises."""
    try:
        result = job.result(timeout)
    except (r.JobFailed, r.JobCancelled) as error:
        if as_json:
            write_json(with_result(error.info, None))
        raise
    if as_json:
        write_json(with_result(job.info(), result))
    else:
        write(result.output if isinstance(result.output, str) else to_json(result.output, 2))
        print_citations(result.citations, note)


def _at_terminal() -> bool:
    """Whether this process is in a terminal's foreground. A background process that reads it is stopped."""
    with suppress(OSError):
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    return False


@dataclass
class _FollowedJob:
    """The job, or one of its descendants."""

    job: AsyncJob
    narrator: Narrator
    calls: dict[str, str] = field(default_factory=dict[str, str])
    """The names of the calls that have not finished."""
    unprompted: set[str] = field(default_factory=set[str])
    """The waiting calls for which no prompt or instructions have been shown yet."""
    draft: str = ""
    reason: str | None = None
    queued_since: float | None = None


class _Follower:
    """Prints the events of a job and its descendants as they come, and prompts for approvals and answers."""

    def __init__(self, client: AsyncClient, job_id: str, ask: bool, on_poll: PollHook | None) -> None:
        self._client, self._root, self._ask, self._on_poll = client, job_id, ask, on_poll
        self._screen = console(stderr=True)
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(self._spinner, console=self._screen, transient=True, redirect_stdout=False)
        self._followed: dict[str, _FollowedJob] = {}
        self._children = 0
        self._asking: tuple[_FollowedJob, r.PendingCall] | None = None
        self._tasks = asyncio.TaskGroup()
        self._ticker: asyncio.Task[None]

    async def run(self) -> None:
        self._resume_spinner()
        try:
            async with self._tasks:
                self._add_job(self._root, "")
                self._ticker = self._tasks.create_task(self._tick())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._live.stop()
            if self._asking:
                self._screen.print()

    def _add_job(self, job_id: str, prefix: str) -> None:
        self._followed[job_id] = followed = _FollowedJob(self._client.job(job_id), Narrator(self._screen, prefix))
        self._tasks.create_task(self._read(followed))

    async def _read(self, followed: _FollowedJob) -> None:
        try:
            async for event in followed.job.events(deltas=self._screen.is_terminal):
                self._handle_event(followed, event)
        except r.NotFound:
            if followed.job.id == self._root:  # a child's session may have expired by itself
                raise
        del self._followed[followed.job.id]
        if not self._followed:
            self._ticker.cancel()

    def _handle_event(self, followed: _FollowedJob, event: r.Event) -> None:
        followed.draft = (followed.draft + event.text)[-_DRAFT_CHARS:] if isinstance(event, r.TextDelta) else ""
        match event:
            case r.TextDelta() | r.ReplyRestarted():
                return self._show_activity(followed)
            case r.CallProgress():
                if name := followed.calls.get(event.call_id):
                    followed.calls[event.call_id] = f"{name.partition(':')[0]}: {event.text}"
                return self._show_activity(followed)
            case r.ModelReplied():
                followed.calls = {call.id: call.name for call in event.calls}
            case r.CallFinished():
                followed.calls.pop(event.call_id, None)
            case r.CallWaiting(child_id=str(child_id)):
                self._children += 1
                self._add_job(child_id, f"    │{self._children}")
            case r.CallWaiting(kind="approval" | "question"):
                followed.unprompted.add(event.call_id)
            case r.CallDecided():
                followed.unprompted.discard(event.call_id)
            case _:
                pass
        if self._asking:
            self._write("\r\x1b[K")
        followed.narrator.print_event(event)
        if self._asking:
            asked, call = self._asking
            decided = isinstance(event, r.JobEnded) or (isinstance(event, r.CallDecided) and event.call_id == call.id)
            if asked is followed and decided:  # elsewhere, or by its timeout
                self._resume_spinner()
            else:
                self._prompt(call)
        return self._show_activity(followed)

    def _show_activity(self, followed: _FollowedJob) -> None:
        words = ", ".join(dict.fromkeys(followed.calls.values())) or followed.draft or "waiting for the model"
        self._spinner.text = styled((brief(words, _DRAFT_CHARS), "dim"))

    async def _tick(self) -> None:
        while True:
            for followed in list(self._followed.values()):
                with suppress(r.NotFound, r.StoreUnavailable):  # `_read` reports or retries these
                    await self._poll(followed)
            await asyncio.sleep(TICK_SECONDS)

    async def _poll(self, followed: _FollowedJob) -> None:
        info = await followed.job.info()
        if self._on_poll:
            await self._on_poll(info)
        self._explain_wait(followed, info)
        for call in info.pending:
            if call.id in followed.unprompted and not self._asking:
                followed.unprompted.discard(call.id)
                self._request_decision(followed, call)
        if self._asking and self._asking[0] is followed and select.select([sys.stdin], [], [], 0)[0]:
            await self._decide(*self._asking, os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace"))

    def _explain_wait(self, followed: _FollowedJob, info: r.JobInfo) -> None:
        if info.status is not r.JobStatus.QUEUED:
            followed.reason = followed.queued_since = None
            return
        self._spinner.text = styled(("queued", "dim"))
        followed.queued_since = followed.queued_since or time.monotonic()
        if info.reason == "no_worker" and self._on_poll:  # `run`'s own worker is not listed under the mode
            return
        waited = time.monotonic() - followed.queued_since > _QUIET_SECONDS
        if waited and followed.reason != info.reason and not self._asking and (why := why_queued(info)):
            followed.reason = info.reason
            followed.narrator.print((why, "yellow"))

    def _request_decision(self, followed: _FollowedJob, call: r.PendingCall) -> None:
        if self._ask:
            self._live.stop()
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
            self._asking = followed, call
            self._prompt(call)
        else:
            followed.narrator.print((f"      {call.name} waits for a person. In another terminal:", "yellow"))
            for command in how_to_decide(followed.job.id, call):
                followed.narrator.print((f"        {command}", "bold"))

    def _prompt(self, call: r.PendingCall) -> None:
        # Quote the start of the question or the arguments, since several calls may be waiting.
        if call.kind == "question":
            question = f"Your answer to “{brief(str(call.arguments.get('question')), _DRAFT_CHARS // 2)}”:"
        else:
            question = f"Run {call.name} {brief(arguments_of(call.arguments), _DRAFT_CHARS)}? [y / n / n REASON]"
        self._write(f"      {safe(question)} ")

    async def _decide(self, followed: _FollowedJob, call: r.PendingCall, typed: str) -> None:
        word, _, reason = typed.strip().partition(" ")
        if not typed:  # Ctrl-D: leave it to another terminal
            self._write("\n")
            self._ask = False
            self._resume_spinner()
            return self._request_decision(followed, call)
        if call.kind == "question" and word:
            decision = followed.job.answer(call.id, typed.strip(), user_name())
        elif word.lower() in ("y", "yes") and not reason:
            decision = followed.job.approve(call.id, user_name())
        elif word.lower().rstrip(",:") in ("n", "no"):
            decision = followed.job.deny(call.id, reason, user_name())
        else:
            return self._prompt(call)
        self._resume_spinner()
        with suppress(r.Conflict):  # somebody else was quicker, as the log will show
            await decision
        return None

    def _resume_spinner(self) -> None:
        self._asking = None
        if self._screen.is_terminal:
            self._live.start()

    def _write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)
