"""`TenantRecords`: tenants' settings, keys and spending, and the marks of an erasure, as calls to `lua/tenants/`."""

from __future__ import annotations

import secrets
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from ...records import Usage, log
from ...records.codec import dump, load
from ...records.tenants import SEPARATOR, ApiKey, ErasureReport, TenantInfo
from ...records.transitions import Ready
from ..celery_names import KEY_KIND, agent_list_name
from ..write_ids import write_id
from .keys import glob_escape
from .replies import NANO, parse_hash, usage_fields
from .scripts import BATCH_UNITS, Named, ScriptRunner, finish, millis, new_nonce, run, start_blocking
from .usage import model_call_arguments

ERASURE_LEASE_SECONDS = 30
"""An erasure that is not renewed for so long is taken over by a worker."""

_WHOLE_NUMBERS = ("max_running", "max_queued", "queued", "running", "waiting")
_NUMBERS = {"weight": float, "max_cost": float} | dict.fromkeys(_WHOLE_NUMBERS, int)
_TASKS = (b"purge:", b"children:", b"interrupt:", b"admit:")
_LISTS = ("agents", "modes", "shared_knowledge")


class TenantRecords:
    """The tenants' records in Redis. Each method is safe to repeat.

    With `create`, an unknown tenant is created. Without, it is refused as erased.
    """

    def __init__(self, connection: ScriptRunner) -> None:
        self._connection, self._keys = connection, connection.keys

    async def _run(self, script: str, tenant: str, rest: Sequence[str] = (), /, **named: Any) -> Any:
        return await run(self._connection, f"tenants/{script}", {"tenant": tenant, **named}, rest, replicated=True)

    async def enter(self, tenant: str, *, create: bool) -> None:
        """Raises Forbidden unless the tenant may write."""
        await self._run("enter", tenant, new_tenant=create and new_nonce())

    def enter_blocking(self, tenant: str, notebook: str | None = None, *, create: bool) -> None:
        named = {"tenant": tenant, "notebook": notebook, "new_tenant": create and new_nonce()}
        start_blocking(self._connection, "tenants/enter", named)

    async def set(self, tenant: str, settings: Mapping[str, Any], cleared: Sequence[str] = ()) -> Sequence[Ready]:
        """Returns the jobs that a higher cap admits."""
        named = {f"set:{name}": "\n".join(value) if name in _LISTS else value for name, value in settings.items()}
        return (await self._run("set", tenant, cleared, new_tenant=new_nonce(), **named))[0]

    async def read(self, tenant: str) -> TenantInfo:
        _, now, [found] = await run(self._connection, "tenants/read", {}, [tenant])
        return _parse_tenant(now, *found)

    def read_blocking(self, tenant: str) -> TenantInfo:
        _, _, now, [found] = start_blocking(self._connection, "tenants/read", {}, [tenant])
        return _parse_tenant(now, *found)

    async def all(self) -> list[TenantInfo]:
        """In the order of their names."""
        tenants: list[TenantInfo] = []
        while True:
            after = tenants[-1].name if tenants else None
            _, now, batch = await run(self._connection, "tenants/read", {"after": after})
            tenants += (_parse_tenant(now, *found) for found in batch)
            if len(batch) < BATCH_UNITS:
                return tenants

    async def any(self) -> bool:
        return bool(await self._connection.acall("EXISTS", self._keys("tenants")))

    def charge(self, tenant: str, model: str, usage: Usage) -> None:
        """Add a model call that no job made. It blocks."""
        named = {"tenant": tenant, "nonce": write_id(), **usage_fields(usage), **model_call_arguments([(model, usage)])}
        start_blocking(self._connection, "tenants/charge", named)

    async def cursor_secret(self) -> bytes:
        key = self._keys("shares")
        while not (secret := await self._connection.acall("HGET", key, "cursor_secret")):
            await self._connection.acall("HSETNX", key, "cursor_secret", secrets.token_hex(16))
        return secret

    # Keys

    async def add_key(self, key: ApiKey, digest: str) -> None:
        await self._run("add_key", key.tenant, id=key.id, digest=digest, record=dump(key), new_tenant=new_nonce())

    async def keys(self, tenant: str) -> list[ApiKey]:
        """Oldest first."""
        _, records = await run(self._connection, "tenants/read_keys", {"tenant": tenant})
        return sorted((load(ApiKey, record) for record in records), key=lambda key: key.created_at)

    async def find_key(self, digest: str) -> ApiKey | None:
        record = await self._connection.acall("HGET", self._keys("api-keys"), digest)
        return load(ApiKey, record) if record else None

    async def revoke_key(self, tenant: str, key_id: str) -> bool:
        return bool((await self._run("revoke_key", tenant, id=key_id))[1])

    # Erasure. `began`, the time of its start, tells one erasure from a later one of the same name.

    async def hold_erasure(
        self, tenant: str, began: str | None, counts: Mapping[str, int] | None = None
    ) -> tuple[str, float] | None:
        """Begin an erasure, or renew it and fill in its report. Returns `began` and its age. None if it has ended."""
        named: Named = {"began": began, "lease": millis(ERASURE_LEASE_SECONDS)}
        added = {f"count:{what}": count for what, count in (counts or {}).items()}
        _, start, *now = await self._run("begin_erasure", tenant, **named, **added)
        return (start.decode(), (now[0] - int(start)) / 1000) if start else None

    async def abandoned_erasure(self) -> tuple[str, str] | None:
        """Take over one whose lease has run out. Returns its tenant and `began`."""
        _, *found = await run(self._connection, "tenants/claim_erasure", {"lease": millis(ERASURE_LEASE_SECONDS)})
        return (found[0].decode(), found[1].decode()) if found else None

    async def cancel_jobs(self, tenant: str) -> None:
        after = None
        while after := (await self._run("cancel_jobs", tenant, after=after and after[0]))[1:]:
            pass

    async def drop_unused_lanes(self) -> None:
        for mode in (mode.decode() for mode in await self._connection.acall("SMEMBERS", self._keys("modes"))):
            named, cursor = {"mode": mode, "lists": self._keys(KEY_KIND, agent_list_name(mode, ""))}, 0
            while cursor := int((await run(self._connection, "tenants/drop_lanes", {**named, "cursor": cursor}))[1]):
                pass

    async def notebooks(self, tenant: str) -> list[str]:
        return [name.decode() for name in await self._connection.acall("SMEMBERS", self._keys("notebooks", tenant))]

    async def scan(self, tenant: str, kinds: Collection[str]) -> AsyncGenerator[tuple[str, str]]:
        """The kind and the qualified name of each of the tenant's keys of these kinds. It reads all of Redis's keys."""
        mark, cursor = f":{tenant}{SEPARATOR}", None
        pattern = "*".join(map(glob_escape, (self._keys.prefix, mark, "")))
        while cursor is None or int(cursor):
            cursor, keys = await self._connection.acall("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1_000)
            for key in (key.decode().removeprefix(self._keys.prefix) for key in keys):
                for kind in (kind for kind in kinds if key.startswith(kind + mark)):
                    yield kind, key[len(kind) + 1 :]

    async def unlink(self, kind: str, name: str) -> None:
        await self._connection.acall("UNLINK", self._keys(kind, name))

    async def finish_tasks(self) -> None:
        """Do what cancellations and deletions, whoever's they were, have left to the sweeps."""
        tasks = await self._connection.acall("ZRANGE", self._keys("deferred"), 0, -1)
        await finish(self._connection, [task for task in tasks if task.startswith(_TASKS)])

    async def garbage(self) -> list[str]:
        """Some scopes of deleted sessions, whoever's they were, whose files and notes are still to be dropped."""
        return [scope.decode() for scope in await self._connection.acall("SRANDMEMBER", self._keys("garbage"), 100)]

    async def announce_erasure(self) -> None:
        await self._connection.acall("PUBLISH", self._keys("signal", "erased"), "")

    async def end_erasure(self, tenant: str, began: str) -> ErasureReport | None:
        """None if another process has ended it."""
        fields = parse_hash((await self._run("end_erasure", tenant, began=began))[1])
        counts = {name[7:]: int(count) for name, count in fields.items() if name.startswith("erased:")}
        return ErasureReport(tenant=tenant, **counts) if fields else None


def _parse_tenant(now: int, name: bytes, flat: list[bytes], nanodollars: bytes | None) -> TenantInfo:
    fields = parse_hash(flat)
    known: dict[str, Any] = {field: parse(fields[field]) for field, parse in _NUMBERS.items() if field in fields}
    known |= {field: tuple(filter(None, fields[field].split("\n"))) for field in _LISTS if field in fields}
    period = "day" if fields.get("period") == "day" else "month"
    return TenantInfo(
        name=name.decode(),
        period=period,
        cost=int(nanodollars or 0) / NANO,
        period_ends_at=_end_of(period, log.moment(now)),
        erasing="erasing" in fields,
        created_at=log.moment(int(fields["created"])) if "created" in fields else None,
        **known,
    )


def _end_of(period: str, now: datetime) -> datetime:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return today + timedelta(1) if period == "day" else (today.replace(day=1) + timedelta(31)).replace(day=1)
