"""Moves idle sessions to the archive, and deletes there what is due. Every worker that has a database runs this."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING

from ...records import ConfigError, StoreUnavailable
from ...stores.redis.checks import require_no_archive
from ...stores.redis.connection import RedisConnection

if TYPE_CHECKING:
    from ...stores.archive.archiver import Archiver

logger = logging.getLogger("airwing.archive")

IDLE_SECONDS = 1
FAULT_SECONDS = 30
BACKLOG_THREADS = 2


async def archive_in_background(archiver: Archiver) -> None:
    is_down = False
    while True:
        try:
            await _work_until_done(archiver)
        except (StoreUnavailable, ConfigError) as error:
            if not is_down:
                logger.warning("Archiving waits, and sessions stay in Redis. %s", error)
            is_down = True
        except Exception:
            logger.exception("Archiving failed, and will be tried again.")
            await asyncio.sleep(FAULT_SECONDS)
            continue
        else:
            if is_down:
                logger.warning("Archiving goes on.")
            is_down = False
        await asyncio.sleep(IDLE_SECONDS)


async def _work_until_done(archiver: Archiver) -> None:
    """A backlog gets several threads, so that one reads from Redis while another waits for the database."""

    async def drain() -> None:
        while await asyncio.to_thread(archiver.work):
            pass

    if await asyncio.to_thread(archiver.work):
        for result in await asyncio.gather(*(drain() for _ in range(BACKLOG_THREADS)), return_exceptions=True):
            if result:
                raise result


def prepare_archive(archiver: Archiver | None, connection: RedisConnection) -> None:
    """Before a worker takes jobs. Raises ConfigError if it lacks the namespace's archive, but not if that is down."""
    if not archiver:
        require_no_archive(connection)
        return
    try:
        archiver.prepare()
    except StoreUnavailable as error:
        logger.warning("Starting without the archive. %s", error)
