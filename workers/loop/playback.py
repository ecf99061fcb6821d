"""Where a replay stands in its recording. It follows from the replay's own log, so any worker can go on."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ...context.workspace.offload import offload_path
from ...records import CallFinished, Event, JobStarted, MessageAdded, ModelReplied
from ...stores.queue.recordings import RecordedCall, Recording, call_key


class Playback:
    """Matches a replay's calls with the recorded ones, and gives out the messages. `apply` takes each of its events."""

    def __init__(self, recording: Recording, *, is_child: bool) -> None:
        self.messages = deque(() if is_child else recording.messages)
        """Those that are yet to be read."""
        self.matches: dict[str, RecordedCall] = {}
        """For the latest step's calls that the original made too, by their ids."""
        self._is_child, self._prompt_path = is_child, None if is_child else recording.prompt_path
        self._unused: dict[str, deque[RecordedCall]] = {}
        for call in sorted(recording.calls, key=lambda call: call.by_child != is_child):  # those of its own kind first
            self._unused.setdefault(call.key, deque()).append(call)

    def apply(self, event: Event) -> None:
        if isinstance(event, ModelReplied):
            unused = ((call, self._unused.get(call_key(call.name, call.arguments))) for call in event.calls)
            self.matches = {call.id: recorded.popleft() for call, recorded in unused if recorded and not call.error}
        elif isinstance(event, MessageAdded) and event.source == "user" and self.messages:
            self.messages.popleft()

    def offload_path(self, event: Event) -> str:
        """A long text's file has the path that it had in the original, or no call that names it would match."""
        if isinstance(event, CallFinished):
            if (recorded := self.matches.get(event.call_id)) and recorded.whole and recorded.by_child == self._is_child:
                return recorded.whole.path
            return offload_path(replace(event, call_id=f"{event.call_id}-new"))  # the original may have used this id
        if isinstance(event, MessageAdded) and event.source == "user" and self.messages:
            return self.messages[0].path or offload_path(event)
        return (isinstance(event, JobStarted) and self._prompt_path) or offload_path(event)
