"""What remote embedding calls share with other processes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...loop_thread import LoopThread
from ...protocols.sessions import FleetOperations


@dataclass(frozen=True)
class Fleet:
    """The store that holds the rate limits, the loop that it is used on, and a way to add to the fleet's counts."""

    store: FleetOperations
    thread: LoopThread
    count: Callable[[Mapping[str, int]], None] | None
