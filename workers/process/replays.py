"""Opening a replay: its recording, and how far it has got in that."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from ...records import ConfigError, NotFound
from ...records.transitions import Claim
from ...stores.bundle import Stores
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import read_all
from ...stores.queue.recordings import Recording, read_record
from ..loop.journal import Journal
from ..loop.playback import Playback


async def open_replay(stores: Stores, claim: Claim, journal: Journal) -> tuple[Claim, Playback]:
    """The claim with the original's metadata, and a playback that follows the journal. Raises ConfigError."""
    job = claim.job
    if not (spec := job.spec.replay):
        raise ConfigError("An older client added this job to a replay's session, where no tool may run for real.")
    try:
        recording = await retry_on_outage(lambda: asyncio.to_thread(read_record, stores.blobs, spec.scope, Recording))
    except NotFound as error:
        raise ConfigError(str(error)) from None
    playback = Playback(recording, is_child=bool(job.info.parent))
    if job.first:
        for event in await retry_on_outage(lambda: read_all(stores.sessions, job.scope, job.first - 1, claim.position)):
            playback.apply(event)
    journal.listeners.append(playback.apply)
    return replace(claim, job=replace(job, info=replace(job.info, metadata=spec.metadata))), playback
