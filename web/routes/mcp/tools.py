"""The MCP server's tools: their names, arguments and result. The docstrings here are read by the calling model."""

from __future__ import annotations

import re
from functools import cache
from typing import Annotated, Any

from mcp import types
from pydantic import Field

from ....client.catalog import CatalogAgent, read_catalog
from ....client.client import backend_of
from ....records import JobStatus
from ....records.codec import digest
from ...callers import Caller
from ..common import Body
from ..jobs import MAX_WAIT_SECONDS

GET_JOB, CANCEL_JOB = "get_job", "cancel_job"
DEFAULT_WAIT_SECONDS = 45
"""Under the 60 s after which many clients give up on a call."""
_MAX_NAME_CHARS = 64

Wait = Annotated[
    float,
    Field(ge=0, le=MAX_WAIT_SECONDS, description="How long to wait for the answer. After that you get the job_id."),
]


class NewTask(Body):
    """A task for an agent."""

    prompt: str
    """The task or question, with all that the agent needs to know. It does not see your conversation."""
    session: str | None = None
    """The session of an earlier result, to continue that conversation. Leave it out to start a new one."""
    idempotency_key: str | None = None
    """A unique text. Repeating the call with it gives the same job, and starts no second one."""
    wait_seconds: Wait = DEFAULT_WAIT_SECONDS


class JobToCancel(Body):
    """A job to cancel."""

    job_id: str


class JobToGet(Body):
    """A job to wait for."""

    job_id: str
    wait_seconds: Wait = DEFAULT_WAIT_SECONDS


class JobReport(Body):
    """A job as it stands."""

    job_id: str
    session: str
    status: JobStatus
    reason: str | None
    """Why the job is queued or waiting, or why it failed."""
    message: str
    """What happened, and what you can do next."""
    output: Any = None
    """The answer of a job that has succeeded: text, or the agent's typed output."""
    citations: list[dict[str, Any]] = Field(default_factory=list[dict[str, Any]])
    """The passages that the answer cites by number."""
    pending: list[dict[str, Any]] = Field(default_factory=list[dict[str, Any]])
    """The approvals and questions that wait for a person."""


def _tool_name(agent: str) -> str:
    """The agent's name, if every client takes that for a tool. Otherwise a hash keeps similar names apart."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", agent)
    if safe == agent and len(agent) <= _MAX_NAME_CHARS and agent not in (GET_JOB, CANCEL_JOB):
        return agent
    return f"{safe[: _MAX_NAME_CHARS - 9]}_{digest(agent)[:8]}"


async def agents_by_tool(caller: Caller, mode: str | None) -> tuple[dict[str, CatalogAgent], str]:
    """The agents that a live worker can run for the caller in the URL's mode, or else the default; and that mode."""
    catalog = await read_catalog(backend_of(caller.client))
    mode = (mode or catalog.default_mode).lower()
    return {_tool_name(agent.name): agent for agent in catalog.agents if mode in agent.modes}, mode


async def list_tools(caller: Caller, mode: str | None) -> list[types.Tool]:
    about_get = "Wait for a job that an agent's tool started, and get its answer or its status. Safe to repeat."
    get = _tool(GET_JOB, "Get a job", about_get, JobToGet, types.ToolAnnotations(read_only_hint=True))
    if "submit" not in caller.scopes:
        return [get]
    about_cancel = "Stop a job and its sub-agents. A job that has ended stays as it is."
    cancel = _tool(CANCEL_JOB, "Cancel a job", about_cancel, JobToCancel, types.ToolAnnotations(idempotent_hint=True))
    about_agent = "Give a task to the agent {0.name!r}, and get its answer. {0.description}"
    agents, _ = await agents_by_tool(caller, mode)
    tasks = [_tool(name, agent.name, about_agent.format(agent).strip(), NewTask) for name, agent in agents.items()]
    return [*tasks, get, cancel]


@cache
def _schema(shape: type[Body]) -> dict[str, Any]:
    return shape.model_json_schema()


def _tool(
    name: str, title: str, description: str, arguments: type[Body], hints: types.ToolAnnotations | None = None
) -> types.Tool:
    return types.Tool(
        name=name,
        title=title,
        description=description,
        input_schema=_schema(arguments),
        output_schema=_schema(JobReport),
        annotations=hints,
    )
