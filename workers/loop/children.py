"""Sub-agents. A child is a job like any other, with a session of its own and its parent's budget."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace

from ...context import Context
from ...context.context import passages_of
from ...context.log.passages import stored
from ...context.workspace.workspace import files_of
from ...records import (
    CallFinished,
    InvalidInput,
    JobCancelled,
    JobEnded,
    JobFailed,
    Limits,
    NotFound,
    ToolCall,
    ToolError,
)
from ...records.bounds import check_text
from ...records.paths import check_path
from ...records.transitions import JobInput, StoredJob, Submission
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import SessionStore
from ...stores.queue.contents import Contents
from ...stores.queue.job_queue import JobQueue
from ...stores.queue.results import load_job, read_success
from ...stores.queue.submission import current_trace, title_of
from ...tools.define.outcomes import Delegate
from .citations import renumber
from .state import JobState

MAX_DEPTH = 2
"""A job's children may delegate too. Its grandchildren cannot."""
MAX_CHILDREN = 64


@dataclass
class Children:
    """Submits one job's children, and reads their results. They inherit its `limits` and tool `groups`."""

    parent: StoredJob
    limits: Limits
    groups: tuple[str, ...]
    context: Context
    state: JobState
    queue: JobQueue
    store: SessionStore

    async def spawn(self, call: ToolCall, request: Delegate) -> str:
        """Submit the call's child, and return its id. Raises ToolError."""
        info, spec = self.parent.info, self.parent.spec
        if len(spec.ancestors) >= MAX_DEPTH or self.state.children >= MAX_CHILDREN:
            limit = f"{MAX_CHILDREN} sub-agents a job, {MAX_DEPTH} levels deep"
            raise ToolError(f"The limit is {limit}. Do this part yourself.")
        try:
            task = check_text("task", request.task)
            contents = await retry_on_outage(lambda: asyncio.to_thread(self._copy_files, request.files))
        except (InvalidInput, NotFound) as error:
            raise ToolError(str(error)) from None
        submission = Submission(
            id=self._child_id(call),
            session=self._child_id(call),
            input=JobInput(prompt=task, files=tuple(file.written for file in contents)),
            spec=replace(
                spec,
                title=title_of(task),
                limits=self.limits,
                retry_of=None,
                ancestors=(self.limits, *spec.ancestors),
                parent_agents=(info.agent, *spec.parent_agents),
                tool_groups=self.groups,
                trace=current_trace() or spec.trace,
            ),
            agent=info.agent,
            mode=info.mode,
            knowledge=info.knowledge,
            knowledge_filter=info.knowledge_filter,
            notebook=info.notebook,
            priority=info.priority,
            group=info.group,
            parent=info.id,
            parent_call=call.id,
        )
        return await retry_on_outage(lambda: self.queue.submit(submission, contents))

    async def result_of(self, call: ToolCall) -> CallFinished:
        """The result of a call whose child has ended."""

        async def ending() -> JobEnded:
            return await read_success(self.store, await load_job(self.store, self._child_id(call)))

        try:
            return await self._answer(call, await retry_on_outage(ending))
        except (JobFailed, JobCancelled) as error:
            content = f"The sub-agent gave no answer ({error.reason}). {error.info.error or ''}".strip()
        except NotFound:
            content = "The sub-agent was deleted before its answer was read."
        return CallFinished(call_id=call.id, name=call.name, content=content, outcome="error")

    async def _answer(self, call: ToolCall, end: JobEnded) -> CallFinished:
        """The child numbered its own passages. Left as they are, its numbers would cite the parent's."""
        result, passages = (
            CallFinished(call_id=call.id, name=call.name, content=str(end.output)),
            passages_of(self.context),
        )
        if not end.citations and not passages:
            return result
        cited = {citation.number: passages.number(citation) for citation in end.citations}
        content = await asyncio.to_thread(renumber, result.content, {old: new.number for old, new in cited.items()})
        return replace(result, content=content, passages=tuple(map(stored, cited.values())))

    def _child_id(self, call: ToolCall) -> str:
        """The same after a crash, so that a call has one child however often it is run."""
        return f"{self.parent.info.id}-{call.id}"

    def _copy_files(self, paths: tuple[str, ...]) -> list[Contents]:
        files = files_of(self.context.workspace)
        return [files.contents(files.find(path, None)) for path in dict.fromkeys(map(check_path, paths))]
