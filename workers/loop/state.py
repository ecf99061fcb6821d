"""Where one job stands: a fold over its own events, so that any worker can go on from the log."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from ...records import (
    CallDecided,
    CallFinished,
    CallResolved,
    CallRewritten,
    CallStarted,
    CallWaiting,
    ChildEnded,
    Event,
    FileWritten,
    MessageAdded,
    ModelFailed,
    ModelReplied,
    ToolCall,
    Usage,
)
from ...records.context_events import Summarised
from .repeats import Repeats


@dataclass
class OpenCall:
    """A call of the current step that has no result yet."""

    call: ToolCall
    """With the arguments that it was approved with."""
    proposed: dict[str, Any] | None = None
    """The model's own arguments, where a person has edited them."""
    rewritten: dict[str, Any] | None = None
    """The arguments that a hook gave it."""
    started: bool = False
    waiting: CallWaiting | None = None
    decision: CallDecided | None = None
    resolution: CallResolved | None = None
    child_ended: bool = False

    def decide(self, decision: CallDecided) -> None:
        self.decision, edited = decision, decision.arguments
        if edited is not None and not (self.waiting and edited == self.waiting.arguments):
            self.proposed, self.call = self.call.arguments, replace(self.call, arguments=edited)

    @property
    def blocked(self) -> CallWaiting | None:
        """What the call waits for, until that has come."""
        if self.waiting and self.waiting.kind == "callback":
            return None if self.resolution else self.waiting
        return None if self.decision or self.child_ended else self.waiting


@dataclass
class JobState:
    """What the loop needs to know of the job so far. `apply` takes each of its events in order.

    A snapshot stores every field, so each must have a form in JSON.
    """

    steps: int = 0
    open_calls: dict[str, OpenCall] = field(default_factory=dict[str, OpenCall])
    final_reply: ModelReplied | None = None
    """The latest reply, if it has no calls and nothing has been said since."""
    last_usage: Usage = field(default_factory=Usage)
    failures: list[ModelFailed] = field(default_factory=list[ModelFailed])
    """The model's failures since its latest reply. A summary that it wrote clears all but the overflows."""
    last_failure: ModelFailed | None = None
    """The latest failure, until the reply or the summary that was asked for is logged."""
    notices: Counter[str] = field(default_factory=Counter[str])
    recent_notices: Counter[str] = field(default_factory=Counter[str])
    """The notices since the model last did something useful."""
    repeats: Repeats = field(default_factory=Repeats)
    polling: set[str] = field(default_factory=set[str])
    """The tools whose repeats are no loop."""
    children: int = 0
    step_intact: bool = True
    """No call of the latest step was cut off by a crash."""
    _last_blob: str = ""
    _originals: dict[str, str] = field(default_factory=dict[str, str])

    def apply(self, event: Event) -> None:
        match event:
            case ModelReplied():
                self._open_step(event)
            case CallFinished() if event.call_id in self.open_calls:
                self._finish(self.open_calls.pop(event.call_id), event)
            case CallStarted() if call := self.open_calls.get(event.call_id):
                call.started = True
            case CallWaiting() if call := self.open_calls.get(event.call_id):
                call.waiting, call.decision = event, None
                self.children += event.kind == "child"
            case CallDecided() if call := self.open_calls.get(event.call_id):
                call.decide(event)
            case CallResolved() if call := self.open_calls.get(event.call_id):
                call.resolution = event
            case CallRewritten() if call := self.open_calls.get(event.call_id):
                call.rewritten = event.arguments
            case ChildEnded() if call := self.open_calls.get(event.call_id):
                call.child_ended = True
            case MessageAdded():
                self._add_message(event.source)
            case ModelFailed():
                self.failures.append(event)
                self.last_failure = event
            case Summarised():
                self.last_failure = None
                if not event.fallback:
                    self.failures = [failure for failure in self.failures if failure.kind == "overflow"]
            case FileWritten():
                self._last_blob = event.blob
                if event.original or event.path in self._originals:  # not one entry for each offloaded result
                    self._originals[event.path] = event.original
            case _:
                pass

    def _open_step(self, reply: ModelReplied) -> None:
        self.steps += 1
        self.open_calls = {call.id: OpenCall(call) for call in reply.calls}
        self.final_reply = None if reply.calls else reply
        self.last_usage, self.step_intact = reply.usage, True
        self.failures, self.last_failure = [], None

    def _finish(self, finished: OpenCall, result: CallFinished) -> None:
        if finished.waiting and finished.waiting.kind == "sleep":
            self.repeats.reset()  # looking again after a sleep is a wait, whatever the tool
        elif finished.call.name not in self.polling:
            images = tuple(self._originals.get(image.path, "") for image in result.attachments)
            self.repeats.add(finished.call, result, self._last_blob, images)
        self.step_intact &= not result.interrupted
        if not self.open_calls:
            self.repeats.end_step()
            if not self.repeats.near:
                self.recent_notices.clear()

    def _add_message(self, source: str) -> None:
        self.final_reply = None
        self.notices[source] += 1
        self.recent_notices[source] += 1
        if source == "user":
            self.repeats.reset()
            self.recent_notices.clear()
