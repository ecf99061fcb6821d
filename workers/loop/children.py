"""Sub-agents. A child is a job like any other, with a session of its own and its parent's budget."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from ...context import Context
from ...context.context import passages_of
from ...context.log.passages import stored
from ...context.workspace.workspace import files_of
from ...records import CallFinished, InvalidInput, JobEnded, JobInfo, JobStatus, Limits, NotFound, ToolCall, ToolError
from ...records.bounds import MAX_CHILD_DEPTH, check_text
from ...records.paths import check_path
from ...records.transitions import JobInput, JobSpec, StoredJob, Submission
from ...stores.bundle import Stores
from ...stores.outages import retry_on_outage
from ...stores.queue.contents import Contents
from ...stores.queue.job_queue import JobQueue
from ...stores.queue.results import load_job, read_success
from ...stores.queue.submission import current_trace, title_of
from ...tools.builtin.waiting import DelegateTask
from ...tools.define.outcomes import Delegate
from ..definition import AgentDefinition, output_of
from .child_files import ChildWrites, copy_back, not_saved, read_writes
from .citations import renumber
from .result_files import StoredFiles
from .state import JobState

MAX_CHILDREN = 64


def is_clone(job: StoredJob) -> bool:
    """Whether the job is a child that runs its parent's agent, as every child in 0.1 does."""
    return bool(job.info.parent) and job.spec.parent_agents[:1] in ((), (job.info.agent,))


def child_groups(spec: JobSpec, groups: Sequence[str]) -> tuple[str, ...]:
    """Those of `groups` that the job's parent allowed it, whatever its own worker's mode binds. All, for a top job."""
    allowed = {*(groups if spec.tool_groups is None else spec.tool_groups)}
    if len(spec.ancestors) >= MAX_CHILD_DEPTH:
        allowed.discard("delegation")
    return tuple(group for group in groups if group in allowed)


@dataclass
class Children:
    """Submits one job's children, and reads their results. A clone inherits the job's `limits` and tool `groups`."""

    parent: StoredJob
    agent: AgentDefinition
    limits: Limits
    groups: tuple[str, ...]
    context: Context
    state: JobState
    queue: JobQueue
    stores: Stores
    _copying: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def spawn(self, call: ToolCall, request: Delegate) -> str:
        """Submit the call's child, and return its id. Raises ToolError."""
        info, spec = self.parent.info, self.parent.spec
        if len(spec.ancestors) >= MAX_CHILD_DEPTH or self.state.children >= MAX_CHILDREN:
            limit = f"{MAX_CHILDREN} sub-agents a job, {MAX_CHILD_DEPTH} levels deep"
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
            spec=self._child_spec(task, named=bool(request.agent)),
            agent=request.agent or info.agent,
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

    def _child_spec(self, task: str, *, named: bool) -> JobSpec:
        info, spec = self.parent.info, self.parent.spec
        # 0.1 does not pass these on. The job's own then stand in, and are never wider.
        top_limits = spec.top_limits or spec.limits
        mode_groups = spec.tool_groups if spec.mode_groups is None else spec.mode_groups
        mode_groups = self.context.config.tool_groups if mode_groups is None else mode_groups
        shared = Limits(max_tokens=self.limits.max_tokens, max_cost=self.limits.max_cost)
        return replace(
            spec,
            title=title_of(task),
            limits=top_limits.strictest(shared) if named else self.limits,
            retry_of=None,
            retry_key=None,
            origin=None,
            origin_kind="replay" if spec.replay else None,
            ancestors=(self.limits, *spec.ancestors),
            parent_agents=(info.agent, *spec.parent_agents),
            guarded_by=(info.agent, *spec.guarded_by) if self.agent.hooks else spec.guarded_by,
            tool_groups=mode_groups if named else self.groups,
            mode_groups=mode_groups,
            top_limits=top_limits,
            trace=current_trace() or spec.trace,
        )

    async def already_submitted(self, call: ToolCall) -> str | None:
        """For a call that this worker finds invalid: the id of its child, if another worker has submitted one.

        That worker died before it logged the wait, and had a sub-agent that a deploy has since removed.
        """
        if call.name != DelegateTask.name:
            return None
        child = await retry_on_outage(lambda: self.stores.sessions.job(self._child_id(call)))
        return child.info.id if child else None

    async def result_of(self, call: ToolCall) -> tuple[CallFinished, StoredFiles | None]:
        """The result of a call whose child has ended, and the child's files, to commit with it."""
        store, error = self.stores.sessions, partial(CallFinished, call_id=call.id, name=call.name, outcome="error")
        try:
            child = await retry_on_outage(lambda: load_job(store, self._child_id(call)))
            async with self._copying:  # children that end together take turns, which bounds the memory
                writes = await read_writes(store, child)
                if child.info.status is not JobStatus.SUCCEEDED:
                    return error(content=_no_answer(child.info, writes)), None
                end = await retry_on_outage(lambda: read_success(store, child))
                saved = await copy_back(self.stores, child.scope, writes, files_of(self.context.workspace))
        except NotFound:
            return error(content="The sub-agent was deleted before its answer was read."), None
        return await self._answer(call, child.info.agent, end), saved if writes.changed else None

    async def _answer(self, call: ToolCall, agent: str, end: JobEnded) -> CallFinished:
        """The child numbered its own passages. Left as they are, its numbers would cite the parent's."""
        output, passages = end.output, passages_of(self.context)
        cited = {citation.number: passages.number(citation) for citation in end.citations}
        if cited or passages:
            output = await asyncio.to_thread(_renumbered, output, {old: new.number for old, new in cited.items()})
        if not isinstance(output, str) or any(each.name == agent and output_of(each) for each in self.agent.subagents):
            output = await asyncio.to_thread(json.dumps, output, ensure_ascii=False)
        shown = tuple(map(stored, cited.values())) if cited or passages else None
        return CallFinished(call_id=call.id, name=call.name, content=output, passages=shown)

    def _child_id(self, call: ToolCall) -> str:
        """The same after a crash, so that a call has one child however often it is run."""
        return f"{self.parent.info.id}-{call.id}"

    def _copy_files(self, paths: tuple[str, ...]) -> list[Contents]:
        files = files_of(self.context.workspace)
        return [files.contents(files.find(path, None)) for path in dict.fromkeys(map(check_path, paths))]


def _no_answer(child: JobInfo, writes: ChildWrites) -> str:
    """A child that did not finish returns no files: a half-made one would replace the parent's good one."""
    text = f"The sub-agent gave no answer ({child.reason}). {child.error or ''}".strip()
    return f"{text}\n{not_saved(writes.changed, 'They may be unfinished.')}" if writes.changed else text


def _renumbered(output: object, numbers: dict[int, int]) -> object:
    """Only the strings of a typed output change, so that a list of numbers is not taken for a citation."""
    if isinstance(output, dict):
        return {key: _renumbered(item, numbers) for key, item in cast("dict[str, object]", output).items()}
    if isinstance(output, list):
        return [_renumbered(item, numbers) for item in cast("list[object]", output)]
    return renumber(output, numbers) if isinstance(output, str) else output
