"""Runs one checked call. Whatever the tool does, the loop gets a record."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...records import CallFinished, StoreUnavailable, ToolCall
from ...records.codec import clean_text, replaced
from ..catalog import compile_tool
from ..define.approval import bind_rule
from ..define.callables import is_async
from ..define.contexts import HistoryAwareToolContext, ToolContext
from ..define.outcomes import File
from ..define.tool import ContextAwareTool, Tool, callable_of, signature_of
from ..sandbox.service import SandboxBusy
from .attempt import Around, Attempt, is_awaitable
from .call_results import Outcome, failure, finished, is_quick_to_read, read_output, traceback_of
from .result_buffer import HeldResults, ResultBuffer
from .returned_files import ReturnedFiles
from .threads import JobThreads, NoThread, ReservedThread

APPROVAL_RULE_SECONDS = 30

_log = logging.getLogger("airwing.tools")
_as_json = json.JSONEncoder(ensure_ascii=False).encode  # `json.dumps` would make one for each call


@dataclass(frozen=True, slots=True)
class CallResources:
    """What the calls of one job share."""

    around: Around
    threads: JobThreads
    load_past: Callable[[], Awaitable[None]]
    results: HeldResults = field(default_factory=HeldResults)


class Invocation:
    """One call whose arguments have passed the check. `reserve` it, `run` it, and `release` it once it is stored."""

    def __init__(
        self,
        tool: Tool,
        call: ToolCall,
        values: Mapping[str, Any],
        *,
        resources: CallResources,
        make_context: Callable[[type[ToolContext]], ToolContext],
        gated: bool,
    ) -> None:
        self.tool, self._call, self._values = tool, call, values
        self._around, self._threads = (nullcontext, None) if tool._builtin else (resources.around, resources.threads)
        self._is_async = is_async(callable_of(tool))
        self._thread: ReservedThread | None = None
        self._buffer = ResultBuffer(resources.results)
        self._make_context, self._gated, self._load_past = make_context, gated, resources.load_past
        self.files: Sequence[File] = ()
        """The files that the tool returned, for the caller to save."""
        self.idempotent = tool.idempotent
        self.serial = tool._builtin or isinstance(tool, ContextAwareTool)
        self.may_need_approval = gated or tool.needs_approval is not False

    @property
    def arguments(self) -> dict[str, Any]:
        """The JSON arguments after coercion, under their real names: what a person is asked to approve."""
        with suppress(BaseException):  # the user's validators run again, and may fail this time
            return compile_tool(self.tool).arguments.coerce(arguments_json(self._call))
        return self._call.arguments

    async def needs_approval(self) -> bool:
        """Raises NoThread."""
        rule = self.tool.needs_approval
        if self._gated or isinstance(rule, bool):
            return self._gated or rule is True
        attempt = Attempt(f"needs_approval of {self.tool.name}", self._threads, APPROVAL_RULE_SECONDS)
        decide = bind_rule(rule, self._values)

        def decide_sync() -> Any:
            verdict = decide()
            return verdict if is_awaitable(verdict) else bool(verdict)  # bool() may run a lazy query

        async def decide_async() -> bool:
            return bool(await (decide() if is_async(rule) else attempt.value))

        if not is_async(rule):
            await attempt.on_thread(decide_sync, self._around)
        if is_async(rule) or (not attempt.failed and is_awaitable(attempt.value)):
            await attempt.on_loop(decide_async, self._around)
        if attempt.failed:
            why = "It timed out." if attempt.error is None else traceback_of(attempt.error)
            _log.warning("needs_approval of tool %r failed, so the call waits for a person. %s", self.tool.name, why)
        return attempt.failed or attempt.value

    def reserve_now(self) -> bool:
        """Set a thread aside, if the tool needs one. False if that would mean waiting."""
        if self._is_async or not self._threads:
            return True
        self._thread = self._thread or self._threads.reserve_now(self.tool.name)
        return self._thread is not None

    async def reserve(self) -> None:
        """As `reserve_now`, but waits. Raises NoThread."""
        if self._threads and not self._is_async and not self._thread:
            self._thread = await self._threads.reserve(self.tool.name)

    def release(self) -> None:
        self._buffer.close()
        self.files = ()
        if self._thread:
            self._thread.release()

    async def run(self) -> Outcome:
        """Run the tool. A built-in one raises StoreUnavailable in an outage: the model cannot fix that, so retry it."""
        await self.reserve()
        if self._may_read_history_on_loop:
            await self._load_past()
        attempt = Attempt(self.tool.name, self._threads, self.tool.timeout)
        returned = ReturnedFiles(self._call)
        try:
            await self._run_and_read(attempt, returned)
        except NoThread as error:
            return finished(self._call, f"The tool ran, but its output was not read. {error}", "error", attempt.seconds)
        # Taken out, since a task that the tool left behind refers to the attempt.
        outcome, attempt.value = attempt.value, None
        if self.tool._builtin and isinstance(attempt.error, StoreUnavailable):
            raise attempt.error
        if isinstance(attempt.error, SandboxBusy):  # nothing has run, so the job can give up its slot and try again
            raise NoThread
        if attempt.error is not None:
            return failure(self._call, attempt.error, attempt.seconds)
        if attempt.timed_out:
            self._buffer.close()  # stops the reading of an endless iterator
            late = f"The tool timed out after {attempt.seconds:g} seconds."
            if self.idempotent:
                return finished(self._call, f"{late} It is safe to call again.", "error", attempt.seconds)
            late += " Its outcome is unknown: it may have taken effect, or may yet. Check before you call it again."
            return finished(self._call, late, "unknown", attempt.seconds)
        if not isinstance(outcome, CallFinished):
            return outcome
        self.files = returned.files
        return replaced(outcome, seconds=round(attempt.seconds, 4), attachments=returned.attachments)

    @property
    def _may_read_history_on_loop(self) -> bool:
        """The history is read from the log on first use. That blocks, which is harmless only on a thread."""
        has_context = isinstance(self.tool, ContextAwareTool) and not self.tool._builtin
        return (has_context and self._is_async) or signature_of(self.tool).level is HistoryAwareToolContext

    async def _run_and_read(self, attempt: Attempt, returned: ReturnedFiles) -> None:
        """Reading an output runs the application's code too, such as a generator's body, so it is part of the call."""
        signature = signature_of(self.tool)
        context = signature.level and self._make_context(signature.level)
        work = signature.bind(callable_of(self.tool), self._values, context)
        read = partial(read_output, self._call, self._buffer, returned)

        def run_sync() -> Any:
            value = work()
            return value if is_awaitable(value) else read(value)  # a plain decorator can hide that a function is async

        if not self._is_async:
            await attempt.on_thread(run_sync, self._around, self._thread)
            if attempt.failed or not is_awaitable(attempt.value):
                return
        await attempt.on_loop(work if self._is_async else lambda: attempt.value, self._around)
        if attempt.failed:
            return
        if is_quick_to_read(attempt.value):
            attempt.value = read(attempt.value)
        else:
            await attempt.on_thread(partial(read, attempt.value))


def arguments_json(call: ToolCall) -> str:
    """The call's arguments as JSON. The tool gets a copy this way, and so cannot change the call in the log."""
    return clean_text(_as_json(call.arguments))
