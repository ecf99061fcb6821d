"""What one worker serves: its agents and modes, checked before it takes a job."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, cast

from ..config import ContextConfig
from ..config.imports import import_module
from ..config.modes import PRESETS
from ..config.settings import Settings, check_spelling
from ..context.tokens import tools_tokens
from ..models import Model
from ..models.catalog import context_window
from ..models.resolve import resolve_among
from ..records import ConfigError
from ..records.errors import unknown
from ..tools import Tool
from ..tools.builtin.skill_folders import Skill, load_skills
from ..tools.catalog import expand
from ..tools.groups import group_names, group_tools, registered_groups
from ..tools.mcp.listing import prefix_of
from ..tools.mcp.registry import check_server
from ..tools.run.schema_size import schema_warning, warn_once
from ..tools.run.toolset import ToolSet
from ..tools.sandbox.service import SandboxService
from .definition import ASSISTANT, AgentDefinition, delegate_of, groups_of, skills_of, with_subagents
from .hooks.chain import Hook
from .hooks.checks import load_hooks

logger = logging.getLogger("airwing.worker")

NO_MODEL = (
    "No model is set. Set AIRWING_MODEL to one such as anthropic:NAME, openai:NAME or ollama:NAME, "
    "or to `offline` to try Airwing without one."
)


@dataclass(frozen=True)
class AgentRegistry:
    """The agents and modes that one worker serves."""

    settings: Settings
    agents: Mapping[str, AgentDefinition]
    modes: Mapping[str, ContextConfig]
    own_queue: str | None = None
    """Where set, the worker reads only this queue and is listed under its name, so it takes no other jobs."""
    _skills: dict[str, tuple[Skill, ...]] = field(default_factory=dict[str, tuple[Skill, ...]], repr=False)
    _hooks: dict[str, tuple[Hook, ...]] = field(default_factory=dict[str, tuple[Hook, ...]], repr=False)
    _sandbox: list[SandboxService] = field(default_factory=list[SandboxService], repr=False)

    @property
    def queues(self) -> tuple[str, ...]:
        return (self.own_queue,) if self.own_queue else tuple(self.modes)

    def named_model(self, agent: AgentDefinition, config: ContextConfig) -> str | Model | None:
        return agent.model or config.model or self.settings.model

    def model(self, agent: AgentDefinition, config: ContextConfig) -> Model:
        if not (model := self.named_model(agent, config)):
            raise ConfigError(NO_MODEL)
        return self.resolve(model)

    def fallback(self, agent: AgentDefinition) -> Model | None:
        model = agent.fallback_model or self.settings.fallback_model
        return self.resolve(model) if model else None

    def resolve(self, model: str | Model) -> Model:
        return resolve_among(model, self.settings.providers, self.settings.model_timeout_seconds)

    def skills(self, agent: AgentDefinition, config: ContextConfig) -> list[Skill]:
        """The agent's skills in a mode. The first call reads the mode's from disk, and may raise ConfigError."""
        if config.mode not in self._skills:
            try:
                self._skills[config.mode] = load_skills(config.skills)
            except ConfigError as error:
                raise ConfigError(f"AIRWING_MODES__{config.mode.upper()}__SKILLS: {error}") from None
        return skills_of(agent, self._skills[config.mode])

    def hooks(self, config: ContextConfig) -> tuple[Hook, ...]:
        """A mode's hooks. The first call imports them, and may raise ConfigError."""
        if config.mode not in self._hooks:
            self._hooks[config.mode] = load_hooks(config.hooks, f"AIRWING_MODES__{config.mode.upper()}__HOOKS")
        return self._hooks[config.mode]

    def sandbox_for(self, groups: Iterable[str]) -> SandboxService | None:
        """The worker's sandbox, if these groups have `code` and that is not the application's own group or server."""
        if "code" not in groups or "code" in (*self.settings.mcp, *registered_groups()):
            return None
        if not self._sandbox:
            self._sandbox.append(SandboxService(self.settings))
        return self._sandbox[0]

    def bound_groups(self, agent: AgentDefinition, config: ContextConfig) -> tuple[str, ...] | None:
        """The groups that the agent binds in a mode. None if it cannot run there, since the mode lacks one."""
        if not set(agent.tool_groups or ()) <= set(config.tool_groups):
            return None
        return groups_of(agent, config, self.settings.mcp)

    def schema_warning(self, agent: AgentDefinition, config: ContextConfig, mcp_tools: Sequence[Tool]) -> str | None:
        """A warning, if the schemas and skills in the agent's requests take too much of the mode's working limit."""
        groups = [group for group in groups_of(agent, config, self.settings.mcp) if group not in self.settings.mcp]
        skills = self.skills(agent, config)
        specs = ToolSet([*delegate_of(agent, groups), *mcp_tools, *agent.tools], groups, skills).specs
        window = self.settings.context_window or context_window(self.model(agent, config))
        return schema_warning(agent.name, config, window, tools_tokens(specs), skills)

    def delegation_warning(self, agent: AgentDefinition) -> str | None:
        """A warning, if the agent has sub-agents and no way to call them."""
        if not agent.subagents:
            return None
        problem = f"Agent {agent.name!r} has subagents, but no `delegate` tool to call them with."
        if agent.tool_groups is not None and "delegation" not in agent.tool_groups:
            return f"{problem} Add 'delegation' to its tool_groups."
        if not any("delegation" in config.tool_groups for config in self.modes.values()):
            return (
                f"{problem} No mode that is served here ({', '.join(self.modes)}) binds the group 'delegation'. "
                "Serve the mode navigator, or add the group to AIRWING_MODES__<NAME>__TOOL_GROUPS."
            )
        return None


def load_agents(settings: Settings) -> dict[str, AgentDefinition]:
    """The built-in agent, and those in the modules of `AIRWING_AGENTS`."""
    agents: list[AgentDefinition] = []
    if settings.agents and os.environ.get("DJANGO_SETTINGS_MODULE"):
        _set_up_django()
    for name in settings.agents:
        agents += _agents_in(vars(import_module(name, "AIRWING_AGENTS")).values())
    if settings.agents and not agents and not registered_groups():
        raise ConfigError(f"AIRWING_AGENTS names {', '.join(settings.agents)}, with no Agent(...) at the top level.")
    return by_name(agents)


def _set_up_django() -> None:
    """As a Celery worker does, so that the agents' modules can import models."""
    import_module(os.environ["DJANGO_SETTINGS_MODULE"], "DJANGO_SETTINGS_MODULE")
    try:
        import_module("django", "DJANGO_SETTINGS_MODULE").setup()
    except Exception as error:
        raise ConfigError(f"Cannot set Django up: {type(error).__name__}: {error}") from error


def by_name(agents: Iterable[AgentDefinition]) -> dict[str, AgentDefinition]:
    """The built-in agent, these agents and their sub-agents."""
    return {ASSISTANT.name: ASSISTANT, **with_subagents(agents)}


def _agents_in(values: Iterable[object]) -> Iterator[AgentDefinition]:
    # By `type`, since `isinstance` would make a lazy object, such as Django's settings, load itself.
    for value in values:
        if type(value) is dict:
            value = list(cast("dict[Any, object]", value).values())
        items = cast("Sequence[object]", value) if type(value) in (list, tuple) else [value]
        yield from (cast("AgentDefinition", item) for item in items if issubclass(type(item), AgentDefinition))


def load_registry(
    settings: Settings, modes: Sequence[str] = (), *, warn: bool = True, check_sandbox: bool = True
) -> AgentRegistry:
    """Raises ConfigError for anything that would fail every job: a misspelt name, a missing key, a broken module."""
    check_spelling()
    for name in settings.all_modes().keys() - PRESETS.keys():  # only a warning, since the name may be intended
        if (near := get_close_matches(name, PRESETS, 1, 0.8)) and near[0] not in name:
            logger.warning("AIRWING_MODES__%s makes a new mode. Did you mean to change %s?", name.upper(), near[0])
    agents = load_agents(settings)
    configs = [settings.mode_config(mode) for mode in modes or settings.mode or [settings.default_mode]]
    registry = AgentRegistry(settings, agents, {config.mode: config for config in configs})
    if (
        agents[ASSISTANT.name] is ASSISTANT
        and len(agents) > 1
        and not any(registry.named_model(ASSISTANT, config) for config in configs)
    ):
        del agents[ASSISTANT.name]  # the application's agents bring their own models
    for config in configs:
        _check_mode(config, agents.values(), settings)
        registry.hooks(config)
    for agent in agents.values():
        _check_agent(registry, agent)
        if warn and (warning := registry.delegation_warning(agent)):
            warn_once(warning)
        for config in configs if warn else ():
            groups = registry.bound_groups(agent, config)
            # An MCP server is not started before a worker forks, so an agent that has one is checked at its first job.
            known = groups is not None and settings.mcp.keys().isdisjoint(groups)
            if known and (warning := registry.schema_warning(agent, config, [])):
                warn_once(warning)
    if check_sandbox and (sandbox := registry.sandbox_for(g for config in configs for g in config.tool_groups)):
        sandbox.check_at_start()
    return registry


def _check_mode(config: ContextConfig, agents: Iterable[AgentDefinition], settings: Settings) -> None:
    servers, groups = [group for group in config.tool_groups if group in settings.mcp], [*group_names(), *settings.mcp]
    try:
        for group in config.tool_groups:
            if group not in groups:
                raise ConfigError(unknown("tool group", group, groups))
            if group in servers:
                check_server(group, settings.mcp[group])
        tools = [tool for group in config.tool_groups if group not in servers for tool in group_tools(group)]
    except ConfigError as error:
        raise ConfigError(f"Mode {config.mode!r}: {error}") from None
    # A misspelt name here would let the tool run without approval.
    known = {*groups, "search_tools", "load_skill", *(tool.name.lower() for tool in tools)}
    known |= {tool.name.lower() for agent in agents for tool in expand(cast("Any", agent.tools))}
    for name in config.needs_approval:
        if name.lower() not in known and not name.lower().startswith(tuple(map(prefix_of, servers))):
            raise ConfigError(f"Mode {config.mode!r} needs approval for what it lacks. {unknown('tool', name, known)}")


def _check_agent(registry: AgentRegistry, agent: AgentDefinition) -> None:
    groups_of(agent, ContextConfig(tool_groups=(*group_names(), *registry.settings.mcp)), registry.settings.mcp)
    try:
        for config in registry.modes.values():
            context_window(registry.model(agent, config))  # also loads the price table before the first job needs it
        registry.fallback(agent)
    except ConfigError as error:
        raise ConfigError(str(error) if agent is ASSISTANT else f"Agent {agent.name!r}: {error}") from None
    for config in registry.modes.values():
        registry.skills(agent, config)
