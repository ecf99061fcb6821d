"""Formats a job's events as lines for a person to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from rich.console import Console

from ... import records as r
from ...records.jobs import WaitKind
from ...records.transitions import DEFAULT_AGENT
from .terminal import STATUS_STYLES, Part, brief, command_line, count, duration, show_line, spent, styled, to_json, when

LINE_CHARS = 160
OFFLINE = (
    "This is the offline model, which only searches and quotes.\n"
    "For a real one, set AIRWING_MODEL to anthropic:NAME, openai:NAME or ollama:NAME."
)

Line = list[Part]

_PAUSES = {
    "drained": "its worker is stopping, so another will go on",
    "no_thread": "its worker has no free thread or sandbox",
    "rate_limited": "the model's rate limit is reached",
    "budget_reserved": "calls in flight have reserved the rest of its budget",
    "model_unavailable": "the model is unavailable",
}
_CUSTOM_AGENT_HINT = " Name the agent's module in AIRWING_AGENTS: the job soon fails if all the mode's workers lack it."
_OUTCOMES = {"ok": ("✓", "green"), "denied": ("⊘", "yellow"), "unknown": ("?", "yellow")}


class Narrator:
    """Prints the events of one job. A child's lines carry `prefix`."""

    def __init__(self, screen: Console, prefix: str = "") -> None:
        self._screen, self._prefix = screen, prefix
        self._step = 0

    def print_event(self, event: r.Event) -> None:
        for line in self._full_lines(event):
            self.print(*line)
        for line in self._truncated_lines(event):
            show_line(styled((self._prefix, "magenta"), *line), self._screen)

    def print(self, *parts: Part) -> None:
        self._screen.print(styled((self._prefix, "magenta"), *parts))

    def _full_lines(self, event: r.Event) -> Iterator[Line]:
        """The lines that must not be cut to the terminal's width."""
        match event:
            case r.JobStarted() if not self._prefix:
                yield [(f"Job {event.job_id}", "bold"), (f"  {event.agent} · {event.mode} · {event.model}", "dim")]
                if event.model == "offline":
                    yield [(OFFLINE, "yellow")]
            case r.ModelFailed():
                again = f" Trying again in {duration(event.retry_seconds)}." if event.retry_seconds else ""
                yield _aside("↻", f"The model failed: {brief(event.error, 2 * LINE_CHARS)}{again}", "yellow")
            case r.CallWaiting(kind="question"):
                yield _aside("?", _indent(str(event.arguments.get("question", ""))), "bold yellow")
            case r.CallWaiting(kind="approval"):
                yield _aside("!", f"{event.name} needs approval", "bold yellow")
                for name, value in event.arguments.items():  # in full: a person decides by them
                    yield [(f"        {brief(name, LINE_CHARS)}: ", "dim"), to_json(value)]
            case r.CallWaiting(kind="callback"):
                until = f", until {when(event.expires_at)}" if event.expires_at else ""
                yield _aside("·", f"{event.name} waits for a callback to {event.call_id}{until}", "blue")
            case _:
                pass

    def _truncated_lines(self, event: r.Event) -> Iterator[Line]:
        match event:
            case r.JobStarted():
                yield [("  > ", "dim"), brief(event.prompt, LINE_CHARS)]
            case r.ModelReplied():
                self._step += 1
                yield from self._reply(event)
            case r.CallFinished():
                mark, style = _OUTCOMES.get(event.outcome, ("✗", "red"))
                took = f" ({duration(event.seconds)})" if event.seconds >= 1 else ""
                took = f" ({event.replayed})" if event.replayed else took
                content = brief(event.content, LINE_CHARS), style if event.is_error else "dim"
                yield [(f"    {mark} ", style), f"{brief(event.name, LINE_CHARS)}{took}  ", content]
            case r.CallDecided():
                by, text = f" by {event.by}" if event.by else "", f": {event.text}" if event.text else ""
                text = text if event.arguments is None else f", with {arguments_of(event.arguments)}"
                yield _aside("·", brief(f"{event.verdict.capitalize()}{by}{text}", LINE_CHARS), "yellow")
            case r.MessageAdded():
                yield [("  > ", "dim"), (brief(event.content, LINE_CHARS), "" if event.source == "user" else "dim")]
            case r.JobResumed(takeover=True):
                yield _aside("⇄", f"Its worker was lost, and {event.worker} took over", "yellow")
            case r.JobEnded() if self._prefix:
                why = f": {brief(event.error, LINE_CHARS)}" if event.error else ""
                yield [(f"    {event.status.capitalize()}{why}", STATUS_STYLES[event.status])]
            case _ if words := _housekeeping(event):
                yield _aside("·", brief(words, LINE_CHARS), "blue")
            case _:
                pass

    def _reply(self, event: r.ModelReplied) -> Iterator[Line]:
        lines: list[Line] = [[("→ ", "cyan"), *call_parts(call.name, call.arguments)] for call in event.calls]
        if event.calls and event.content.strip():
            lines.insert(0, [(brief(event.content, LINE_CHARS), "italic")])
        elif not event.calls:
            lines.append([("→ ", "cyan"), "answers" if event.content.strip() else "says nothing"])
        if event.model:
            lines.append([(f"· Asked the fallback model, {event.model}", "yellow")])
        for number, line in enumerate(lines):
            yield [("    " if number else f"{self._step:>3} ", "dim"), *line]


def arguments_of(arguments: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={to_json(value)}" for key, value in arguments.items())


def call_parts(name: str, arguments: Mapping[str, Any]) -> Line:
    return [(brief(name, LINE_CHARS), "bold cyan"), f"  {brief(arguments_of(arguments), LINE_CHARS)}"]


def _housekeeping(event: r.Event) -> str | None:
    match event:
        case r.Masked():
            return f"Masked {event.what} in {count(event.count, 'old message')}{_saving(event)}"
        case r.ImagesMasked(reason="room"):
            return f"Masked {count(len(event.images), 'image')}{_saving(event)}"
        case r.ImagesMasked():
            return f"Left out {count(len(event.images), 'image')} ({event.reason}): {brief(event.error, LINE_CHARS)}"
        case r.Summarised():
            how = " by excerpts" if event.fallback else ""
            return f"Summarised {count(event.stop - len(event.kept), 'old message')}{how}{_saving(event)}"
        case r.WindowCorrected():
            return f"The request was too long for the model, whose window is {event.window_tokens:,} tokens"
        case r.Rewound():
            return f"Rewound to checkpoint {event.checkpoint}"
        case r.FileWritten():
            return f"Stored {event.path} ({count(event.original_size or event.size, 'byte')})"
        case r.CallWaiting(kind="child"):
            return f"Started the child job {event.child_id}"
        case r.CallWaiting(kind="sleep"):
            return f"Sleeps until {when(event.expires_at)}"
        case r.CallRewritten():
            return f"A hook changed the arguments to {arguments_of(event.arguments)}"
        case r.JobPaused() if event.reason not in get_args(WaitKind):
            return f"Paused: {_PAUSES.get(event.reason, event.reason)}"
        case _:
            return None


def _saving(event: r.Masked | r.ImagesMasked | r.Summarised) -> str:
    return f": {event.tokens_before:,} → {event.tokens_after:,} tokens"


def _aside(mark: str, text: str, style: str) -> Line:
    return [(f"    {mark} {text}", style)]


def _indent(text: str) -> str:
    """Mark continuation lines, so that a model's text cannot pass for Airwing's own output."""
    return text.strip().replace("\n", "\n      │ ")


def open_callbacks(events: Iterable[r.Event]) -> list[r.CallWaiting]:
    """The calls that wait for a callback, after these events of a job."""
    waits: dict[str, r.CallWaiting] = {}
    for event in events:
        if isinstance(event, r.CallWaiting) and event.kind == "callback":
            waits[event.call_id] = event
        elif isinstance(event, r.CallFinished):
            waits.pop(event.call_id, None)
        elif isinstance(event, r.JobEnded):
            waits.clear()
    return [*waits.values()]


def how_to_decide(job_id: str, call: r.PendingCall) -> list[str]:
    if call.kind == "question":
        return [f"{command_line('answer', job_id, call.id)} TEXT"]
    return [command_line(verb, job_id, call.id) for verb in ("approve", "deny")]


def why_queued(info: r.JobInfo) -> str | None:
    """Why a queued job is not starting, or None if it is only waiting for a free slot."""
    earlier = command_line("jobs", "--session", info.session, *(("--tenant", info.tenant) if info.tenant else ()))
    return {
        "no_worker": f"No live worker serves agent {info.agent} in mode {info.mode}. "
        f"The job waits for one: start `{command_line('worker', '--mode', info.mode)}` or `airwing dev`."
        + ("" if info.agent == DEFAULT_AGENT else _CUSTOM_AGENT_HINT),
        "session_busy": f"The job waits for an earlier one: see `{earlier}`.",
        "group_full": f"The job waits for room in group {info.group}.",
        "tenant_full": f"The job waits for a slot: tenant {info.tenant} is at its max_running.",
        "delayed": "The job waits for its delay to pass.",
    }.get(info.reason or "")


def final_line(info: r.JobInfo) -> Line:
    took = (info.finished_at - info.started_at).total_seconds() if info.finished_at and info.started_at else 0
    figures = f"  {count(info.steps, 'step')}, {spent(info.usage)}, {duration(took)}"
    return [(info.status.capitalize(), f"bold {STATUS_STYLES[info.status]}"), (figures, "dim")]
