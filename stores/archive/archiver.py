"""`Archiver`: the archive's background work, which every worker does a share of."""

from __future__ import annotations

import logging

from . import cleanup
from .archive import Archive
from .mover import Mover, ReleasedWorkerIsLive
from .recovery import catch_up

logger = logging.getLogger("airwing.archive")


class Archiver:
    """Every method blocks, and raises StoreUnavailable while Redis or the database is down."""

    def __init__(self, archive: Archive, after_seconds: float) -> None:
        self._archive, self._mover = archive, Mover(archive, after_seconds)
        self._warned = False

    def prepare(self) -> None:
        """Raise ConfigError if the database is the wrong one, and else catch Redis up with it."""
        while catch_up(self._archive, self._archive.attach().revision):
            pass

    def erase_tenant(self, tenant: str) -> None:
        cleanup.erase_tenant(self._archive, tenant)

    def work(self) -> bool:
        """Do one batch of each kind of work that is due. Returns whether there may be more."""
        archive = self._archive
        # Until Redis has caught up, it would give out revisions that are taken, and take rows for orphans.
        if catch_up(archive, (state := archive.attach()).revision):
            return True
        more = [
            cleanup.collect_due(archive, state.millis),
            cleanup.expire_due(archive, state.millis),
            archive.script("archive/scan")[0],
        ]
        try:
            return self._mover.move_batch()[1] or any(more)
        except ReleasedWorkerIsLive as reason:
            if not self._warned:
                logger.warning("%s", reason)
            self._warned = True
            return any(more)
