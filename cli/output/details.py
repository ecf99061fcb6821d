"""`airwing show`: one job in full, and what its model saw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from ...client import Job
from ...records import AssistantMessage, Citation, JobEnded, JobInfo, JobResult, JobStatus, ToolMessage, View
from .narration import Narrator, call_parts, how_to_decide, open_callbacks, why_queued
from .terminal import (
    command_line,
    console,
    count,
    dollars,
    fields,
    location,
    safe,
    say,
    status_of,
    to_json,
    when,
    write,
    write_json,
)


def show_job(job: Job, as_json: bool) -> None:
    info, events = job.info(), list(job.events(follow=False))
    end = next((event for event in events if isinstance(event, JobEnded)), None)
    if as_json:
        return write_json(with_result(info, end) | {"events": events})
    usage, caps = info.usage, [f"{name}={cap:g}" for name, cap in asdict(info.limits).items() if cap]
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    fields(
        [
            ("Status", status_of(info)),
            ("Error", info.error),
            ("Why", why_queued(info)),
            ("Agent", f"{info.agent}, in mode {info.mode}"),
            ("Tenant", info.tenant),
            ("Session", info.session),
            ("Parent", info.parent),
            ("Origin", info.origin and f"{info.origin_kind} of {info.origin}"),
            ("Group", info.group),
            ("Knowledge", ", ".join(info.knowledge)),
            ("Filter", to_json(info.knowledge_filter) if info.knowledge_filter else None),
            ("Notebook", info.notebook),
            ("Metadata", to_json(info.metadata) if info.metadata else None),
            ("Limits", ", ".join(caps)),
            ("Created", when(info.created_at)),
            ("Finished", when(info.finished_at)),
            ("Worker", info.worker),
            ("Attempts", str(info.attempts) if info.attempts > 1 else None),
            ("Unread", _unread(info)),
            ("Spent", ", ".join(filter(None, (count(info.steps, "step"), tokens, dollars(usage.cost))))),
            ("Prompt", None if events else info.title),
        ]
    )
    say()
    narrator = Narrator(console())
    for event in events:
        narrator.print_event(event)
    for call in (*info.pending, *info.children_pending):
        who = "Waits" if call.job_id == job.id else "A sub-agent waits"
        say((f"\n{who} for a person: ", "yellow"), *call_parts(call.name, call.arguments))
        for command in how_to_decide(call.job_id, call):
            say((f"  {command}", "bold"))
    for wait in open_callbacks(events):
        say(("\nWaits for a callback: ", "yellow"), *call_parts(wait.name, wait.arguments))
        say((f"  {command_line('resolve', job.id, wait.call_id)} RESULT", "bold"))
    if end and end.status is JobStatus.SUCCEEDED:
        write(safe(f"\n{end.output if isinstance(end.output, str) else to_json(end.output, 2)}"))
        print_citations(end.citations, say)
    elif info.status.ended and not info.parent and info.origin_kind != "replay":
        say(("\nTo go on from here: ", "dim"), command_line("retry", job.id))
    return None


def with_result(info: JobInfo, result: JobResult | JobEnded | None) -> dict[str, Any]:
    """A job as `--json` prints it."""
    return info.to_dict() | {"output": result and result.output, "citations": result.citations if result else []}


def print_citations(citations: Sequence[Citation], print_line: Callable[..., None]) -> None:
    if citations:
        print_line()
    for citation in sorted(citations, key=lambda citation: citation.number):
        place = f"  {location(citation)} · {citation.collection or 'workspace'}"
        print_line(f"[{citation.number}] ", (citation.key, "cyan"), (place, "dim"))


def _unread(info: JobInfo) -> str | None:
    reader = ", kept for a retry or the session's next job" if info.status.ended else ""
    return count(info.unread, "message") + reader if info.unread else None


def show_view(view: View, as_json: bool) -> None:
    if as_json:
        return write_json(view)
    _section(f"instructions, at step {view.step}", view.instructions)
    for message in view.messages:
        title = message.role
        if isinstance(message, ToolMessage):
            title = f"{'error' if message.is_error else 'result'} of {message.name}, {message.call_id}"
        _section(title, message.content)
        for image in message.attachments:
            say((image.label, "cyan"), (f"  image, {image.width} x {image.height}", "dim"))
        if isinstance(message, AssistantMessage):
            for call in message.calls:
                say((f"→ {call.name}", "cyan"), f" {to_json(call.arguments)}", (f"  {call.id}", "dim"))
    return None


def _section(title: str, text: str) -> None:
    say((f"── {title} ".ljust(72, "─"), "bold blue"))
    if text:
        write(safe(text))
