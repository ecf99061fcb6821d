"""Whether settings would strand data, by naming another store than the one that holds it."""

from __future__ import annotations

import logging
import time
from contextlib import suppress

from ...records import AirwingError, ConfigError, StoreUnavailable
from ...records.errors import StoreFull
from ..bundle import SQL, require_archive
from .locations import KINDS, REDIS, Kind, Locations, describe, is_own, is_sql
from .movers import MOVERS

logger = logging.getLogger("airwing.worker")

TRUST_SECONDS = 1.0
"""How long a process relies on what it last read in the record."""


def wait_for_other_processes() -> None:
    """After this, every process has to read the record again before it uses a store."""
    time.sleep(1.25 * TRUST_SECONDS)


def other_locations(wanted: str, current: str | None, moving: str | None) -> list[str]:
    """The stores besides `wanted` that may hold data."""
    # Version 0.1 kept no record. Its data is in the user's own store if they name one, and else in Redis.
    current = current or (wanted if is_own(wanted) else REDIS)
    return [location for location in (current, moving) if location and location != wanted]


def stranded(locations: Locations, kind: Kind, wanted: str) -> str | None:
    """What would be stranded and what to do, or None if every other store is empty. Changes nothing."""
    current, moving = locations.record.read(kind)
    for other in other_locations(wanted, current, moving):
        try:
            if (kind, other) == ("files", REDIS):  # some may have moved on to the archive
                require_archive(locations.connection, locations.settings, locations.database)
            if MOVERS[kind](locations.open(kind, other)).is_empty():
                continue
            doubt = ""
        except AirwingError as error:
            if other == REDIS and isinstance(error, StoreUnavailable):
                raise
            doubt = f" Whether there are any could not be checked: {error}"
        if moving:
            return f"The {kind} are partly moved to {describe(moving)}. Run `airwing migrate` to finish.{doubt}"
        return (
            f"This namespace's {kind} are in {describe(other)}, but the settings name {describe(wanted)}. "
            f"Change the settings back, or stop the workers and run `airwing migrate` with the new ones.{doubt}"
        )
    return None


def require_nothing_stranded(locations: Locations) -> None:
    """A worker's start-up check. Raises ConfigError, or else records the stores that the settings name."""
    try:
        if locations.record.is_locked():
            raise ConfigError("`airwing migrate` is running. Start workers once it has finished.")
        wanted: dict[Kind, str] = {kind: location for kind in KINDS if (location := _checked(locations, kind))}
        with suppress(StoreFull):  # a full Redis needs workers, to expire sessions. The next one records it
            _record(locations, wanted)
    finally:
        locations.close()  # Celery may fork next


def _checked(locations: Locations, kind: Kind) -> str | None:
    """The location that the settings name. None if that is a database which is down."""
    locations.check_settings(kind)
    try:
        wanted = locations.wanted(kind)
    except StoreUnavailable as error:
        current, _ = locations.record.read(kind)
        if stranded(locations, kind, SQL) if current is None else not is_sql(current):
            raise  # the settings have changed, and that cannot be checked or recorded now
        # Jobs that need no database can run, and the guard checks it once it is back.
        logger.warning("Starting without the %s. %s", kind, error)
        return None
    if problem := stranded(locations, kind, wanted):
        raise ConfigError(problem)
    return wanted


def _record(locations: Locations, wanted: dict[Kind, str]) -> None:
    record, paused = locations.record, dict[Kind, str]()
    for kind, location in wanted.items():
        current, moving = record.read(kind)
        if others := other_locations(location, current, moving):
            # The old store is empty, but another process may be about to write to it. Stop those, and look again.
            record.begin_move(kind, others[0], location)
            paused[kind] = others[0]
        elif current is None:
            record.set_if_absent(kind, location)
    if paused:
        wait_for_other_processes()
    for kind, old in paused.items():
        if stranded(locations, kind, wanted[kind]):
            raise ConfigError(f"Some {kind} have just been stored in {describe(old)}. Run `airwing migrate`.")
        record.settle(kind, wanted[kind])
