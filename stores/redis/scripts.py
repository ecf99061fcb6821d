"""Assembles and calls the session scripts. `lua/sessions/prelude.lua` gives the calling convention."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

from ...records import StoreUnavailable, bounds, tenants
from ...records.transitions import Ready
from ..protocols import progress, scheduler, sessions
from ..protocols.refusals import refusal
from .connection import Argument, Script, newer_format
from .keys import Keys

Named = Mapping[str, Argument | bool | None]

BATCH_UNITS = 100
"""The work of one script, in jobs, messages or events: 5 to 10 ms."""
BYTES_PER_UNIT = 16 << 10
LARGE_EVENT_BYTES = 64 << 10
DEFERRED_SECONDS = 1
"""How long sweeps leave a deferred task to the caller that began it."""
ABANDONED_FORK_SECONDS = 60
RESTORER_SECONDS = 5
"""How long a restore that has stalled keeps others from taking over."""
MAX_ROSTERS = 100
"""A tenant that has ready jobs in this many lanes can submit to no further agent that no worker has had."""

_CONSTANTS = {
    "BATCH_UNITS": BATCH_UNITS,
    "BYTES_PER_UNIT": BYTES_PER_UNIT,
    "LARGE_EVENT_BYTES": LARGE_EVENT_BYTES,
    "DEFERRED_MILLIS": DEFERRED_SECONDS * 1000,
    "ABANDONED_FORK_MILLIS": ABANDONED_FORK_SECONDS * 1000,
    "RESTORER_MILLIS": RESTORER_SECONDS * 1000,
    "MAX_JOBS_PER_SESSION": bounds.MAX_JOBS_PER_SESSION,
    "MAX_UNREAD_MESSAGES": bounds.MAX_UNREAD_MESSAGES,
    "MAX_MESSAGE_KEYS": bounds.MAX_MESSAGE_KEYS,
    "SLOT_WAIT_MICROS": bounds.SLOT_WAIT_SECONDS * 1_000_000,
    "RESERVATION_MILLIS": sessions.RESERVATION_SECONDS * 1000,
    "REPUBLISH_FIRST": sessions.REPUBLISH_SECONDS[0] * 1000,
    "REPUBLISH_LAST": sessions.REPUBLISH_SECONDS[1] * 1000,
    "REDELIVERY_MILLIS": sessions.REDELIVERY_SECONDS * 1000,
    "FEED_MILLIS": sessions.FEED_SECONDS * 1000,
    "FEED_LENGTH": sessions.FEED_LENGTH,
    "SWEEP_BATCH": sessions.SWEEP_BATCH,
    "MAX_OVERDUE": sessions.MAX_OVERDUE,
    "KEPT_PROGRESS_BATCHES": progress.KEPT_BATCHES,
    "AGEING_MILLIS": scheduler.AGEING_SECONDS * 1000,
    "AGEING_TURN": scheduler.AGEING_TURN,
    "SCHEDULER_MILLIS": scheduler.SCHEDULER_SECONDS * 1000,
    "BACKLOG_SAMPLE": scheduler.BACKLOG_SAMPLE,
    "MAX_KEYS": tenants.MAX_KEYS,
    "MAX_CONSUMERS": tenants.MAX_CONSUMERS,
    "MAX_ROSTERS": MAX_ROSTERS,
}
# The shared files that go between the prelude and a script.
_TENANTS = ("shares", "lanes", "tenants")
_LIFECYCLE = (*_TENANTS, "reservations", "inheritance", "inbox", "pending", "lifecycle")
_MOVES = (*_LIFECYCLE, "purge", "moves")
_INCLUDES = {
    "read_job": ("inbox",),
    "read_inbox": ("inbox",),
    "list_jobs": ("inbox", "job_filters"),
    "find_jobs": ("inbox", "job_filters"),
    "read_jobs": ("inbox",),
    "list_pending": ("inbox", "pending"),
    "index_pending": ("shares", "lanes", "pending"),
    "list_sessions": ("session_info",),
    "index_forks": ("session_info",),
    "read_session": ("inheritance",),
    "submit": (*_LIFECYCLE, "allowed", "schedules/ticks"),
    "cancel": _LIFECYCLE,
    "send": _LIFECYCLE,
    "decide": _LIFECYCLE,
    "resolve": _LIFECYCLE,
    "fork": (*_LIFECYCLE, "session_info"),
    "import": (*_LIFECYCLE, "session_info"),
    "claim": (*_LIFECYCLE, "standing", "own_agents", "lease"),
    "claim_next": (*_LIFECYCLE, "standing", "own_agents", "lease"),
    "backlog": ("shares", "lanes", "own_agents"),
    "read_backlog": ("shares", "lanes"),
    "admit": (*_TENANTS, "reservations", "budgets"),
    "withdraw": ("shares", "lanes", "reservations"),
    "pace": ("shares", "lanes", "reservations"),
    "commit": (*_LIFECYCLE, "standing", "daily_usage"),
    "delete": ("purge",),
    "archived_serial": _LIFECYCLE,
    "archive/claim": (*_LIFECYCLE, "session_info"),
    "archive/read": ("inbox",),
    **{f"archive/{name}": _MOVES for name in ("drop", "drop_files", "restore", "expire", "forget_jobs", "adopt")},
    "sweep": (*_MOVES, "resume", "budgets", "waitlists"),
    "next_batch": (*_MOVES, "resume"),
    "set_group": (*_LIFECYCLE, "purge"),
    **{f"tenants/{name}": _TENANTS for name in ("enter", "read", "add_key", "drop_lanes")},
    "tenants/charge": (*_TENANTS, "daily_usage"),
    **{f"schedules/{name}": ("schedules/ticks",) for name in ("pause", "resume", "skip")},
    "schedules/save": (*_TENANTS, "inheritance", "allowed", "schedules/ticks"),
    "tenants/set": _LIFECYCLE,
    "tenants/cancel_jobs": _LIFECYCLE,
    **{f"webhooks/{name}": ("webhooks/deliveries",) for name in ("poll", "add", "exchange", "read", "resend")},
    **{f"webhooks/{name}": ("webhooks/deliveries",) for name in ("delete", "erase", "prune")},
    "webhooks/read_changes": ("inbox", "webhooks/deliveries"),
}


class ScriptRunner(Protocol):
    """What the session store needs of a Redis: a `RedisConnection`, or a `FakeConnection` in this process."""

    keys: Keys

    def eval(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument]) -> Any: ...

    async def aeval(self, script: Script, arguments: Sequence[Argument], *, replicated: bool = False) -> Any: ...

    def call(self, *command: Argument) -> Any: ...

    async def acall(self, *command: Argument) -> Any: ...


def new_nonce() -> str:
    return secrets.token_hex(10)


def millis(seconds: float | None) -> int | None:
    return None if seconds is None else math.ceil(seconds * 1000)


@cache
def _script(name: str) -> Script:
    parts = ("prelude", *_INCLUDES.get(name, ()), name)
    return Script(*(part if "/" in part else f"sessions/{part}" for part in parts), constants=_CONSTANTS)


async def run(
    connection: ScriptRunner, name: str, named: Named, rest: Iterable[Argument] = (), *, replicated: bool = False
) -> Any:
    """Run a script and the tasks that it defers. Returns the jobs made ready, followed by the script's other results.

    Raises its refusal.
    """
    ready, deferred, *results = await start(connection, name, named, rest, replicated=replicated)
    if deferred:
        ready += (await finish(connection, deferred))[0]
    return [ready, *results]


async def start(
    connection: ScriptRunner, name: str, named: Named, rest: Iterable[Argument] = (), *, replicated: bool = False
) -> Any:
    """Run one script. Returns the jobs that it made ready, the tasks that it deferred, and its other results."""
    return _unpack(await connection.aeval(_script(name), _arguments(connection, named, rest), replicated=replicated))


def start_blocking(connection: ScriptRunner, name: str, named: Named, rest: Iterable[Argument] = ()) -> Any:
    return _unpack(connection.eval(_script(name), (), _arguments(connection, named, rest)))


async def finish(connection: ScriptRunner, deferred: Sequence[Argument]) -> tuple[list[Ready], list[bytes]]:
    """Run deferred tasks to their end. Returns the jobs made ready, and the scopes of the sessions deleted."""
    ready: list[Ready] = []
    scopes: list[bytes] = []
    with suppress(StoreUnavailable):  # the call has taken effect, and sweeps do the rest
        while deferred:
            more_ready, deferred, more_scopes = await start(connection, "next_batch", {}, deferred)
            ready += more_ready
            scopes += more_scopes
    return ready, scopes


def _arguments(connection: ScriptRunner, named: Named, rest: Iterable[Argument]) -> list[Argument]:
    """None and False are left out, so that Lua sees nil."""
    pairs: list[Argument] = []
    for name, value in named.items():
        if value is not None and value is not False:
            pairs += (name, 1 if value is True else value)
    return [connection.keys.prefix, len(pairs) // 2, *pairs, *rest]


def _unpack(reply: list[Any]) -> list[Any]:
    if reply[0] == b"ok":
        return [[_ready(*job) for job in reply[1]], *reply[2:]]
    if reply[0] == b"newer_format":
        raise newer_format(reply[1].decode())
    raise refusal(reply[0].decode(), reply[1].decode())


def _ready(job_id: bytes, mode: bytes, rank: int, time: int, agent: bytes | None) -> Ready:
    return Ready(job_id.decode(), mode.decode(), rank, time, agent.decode() if agent else None)
