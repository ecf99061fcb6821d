"""Passing a job's prompt through its `on_input` hooks, and erasing the one that was submitted."""

from __future__ import annotations

from dataclasses import replace

from ...records.transitions import JobInput, Lease, StoredJob
from ...stores.outages import retry_on_outage
from ...stores.protocols.inputs import require_input_rewriter
from ...stores.protocols.sessions import SessionStore
from ...stores.queue.submission import title_of
from ..hooks.failures import HookStop
from ..hooks.guard import Guard


async def check_prompt(guard: Guard, store: SessionStore, lease: Lease, job: StoredJob, given: JobInput) -> JobInput:
    """The input to log. Raises HookStop, NoThread, or ConfigError if the store could not erase the original."""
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
