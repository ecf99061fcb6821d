"""Choosing a job's hooks, and passing its prompt through them."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from ...records import ConfigError
from ...records.transitions import JobInput, Lease, StoredJob
from ...stores.outages import retry_on_outage
from ...stores.protocols.inputs import require_input_rewriter
from ...stores.protocols.sessions import SessionStore
from ...stores.queue.submission import title_of
from ...tools.run.threads import JobThreads
from ..definition import around_of, output_of
from ..hooks.chain import Hook, HookContext
from ..hooks.failures import HookStop
from ..hooks.guard import Guard
from ..loop.children import is_clone
from ..registry import AgentRegistry


def job_guard(
    registry: AgentRegistry, job: StoredJob, threads: JobThreads, progress: Callable[[str, str], None]
) -> Guard:
    """The mode's hooks, then those of the job's ancestors, and then its agent's. Raises ConfigError."""
    info, agent = job.info, registry.agents[job.info.agent]
    of_mode, inherited = registry.hooks(registry.modes[info.mode]), list[Hook]()
    for name in reversed(job.spec.guarded_by):
        if name not in registry.agents:
            raise ConfigError(f"The hooks of agent {name!r} cover this sub-agent, and this worker lacks that agent.")
        inherited += registry.agents[name].hooks
    # An agent's `on_output` is written for its own type of output, and a clone answers in text.
    for_output = [*of_mode, *(() if is_clone(job) and output_of(agent) else agent.hooks)]
    hooks = [*of_mode, *inherited, *agent.hooks]
    ctx = HookContext(
        job_id=info.id,
        session=info.session,
        agent=info.agent,
        mode=info.mode,
        metadata=deepcopy(info.metadata) if hooks else info.metadata,
        tenant=info.tenant,
        replay=job.spec.replay is not None,
        parent=info.parent,
        _progress=progress,
    )
    return Guard(_distinct(hooks), _distinct(for_output), ctx, threads, around_of(agent))


def _distinct(hooks: list[Hook]) -> list[Hook]:
    return list({id(hook): hook for hook in hooks}.values())


async def check_prompt(guard: Guard, store: SessionStore, lease: Lease, job: StoredJob, given: JobInput) -> JobInput:
    """The input to log. A prompt that changes replaces the stored one. Raises HookStop, NoThread or ConfigError."""
    if not guard.input_hooks or given.checked:
        return given
    rewriter, changes = require_input_rewriter(store), list[str]()

    async def rewrite(*, checked: bool) -> JobInput:
        changed, spec = (
            replace(given, prompt=changes[-1], checked=checked),
            replace(job.spec, title=title_of(changes[-1])),
        )
        await retry_on_outage(lambda: rewriter.rewrite_input(lease, changed, spec))
        return changed

    try:
        await guard.check_input(given.prompt, "prompt", on_change=changes.append)
    except HookStop:
        if changes:  # one hook removed something, and a later one stopped the job
            await rewrite(checked=False)
        raise
    return await rewrite(checked=True) if changes else given
