"""The pure fold from a session's log to its view, history, state and files."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...records import (
    AssistantMessage,
    CallDecided,
    CallFinished,
    CallStarted,
    CallWaiting,
    Event,
    HistoryChecked,
    HistoryImported,
    JobEnded,
    JobStarted,
    KnowledgeFiltered,
    MessageAdded,
    ModelReplied,
    RunItem,
    ToolCall,
    ToolMessage,
    UnknownEvent,
    UnsupportedVersion,
    UserMessage,
)
from ...records.codec import digest
from ...records.context_events import (
    Checkpointed,
    FileWritten,
    ImagesEnabled,
    ImagesMasked,
    Masked,
    Rewound,
    StateChanged,
    Summarised,
    WindowCorrected,
)
from ..tokens import as_json, clip
from .earlier_files import EarlierFiles
from .imported import rewritten, without_opaque
from .passages import Passages
from .said import SHORTEST_CHARS, Said, SaidLog
from .sent import SentRequests
from .state import patch
from .tail import Tail
from .view import Kind, ViewEntry, WorkingView

MAX_LISTED_EFFECTS = 50
NOT_RUN = "The job ended before this call gave a result."
OUTCOME_UNKNOWN = "The job ended while this call ran: outcome unknown. Check what it did before you repeat it."

Deferred = MessageAdded | Checkpointed | Rewound


class Count(NamedTuple):
    """A provider's count of the request that held the first `length` messages of `view`."""

    view: WorkingView
    length: int
    tokens: int


class _Checkpoint(NamedTuple):
    """The view at a checkpoint, and the counts by then of `Fold._steering`, `Fold.said` and `Fold._effects`."""

    view: WorkingView
    length: int
    steering: int
    said: int
    effects: int


@dataclass(slots=True)
class _Step:
    """A step whose calls have not all been answered."""

    unanswered: deque[ToolCall]
    results: dict[str, CallFinished] = field(default_factory=dict[str, CallFinished])
    decisions: dict[str, CallDecided] = field(default_factory=dict[str, CallDecided])
    started: set[str] = field(default_factory=set[str])
    deferred: list[Deferred] = field(default_factory=list[Deferred])


class Fold:
    """What a session's log adds up to. Apply each event once, in order: its cost does not grow with the log.

    A field that is added here must be added to `saved_fold.py` too.
    """

    def __init__(self) -> None:
        self.position = 0
        self.earlier: Callable[[], Fold] | None = None
        """If this fold began at a snapshot: gives the whole fold up to there. Its first call blocks."""
        self.system_prompt = ""
        self.state: dict[str, Any] = {}
        self.files: dict[str, list[FileWritten]] = {}
        self.earlier_files = EarlierFiles()
        """After a snapshot, `files` has only the versions that follow these."""
        self.history = Tail[RunItem]()
        self.jobs = Tail[str]()
        """The ids of the jobs that have started."""
        self._paths: dict[str, str] = {}
        """For each call whose output was offloaded, the file that holds it."""
        self.passages = Passages()
        self.said = SaidLog()
        self.sent = SentRequests()
        self.view = WorkingView()
        self.prompt: int | None = None
        """The current prompt's index in the history."""
        self.seen = 0
        """The model has seen, or written, the history up to this index."""
        self.counts: deque[Count] = deque(maxlen=4)
        self.window_tokens: int | None = None
        """The window, if a provider corrected it."""
        self.ceiling: int | None = None
        self.has_images = False
        """Whether the session has ever shown one. If not, a step skips all that concerns images."""
        self.is_unchecked = False
        """The history was imported, and no job has started or checked it since. No snapshot is made meanwhile."""
        self.checkpoints = [0]
        """The ids that a rewind may name, those of the open step included."""
        self.last_checkpoint = 0
        self._marks = {0: _Checkpoint(self.view, 0, 0, 0, 0)}
        self._steering = Tail[ViewEntry]()
        self._effects = Tail[tuple[ToolCall, ToolMessage]]()
        self._step: _Step | None = None
        self._job = JobStarted(prompt="")

    @property
    def messages(self) -> tuple[RunItem, ...]:
        return self.view.messages

    @property
    def last_job(self) -> str:
        return self._job.job_id

    def path_of(self, call_id: str) -> str | None:
        return self._paths.get(call_id) or (self.earlier().path_of(call_id) if self.earlier else None)

    def versions_of(self, path: str) -> int:
        return self.earlier_files.count(path) + len(self.files.get(path, ()))

    def has_checkpoint(self, number: int) -> bool:
        """Whether a rewind to it needs nothing from before the snapshot."""
        return number in self._marks

    def apply(self, event: Event) -> None:
        match event:
            case ModelReplied():
                self._open_step(event)
            case CallFinished() if self._step:
                self._step.results.setdefault(event.call_id, event)
                self.passages.apply(event, self._step.unanswered)
                self._advance(self._step)
            case CallStarted() | CallWaiting() if self._step and marks_effect(event):
                self._step.started.add(event.call_id)
            case CallDecided(verdict="answered" | "denied") if self._step and event.text.strip():
                self._step.decisions[event.call_id] = event
            case MessageAdded() | Checkpointed() | Rewound():
                self._defer(event)
            case JobStarted():
                self._start_job(event)
            case JobEnded():
                self._close_step()
            case StateChanged():
                patch(self.state, event.edits)
            case FileWritten():
                self.files.setdefault(event.path, []).append(event)
            case Masked():
                self.view = self.view.masked(event, self.prompt)
            case ImagesEnabled():
                self.has_images = True
            case ImagesMasked():
                self.view = self.view.without_images(event)
            case Summarised():
                summary = self._record("summary", UserMessage(event.content, notice=True))
                summary = replace(summary, quote_chars=event.quote_chars)
                self.view = self.view.summarised(event.stop, event.kept, summary)
            case WindowCorrected():
                self.window_tokens, self.ceiling = event.window_tokens, event.ceiling or self.ceiling
            case KnowledgeFiltered():
                self.passages.clear()  # they may be outside the new filter
            case HistoryImported():
                self._close_step()
                self.view, self.is_unchecked, self.window_tokens = without_opaque(self.view), True, None
                self.counts.clear()
            case HistoryChecked():
                self._take_checked(event.changes)
            case UnknownEvent():
                raise UnsupportedVersion(
                    f"Event {self.position + 1} of this session is a {event.tag!r:.80}, "
                    "which a newer Airwing wrote. Upgrade Airwing here."
                )
            case _:
                pass
        self.position += 1

    def same_model(self, job: JobStarted) -> bool:
        """Whether what was learnt of the last job's window holds for `job`."""
        return job.model == self._job.model and job.window_tokens in (self._job.window_tokens, self.window_tokens)

    def _record(self, kind: Kind, item: RunItem, path: str | None = None) -> ViewEntry:
        self.history.append(item)
        return ViewEntry(len(self.history) - 1, kind, item, item, path)

    def _show(self, kind: Kind, item: RunItem, path: str | None = None) -> ViewEntry:
        self.view.entries.append(entry := self._record(kind, item, path))
        return entry

    def _take_checked(self, changes: dict[str, str]) -> None:
        self.is_unchecked = False
        if changes:
            self.history, self.said, self.view = rewritten(
                self.history, self.said, self.view, lambda text: changes.get(digest(text), text)
            )

    def _start_job(self, job: JobStarted) -> None:
        self._close_step()
        self.is_unchecked = False
        if not self.same_model(job):
            self.window_tokens = None
        before, self._job = self._job, job
        self.jobs.append(job.job_id)
        if (job.model, job.instructions, job.tools) != (before.model, before.instructions, before.tools):
            self.counts.clear()
        self.system_prompt, self.ceiling = job.instructions, None
        if not job.continues or self.prompt is None:
            prompt = UserMessage(job.prompt, path=job.path, attachments=job.attachments)
            self.prompt = self._show("prompt", prompt).index
            self.said.add(Said(self.prompt, "prompt", job.prompt, job.path))
            self._steering, self._effects = Tail[ViewEntry](), Tail[tuple[ToolCall, ToolMessage]]()
            self.checkpoints, self._marks = [0], {0: self._mark()}

    def _open_step(self, reply: ModelReplied) -> None:
        self._close_step()
        if reply.request_edit:
            self.sent.apply(reply.request_edit, self.system_prompt, self.messages)
        if not (reply.estimated or reply.summed) and reply.model is None:
            self.counts.append(Count(self.view, len(self.view), reply.usage.input_tokens))
        if reply.calls or reply.content.strip():
            self._show("reply", AssistantMessage(reply.content, reply.calls, reply.opaque))
            self.seen = len(self.history)
            self._step = _Step(deque(reply.calls)) if reply.calls else None

    def _advance(self, step: _Step) -> None:
        """Show the results that are next in call order, and end the step after the last."""
        while step.unanswered and (result := step.results.get(step.unanswered[0].id)):
            call = step.unanswered.popleft()
            message = ToolMessage(result.content, call.id, call.name, result.is_error, attachments=result.attachments)
            index = self._show("result", message, result.path).index
            if (decision := step.decisions.get(call.id)) and result.outcome != "unknown":
                kind = "answer" if decision.verdict == "answered" else "denial"
                self.said.add(Said(index, kind, decision.text, result.path, call))
            if result.path:
                self._paths[call.id] = result.path
            if call.id in step.started:
                self._effects.append((call, message))
        if not step.unanswered:
            self._step = None
            self._take_effect(step.deferred)

    def _close_step(self) -> None:
        if step := self._step:
            for call in step.unanswered:
                content = OUTCOME_UNKNOWN if call.id in step.started else NOT_RUN
                closing = CallFinished(call_id=call.id, name=call.name, content=content, outcome="unknown")
                step.results.setdefault(call.id, closing)
            self._advance(step)

    def _defer(self, event: Deferred) -> None:
        if not isinstance(event, MessageAdded):
            track_checkpoints(self.checkpoints, event)
            self.last_checkpoint = max(self.last_checkpoint, event.checkpoint)
        if self._step:
            self._step.deferred.append(event)
        else:
            self._take_effect([event])

    def _take_effect(self, events: list[Deferred]) -> None:
        fresh: list[ViewEntry] = []
        for event in events:
            if isinstance(event, Checkpointed):
                self._marks[event.checkpoint] = self._mark()
            elif isinstance(event, Rewound):
                fresh.append(self._rewind(event, fresh))
            else:
                notice = event.source != "user"
                message = UserMessage(event.content, path=event.path, notice=notice, attachments=event.attachments)
                fresh.append(self._show("notice" if message.notice else "user", message))
                if not message.notice:
                    self._steering.append(fresh[-1])
                    self.said.add(Said(fresh[-1].index, "message", event.content, event.path))

    def _mark(self) -> _Checkpoint:
        return _Checkpoint(self.view, len(self.view), len(self._steering), len(self.said.items), len(self._effects))

    def _rewind(self, event: Rewound, fresh: list[ViewEntry]) -> ViewEntry:
        """Restore the checkpoint's view. What the user said since stays, and so does what no model has read yet."""
        holder = self.earlier() if self.earlier and not self.has_checkpoint(event.checkpoint) else self
        mark = holder._marks[event.checkpoint]
        self._marks = {number: kept for number, kept in self._marks.items() if number <= event.checkpoint}
        restored = mark.view.entries[: mark.length]
        carried = {*self._steering.since(mark.steering), *fresh}.difference(restored)
        self.view = WorkingView([*restored, *sorted(carried, key=lambda entry: entry.index)])
        lines = [f"[You rewound to checkpoint {event.checkpoint}, and left yourself this message.]", event.message]
        if count := len(self._effects) - mark.effects:
            lines.append("[These calls were made since the checkpoint. Their effects stand, so do not repeat them.]")
            if count > MAX_LISTED_EFFECTS:
                lines.append(f"- {count - MAX_LISTED_EFFECTS} earlier calls")
            listed = self._effects.since(len(self._effects) - min(count, MAX_LISTED_EFFECTS))
            lines += [_effect(call, result) for call, result in listed]
        if event.quote_chars:
            lines += _decisions([said for said in self.said.items.since(mark.said) if said.call], event.quote_chars)
        return self._show("notice", UserMessage("\n".join(lines), notice=True))


def marks_effect(event: Event) -> bool:
    """Whether the event says that its call may have acted outside the context."""
    waits = isinstance(event, CallWaiting) and event.kind in ("question", "child", "callback")
    return waits or isinstance(event, CallStarted)


def track_checkpoints(usable: list[int], event: Checkpointed | Rewound) -> None:
    """Ids only rise, and a rewind spends those after its own."""
    if isinstance(event, Checkpointed):
        usable.append(event.checkpoint)
    while usable[-1] > event.checkpoint:
        usable.pop()


def _decisions(decisions: list[Said], chars: int) -> list[str]:
    """The lines that quote as many of the latest answers and denials as fit in `chars`."""
    width, lines = max(chars // (2 * len(decisions) or 1), SHORTEST_CHARS), list[str]()
    for said in reversed(decisions):
        line = f"- {said.label}: {said.excerpt(width)}"
        if (chars := chars - len(line)) < 0:
            lines.append(f"- {len(decisions) - len(lines)} earlier ones, which did not fit")
            break
        lines.append(line)
    return ["[The user said this since the checkpoint, and it still holds.]", *reversed(lines)] if lines else []


def _effect(call: ToolCall, result: ToolMessage) -> str:
    outcome = " ".join(clip(result.content, 160).split())
    return f"- {call.name}({clip(as_json(call.arguments), 160)}) -> {'error: ' if result.is_error else ''}{outcome}"
