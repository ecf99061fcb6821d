"""`ScheduleRecords`: the stored schedules, as calls to `lua/schedules/`."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ...records import ConfigError, Page, log
from ...records.codec import clean_text, dump, load
from ...records.schedules import MAX_SCHEDULES, MAX_TENANT_SCHEDULES, ScheduleInfo
from ...records.tenants import SEPARATOR, qualify, split_name
from ...records.transitions import DEFAULT_AGENT, Tick
from .replies import parse_hash
from .scripts import Named, ScriptRunner, millis, new_nonce, run

CLAIM_SECONDS = 5
"""How long other workers leave a due schedule to the one that took it. This saves work: a race would do no harm."""

StoredFile = str | dict[str, Any]
"""A text, or else `base64` and `media_type`, with `text` and `has_text` if the bytes are not the text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    """What a schedule submits, and when. It is part of the stored format."""

    prompt: str
    cron: str
    timezone: str
    options: dict[str, Any]
    default_mode: str
    """With `default_retention`, the settings of the client that made the schedule."""
    default_retention: float
    files: dict[str, StoredFile] = field(default_factory=dict[str, StoredFile])
    """They are stored apart, so that a listing does not read them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DueSchedule:
    """A schedule whose next tick, `at`, has come. Times are Redis's, in milliseconds."""

    stored_name: str
    revision: str
    definition: Definition
    at: int
    now: int

    @property
    def tenant(self) -> str | None:
        return split_name(self.stored_name)[0]

    @property
    def name(self) -> str:
        return split_name(self.stored_name)[1]


@dataclass(frozen=True)
class ScheduleRecords:
    """The schedules of one tenant, or the operator's. Each method is safe to repeat."""

    _connection: ScriptRunner
    _tenant: str | None = None
    _create: bool = False
    _known_modes: Collection[str] = ()

    def within(self, tenant: str, *, create: bool, known_modes: Collection[str] = ()) -> ScheduleRecords:
        """With `create`, saving a schedule creates the tenant if it is unknown. `known_modes` is as for a submit."""
        return ScheduleRecords(self._connection, tenant, create, known_modes)

    async def _change(self, script: str, name: str, named: Named, *rest: bytes | str) -> Any:
        named = {"name": qualify(self._tenant, name), "new_revision": new_nonce(), **named}
        return await run(self._connection, f"schedules/{script}", named, rest, replicated=True)

    async def now(self) -> int:
        return (await run(self._connection, "schedules/read", {}))[1]

    async def save(
        self, name: str, definition: Definition, next_after: Callable[[int], int], revision: str | None = None
    ) -> bool:
        """Make or replace a schedule, whose ticks `next_after` gives. If they are as before, it keeps its next one.

        With `revision`, it does nothing and returns False if the schedule has changed since that was read.
        """
        options = definition.options
        inherits = "session" in options  # so only a tick can tell which agent and mode its job gets
        named = {
            "revision": revision,
            "timing": _timing(definition.cron, definition.timezone),
            "agent": options.get("agent", None if inherits else DEFAULT_AGENT),
            "mode": options.get("mode", "" if inherits else definition.default_mode).lower() or None,
            "known_modes": "\n".join(self._known_modes),
            "new_tenant": self._create and new_nonce(),
            "most": MAX_SCHEDULES,
            "most_of_tenant": MAX_TENANT_SCHEDULES,
        }
        parts, after = (dump(definition, exclude={"files"}), json.dumps(definition.files)), await self.now()
        while True:
            _, saved, *taken = await self._change("save", name, {**named, "first": next_after(after)}, *parts)
            if not taken:
                return bool(saved)
            [after] = taken

    async def pause(self, name: str) -> None:
        await self._change("pause", name, {})

    async def resume(self, seen: ScheduleInfo, first: int) -> bool:
        """False if its times have changed since `seen`, so that `first` may be no tick of it."""
        named = {"timing": _timing(seen.cron, seen.timezone), "first": first}
        return bool((await self._change("resume", seen.name, named))[1])

    async def delete(self, name: str) -> None:
        await self._change("delete", name, {})

    async def read(self, name: str) -> ScheduleInfo:
        _, _, row = await run(self._connection, "schedules/read", {"name": qualify(self._tenant, name)})
        return _parse(*row)

    async def definition(self, name: str) -> tuple[Definition, str]:
        """A schedule's definition with its files, and its revision."""
        named = {"name": qualify(self._tenant, name), "files": 1}
        _, _, (_, flat), files = await run(self._connection, "schedules/read", named)
        fields = parse_hash(flat)
        return replace(load(Definition, fields["definition"]), files=json.loads(files)), fields["revision"]

    async def page(self, cursor: str | None, limit: int) -> Page[ScheduleInfo]:
        """By name. The operator gets every tenant's, each under its qualified name, which is the cursor too."""
        own = qualify(self._tenant, "")
        named = {"after": own + (cursor or ""), "before": own and own[:-1] + chr(ord(SEPARATOR) + 1), "limit": limit}
        _, rows, more = await run(self._connection, "schedules/list", named)
        return Page((_parse(*row) for row in rows), rows[-1][0].decode().removeprefix(own) if more else None)

    # For workers

    async def claim_due(self) -> list[DueSchedule]:
        """A batch of all tenants' due schedules, the longest due first."""
        _, now, rows = await run(self._connection, "schedules/claim", {"lease": millis(CLAIM_SECONDS)})
        return [
            DueSchedule(
                stored_name=name.decode(),
                revision=revision.decode(),
                definition=replace(load(Definition, definition), files=json.loads(files)),
                at=int(due),
                now=now,
            )
            for name, (revision, due, definition, files) in rows
        ]

    async def skip(self, tick: Tick, error: str) -> None:
        await run(self._connection, "schedules/skip", {**tick_arguments(tick), "error": clean_text(error)})


def tick_arguments(tick: Tick | None) -> Named:
    """As `lua/schedules/ticks.lua` reads them."""
    if not tick:
        return {}
    step = {"tick": tick.at, "following": tick.following, "missed": tick.missed}
    return {"schedule": tick.schedule, "revision": tick.revision, "new_revision": new_nonce(), **step}


def schedules_of(store: object) -> ScheduleRecords | None:
    """Looks at the class, so that a wrapper which forwards unknown names is not bypassed."""
    records = hasattr(type(store), "schedules") and cast("Any", store).schedules
    return records if isinstance(records, ScheduleRecords) else None


def require_schedules(store: object) -> ScheduleRecords:
    if not (records := schedules_of(store)):
        kind = type(store).__name__
        raise ConfigError(f"Schedules need Airwing's own session store or a subclass of it, not {kind}.")
    return records


def _timing(cron: str, timezone: str) -> str:
    return f"{cron} {timezone}"


def _parse(stored_name: bytes, flat: list[bytes]) -> ScheduleInfo:
    fields, (tenant, name) = parse_hash(flat), split_name(stored_name.decode())
    definition = load(Definition, fields["definition"])
    return ScheduleInfo(
        name=name,
        tenant=tenant,
        prompt=definition.prompt,
        cron=definition.cron,
        timezone=definition.timezone,
        options=definition.options,
        paused="due" not in fields,
        next_at=log.moment(int(fields["due"])) if "due" in fields else None,
        created_at=log.moment(int(fields["created"])),
        jobs=int(fields.get("jobs", 0)),
        missed=int(fields.get("missed", 0)),
        skipped=int(fields.get("skipped", 0)),
        last_at=log.moment(int(fields["last"])) if "last" in fields else None,
        last_job=fields.get("job"),
        last_error=fields.get("error"),
    )
