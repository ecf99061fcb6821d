"""Where one job stands: a fold over its own events, so that any worker can go on from the log."""

from __future__ import annotations

import json
from collections import Counter, deque
from dataclasses import dataclass

from ..records import (
    CallDecided,
    CallFinished,
    CallStarted,
    CallWaiting,
    ChildEnded,
    Event,
    FileWritten,
    JobStarted,
    MessageAdded,
    ModelFailed,
    ModelReplied,
    ToolCall,
    Usage,
)

# A step that equals one of this many before it brings nothing new. So short cycles count as repeats too.
CYCLE_STEPS = 3
INTERRUPTED = (
    "This call was interrupted, so its outcome is unknown: it may or may not have taken effect. "
    "Check before you call it again."
)


@dataclass
class OpenCall:
    call: ToolCall
    started: bool = False
    waiting: CallWaiting | None = None
    decision: CallDecided | None = None
    child_ended: bool = False

    @property
    def blocked(self) -> CallWaiting | None:
        """What the call waits for, until that has come."""
        return None if self.decision or self.child_ended else self.waiting


class JobState:
    def __init__(self) -> None:
        self.started: JobStarted | None = None
        self.steps = 0
        self.open_calls: dict[str, OpenCall] = {}
        self.final_reply: ModelReplied | None = None
        """The latest reply, if it has no calls and nothing has been said since."""
        self.last_usage = Usage()
        self.failures: list[ModelFailed] = []
        """Since the latest reply."""
        self.notices = Counter[str]()
        self.strikes = Counter[str]()
        """The notices since the model last did something useful."""
        self.repeats = 0
        self.children = 0
        self.step_intact = True
        """No call of the latest step was cut off by a crash."""
        self._results: list[int] = []
        self._recent: deque[int] = deque(maxlen=CYCLE_STEPS)
        self._last_blob = ""

    def apply(self, event: Event) -> None:
        match event:
            case ModelReplied():
                self._open_step(event)
            case CallFinished() if event.call_id in self.open_calls:
                self._finish(self.open_calls.pop(event.call_id).call, event)
            case CallStarted() if call := self.open_calls.get(event.call_id):
                call.started = True
            case CallWaiting() if call := self.open_calls.get(event.call_id):
                call.waiting, call.decision = event, None
                self.children += event.kind == "child"
            case CallDecided() if call := self.open_calls.get(event.call_id):
                call.decision = event
            case ChildEnded() if call := self.open_calls.get(event.call_id):
                call.child_ended = True
            case MessageAdded():
                self._hear(event.source)
            case ModelFailed():
                self.failures.append(event)
            case FileWritten():
                self._last_blob = event.blob
            case JobStarted():
                self.started = event
            case _:
                pass

    def _open_step(self, reply: ModelReplied) -> None:
        self.steps += 1
        self.open_calls = {call.id: OpenCall(call) for call in reply.calls}
        self.final_reply = None if reply.calls else reply
        self.last_usage, self.failures, self._results, self.step_intact = reply.usage, [], [], True

    def _finish(self, call: ToolCall, result: CallFinished) -> None:
        # An offloaded result's preview names its own file, so its content is known by its blob.
        content = self._last_blob if result.path else result.content
        self._results.append(hash((call.name, json.dumps(call.arguments, sort_keys=True), content)))
        self.step_intact &= result.content != INTERRUPTED
        if not self.open_calls:
            step = hash(tuple(sorted(self._results)))
            self.repeats = self.repeats + 1 if step in self._recent else 0
            self._recent.append(step)
            if not self.repeats:
                self.strikes.clear()

    def _hear(self, source: str) -> None:
        self.final_reply = None
        self.notices[source] += 1
        self.strikes[source] += 1
        if source == "user":
            self.repeats = 0
            self.strikes.clear()
