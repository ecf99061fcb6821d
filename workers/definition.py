"""The definition of an agent, and its checks."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, cast

from pydantic import PydanticUserError, TypeAdapter

from ..config import ContextConfig
from ..config.modes import folder_list, split_list
from ..models import Model
from ..models.settings import check_settings
from ..records import AirwingError, ConfigError, Limits, bounds
from ..records.errors import unknown
from ..records.transitions import DEFAULT_AGENT
from ..records.usage import check_positive
from ..tools.builtin.skill_folders import Skill, absolute, load_skills
from ..tools.builtin.waiting import DelegateToNamed
from ..tools.catalog import ToolLike, check_tools
from ..tools.groups import group_names
from ..tools.run.attempt import Around
from .hooks.chain import Hook
from .hooks.checks import check_hooks

Instructions = str | Callable[[dict[str, Any]], str | Awaitable[str]]


class OutputType(NamedTuple):
    """The validator and the JSON Schema of an agent's `output_type`."""

    adapter: TypeAdapter[Any]
    schema: str


@dataclass(frozen=True, eq=False)
class AgentDefinition:
    """The fields of an `Agent`. A class of its own, since the worker needs them and `Agent.run` imports the worker."""

    name: str
    _: KW_ONLY
    instructions: Instructions = ""
    """Text, or a function of the job's metadata."""
    model: str | Model | None = None
    """By default the mode's, or else `AIRWING_MODEL`."""
    fallback_model: str | Model | None = None
    """Asked whenever `model` fails. By default `AIRWING_FALLBACK_MODEL`."""
    model_settings: Mapping[str, Any] = field(default_factory=dict[str, Any])
    tools: Sequence[ToolLike] = ()
    tool_groups: Sequence[str] | None = None
    """Narrows the mode's groups. `[]` binds only the agent's own tools."""
    output_type: Any = None
    """A type that pydantic can validate. The job's output is then JSON data that fits it."""
    limits: Limits | None = None
    approval_seconds: float | None = None
    """How long an approval or a question may wait before it is denied. By default as the mode says."""
    around_tool: AbstractContextManager[Any] | Around | None = None
    """A context manager, or a function that gives one. Entered around each of your own tools, on its thread.

    It also surrounds approval functions, `on_input`, `on_output` and a sync `instructions` function.
    """
    skills: Sequence[str | os.PathLike[str]] = ()
    """Folders of Agent Skills. Each is one skill, or holds many. They are read when the agent is defined."""
    hooks: Sequence[Hook] = ()
    """Guardrails around its jobs and their children. The first is the outermost, and the mode's are outside them."""
    description: str = ""
    """What the agent is for. The model of an agent that has it among its `subagents` chooses by this."""
    subagents: Sequence[AgentDefinition] = ()
    """The agents that `delegate` can name. That tool needs the group `delegation`."""
    _skills: tuple[Skill, ...] = field(default=(), init=False, repr=False)
    _output: OutputType | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        try:
            bounds.check_name("agent's name", self.name)
            self._check_kinds()
            around_of(self)
            description = bounds.check_text("description", self.description, bounds.MAX_DESCRIPTION_BYTES, empty=True)
            object.__setattr__(self, "description", description)
            _check_subagents(self)
            check_settings(self.model_settings)
            if self.approval_seconds is not None:
                check_positive("approval_seconds", bounds.check_seconds("approval_seconds", self.approval_seconds))
            object.__setattr__(self, "tools", check_tools(self.tools))
            object.__setattr__(self, "hooks", check_hooks(self.hooks))
            # Absolute, since a copy of the agent reads them again, maybe from another working directory.
            folders = tuple(map(absolute, folder_list(self.skills)))
            object.__setattr__(self, "skills", folders)
            object.__setattr__(self, "_skills", load_skills(folders))
            if self.tool_groups is not None:
                object.__setattr__(self, "tool_groups", tuple(map(str.lower, split_list(self.tool_groups))))
            if self.output_type not in (None, str):
                adapter = TypeAdapter[Any](self.output_type)
                schema = json.dumps(adapter.json_schema(), ensure_ascii=False)
                object.__setattr__(self, "_output", OutputType(adapter, schema))
        except PydanticUserError as error:
            raise ConfigError(f"Agent {self.name!r}: pydantic cannot use this output_type. {error.message}") from None
        except AirwingError as error:
            raise ConfigError(f"Agent {self.name!r}: {error}") from None

    def _check_kinds(self) -> None:
        wanted: dict[str, tuple[Any, str]] = {
            "instructions": ((str, Callable), "text, or a function of the job's metadata"),
            "model_settings": (Mapping, "a dict"),
            "limits": (Limits | None, "a Limits, such as Limits(max_steps=20)"),
        }
        for name, (kind, words) in wanted.items():
            if not isinstance(getattr(self, name), kind):
                raise ConfigError(f"{name} must be {words}.")


def output_of(agent: AgentDefinition) -> OutputType | None:
    return agent._output  # pyright: ignore[reportPrivateUsage]


def skills_of(agent: AgentDefinition, of_mode: Sequence[Skill]) -> list[Skill]:
    """The mode's skills and the agent's own. Of two with one name, the agent's is used."""
    own = agent._skills  # pyright: ignore[reportPrivateUsage]
    return list({skill.name: skill for skill in (*of_mode, *own)}.values())


def around_of(agent: AgentDefinition) -> Around:
    """The function that gives the context manager for one call."""
    given: Any = agent.around_tool or nullcontext
    if not isinstance(given, type) and hasattr(cast("object", given), "__enter__"):
        # One from `@contextmanager` can be entered once. `_recreate_cm` makes a new one, as for a decorator.
        return getattr(given, "_recreate_cm", lambda: given)
    written = inspect.unwrap(given)
    is_async = (
        inspect.isasyncgenfunction(written) or inspect.iscoroutinefunction(written) or hasattr(given, "__aenter__")
    )
    if not callable(given) or inspect.isgeneratorfunction(given) or (is_async and not hasattr(given, "__enter__")):
        raise ConfigError("around_tool must be a context manager or a function that gives one, and not an async one.")
    return cast("Around", given)


def _check_subagents(agent: AgentDefinition) -> None:
    if not isinstance(cast("object", agent.subagents), list | tuple):
        raise ConfigError("subagents must be a list of agents, such as subagents=[researcher].")
    for each in cast("Sequence[object]", agent.subagents):
        if not isinstance(each, AgentDefinition):
            raise ConfigError(f"subagents must hold Agent objects, not {each!r:.60}.")
    if len(agent.subagents) > bounds.MAX_SUBAGENTS:
        raise ConfigError(f"There are {len(agent.subagents):,} subagents; the limit is {bounds.MAX_SUBAGENTS}.")
    object.__setattr__(agent, "subagents", tuple(dict.fromkeys(agent.subagents)))
    with_subagents([agent])


def with_subagents(agents: Iterable[AgentDefinition]) -> dict[str, AgentDefinition]:
    """The agents, and their sub-agents at any depth, by name. Raises ConfigError if two have one name."""
    named: dict[str, AgentDefinition] = {}
    parents: dict[str, str] = {}
    queue = [(agent, "") for agent in agents]
    for agent, parent in queue:
        if agent.name not in named:
            named[agent.name], parents[agent.name] = agent, parent
            queue += [(each, agent.name) for each in agent.subagents]
        elif named[agent.name] is not agent:
            owners = " and of ".join(map(repr, filter(None, (parents[agent.name], parent))))
            where = f" See the subagents of {owners}." if owners else ""
            raise ConfigError(f"Two agents are named {agent.name!r}. Rename one.{where}")
    return named


def delegate_of(agent: AgentDefinition, groups: Collection[str]) -> list[DelegateToNamed]:
    """The `delegate` that lists the agent's sub-agents, if it has any. Bound first, it replaces the group's."""
    choices = {each.name: " ".join(each.description.split()) for each in agent.subagents}
    return [DelegateToNamed(choices)] if choices and "delegation" in groups else []


def groups_of(
    agent: AgentDefinition, config: ContextConfig, servers: Collection[str], *, child: bool = False
) -> tuple[str, ...]:
    """The groups that the agent binds in a mode. `servers` names the MCP servers, each of which is a group.

    A group that the mode lacks is an error, except in a `child` job, which does without it.
    """
    if agent.tool_groups is None:
        return config.tool_groups
    known = [*group_names(), *servers]
    for group in agent.tool_groups:
        if group not in known:
            raise ConfigError(f"Agent {agent.name!r}: {unknown('tool group', group, known)}")
        if group not in config.tool_groups and not child:
            raise ConfigError(
                f"Agent {agent.name!r} asks for the tool group {group!r}, which mode {config.mode!r} lacks. "
                f"Use another mode, or add it to AIRWING_MODES__{config.mode.upper()}__TOOL_GROUPS."
            )
    return tuple(group for group in config.tool_groups if group in agent.tool_groups)


ASSISTANT = AgentDefinition(
    DEFAULT_AGENT,
    instructions=(
        "You are a careful assistant that works on a task in the background, and ends by giving its answer. "
        "Use the tools that you have: plan longer work, look facts up rather than guess them, and note what you "
        "will need later. When you answer from documents, name their keys. If you cannot find something, say so."
    ),
)
