"""Adding to the fleet's counts from a process that sends no heartbeat."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain

from ..write_ids import write_id
from .connection import RedisConnection, Script

_ADD = Script("counts/add")


def add_counts(connection: RedisConnection, counts: Mapping[str, int]) -> None:
    # Marked like a booking of `pace`, under a name that no model has.
    keys = connection.keys("counts"), connection.keys("pace", f" {write_id()}")
    connection.eval(_ADD, keys, list(chain.from_iterable(counts.items())))
