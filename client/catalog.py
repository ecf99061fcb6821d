"""The catalog: the agents and modes that a job can be submitted to, from what the live workers advertise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..records import WorkerInfo
from ..records.transitions import DEFAULT_AGENT
from ..stores.backend import Backend
from .tenant import tenant_records


@dataclass(frozen=True)
class CatalogAgent:
    """An agent that a live worker has.

    `modes` are those in which a worker can run it now. `tool_groups` is null unless it narrows its mode's.
    """

    name: str
    description: str
    modes: tuple[str, ...]
    tool_groups: tuple[str, ...] | None


@dataclass(frozen=True)
class CatalogMode:
    """A mode that a live worker serves, that the settings define, or that the tenant has been given.

    `tool_groups` are the newest worker's, or else the settings'. They are null if neither says.
    """

    name: str
    tool_groups: tuple[str, ...] | None
    served: bool


@dataclass(frozen=True)
class Catalog:
    """Agents and modes by name, and those that a job in a new session gets if it names none."""

    agents: list[CatalogAgent]
    modes: list[CatalogMode]
    default_agent: str
    default_mode: str


async def read_catalog(backend: Backend) -> Catalog:
    """For a tenant's backend, only what that tenant may submit to."""
    account = await tenant_records(backend.fleet).read(backend.tenant) if backend.tenant else None
    live = [worker for worker in await backend.fleet.stores.sessions.workers() if not worker.draining]
    workers = sorted(live, key=lambda worker: worker.started_at)  # so that in a deploy, the newest has the last word
    served = {mode for worker in workers for mode in _modes_of(worker)}
    groups = {mode: config.tool_groups for mode, config in backend.settings.all_modes().items()}
    groups |= {mode: w.mode_groups[mode] for w in workers for mode in w.modes if mode in w.mode_groups}
    modes = sorted({*served, *groups} if not account or account.modes is None else account.modes)
    allowed = account.agents if account else None
    names = sorted({name for worker in workers for name in worker.agents if allowed is None or name in allowed})
    agents = (_agent(name, [worker for worker in workers if name in worker.agents], modes) for name in names)
    return Catalog(
        [agent for agent in agents if agent.modes],
        [CatalogMode(mode, groups.get(mode), mode in served) for mode in modes],
        DEFAULT_AGENT,
        backend.settings.default_mode,
    )


def _modes_of(worker: WorkerInfo) -> list[str]:
    """The worker of `airwing run` is listed under a private queue, which is no mode."""
    return [mode for mode in worker.modes if mode in worker.mode_groups or not worker.mode_groups]


def _agent(name: str, workers: Sequence[WorkerInfo], modes: Collection[str]) -> CatalogAgent:
    runs_in = {
        mode
        for worker in workers
        for mode in _modes_of(worker)
        if mode in modes and {*worker.agent_groups.get(name, ())} <= {*worker.mode_groups.get(mode, ())}
    }
    newest = workers[-1]
    return CatalogAgent(name, newest.descriptions.get(name, ""), tuple(sorted(runs_in)), newest.agent_groups.get(name))
