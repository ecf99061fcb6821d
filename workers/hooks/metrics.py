"""What a worker counts for the fleet's metrics. The counts travel with its heartbeat, so a step pays no round trip."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ...records import CallFinished, Event, ModelError, ModelReplied, ModelReply, ModelRequest, ToolCall, Usage
from ...records.metrics import model_call_counts, model_fault_counts, timing_counts
from ...stores.write_ids import one_write, write_id
from .chain import Hook, HookContext, RunCall, SendRequest

T = TypeVar("T")


class Meter:
    """The counts that a worker has not yet sent to the store."""

    def __init__(self) -> None:
        self._counts = defaultdict[str, int](int)
        self._lock = threading.Lock()
        self._unconfirmed: Mapping[str, int] = {}
        self._unconfirmed_id = ""

    def step_timer(
        self, mode: str, clock: Callable[[], float], step_ended: Callable[[], bool]
    ) -> Callable[[Event], None]:
        """A listener to a job's events that times each step."""
        began = clock()

        def listen(event: Event) -> None:
            nonlocal began
            if isinstance(event, ModelReplied | CallFinished) and step_ended():
                self.add(timing_counts("step", mode, clock() - began))
                began = clock()

        return listen

    def add(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            for name, amount in counts.items():
                self._counts[name] += amount

    def send(self, deliver: Callable[[Mapping[str, int]], T]) -> T:
        """Deliver the counts since the last call, from one thread at a time.

        A delivery that failed may still have landed, so it is repeated first, unchanged and under its own id.
        """
        if self._unconfirmed:
            with one_write(self._unconfirmed_id):
                deliver(self._unconfirmed)
        with self._lock:
            self._unconfirmed, self._counts = self._counts, defaultdict[str, int](int)
        self._unconfirmed_id = write_id()
        with one_write(self._unconfirmed_id):
            answer = deliver(self._unconfirmed)
        self._unconfirmed = {}
        return answer


class Metrics(Hook):
    """Counts the tokens, cost, faults and durations of calls."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        began = time.monotonic()
        try:
            reply = await proceed(request)
        except ModelError as error:
            self._meter.add(model_fault_counts(ctx.model, error.kind))
            raise
        self._meter.add(model_call_counts(ctx.model, reply.usage or Usage(), time.monotonic() - began, ctx.agent))
        return reply

    async def around_call(self, ctx: HookContext, call: ToolCall, proceed: RunCall, /) -> Any:
        if isinstance(result := await proceed(call), CallFinished):
            timing = timing_counts("tool", result.name, result.seconds)
            self._meter.add({f"tool_calls:{result.outcome}:{result.name}": 1, **timing})
        return result
