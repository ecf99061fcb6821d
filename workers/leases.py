"""Keeping a worker's leases, from a thread of its own so that a busy event loop loses none."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable

from ..records import StoreUnavailable, WorkerInfo
from ..stores.sessions import SessionStore
from .runner import Runner

logger = logging.getLogger("airwing.worker")

_LONGEST_BEAT_SECONDS = 2


class LeaseKeeper:
    def __init__(self, store: SessionStore, runner: Runner, describe: Callable[[], WorkerInfo], seconds: float) -> None:
        self.beat_seconds = min(seconds / 4, _LONGEST_BEAT_SECONDS)
        self._store, self._runner, self._describe, self._seconds = store, runner, describe, seconds
        self._due = threading.Event()
        self._renewing = threading.Lock()
        self._stopped = False

    def renew_now(self) -> None:
        self._due.set()

    async def keep(self, worker_id: str) -> None:
        """Until cancelled. A revoked lease is signalled, so that its job stops at once."""
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._beat, args=(loop,), name="airwing-leases", daemon=True).start()
        try:
            with self._store.watch(f"worker:{worker_id}") as watch:
                while True:
                    if await watch.wait():
                        self.renew_now()
        finally:
            self._stopped = True
            self.renew_now()

    def join(self) -> None:
        """After `keep` has ended: wait for a renewal under way, which would list the worker as live again."""
        with self._renewing:
            return

    def _beat(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            with self._renewing:
                if self._stopped:
                    return
                self._due.clear()
                self._renew(loop)
            self._due.wait(self.beat_seconds)

    def _renew(self, loop: asyncio.AbstractEventLoop) -> None:
        held = self._runner.held.copy()
        try:
            leases = [holding.lease for holding in held.values()]
            for token in self._store.renew(self._describe(), self._seconds, leases, {}):
                loop.call_soon_threadsafe(held[token].interrupt)
        except StoreUnavailable as error:
            logger.debug("Leases were not renewed. %s", error)
        except Exception:
            logger.exception("Leases were not renewed.")
