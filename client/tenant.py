"""The operator's handle on a tenant: its settings, its keys and its erasure."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypedDict, cast, get_args

from ..records import ApiKey, Conflict, ErasureReport, InvalidInput, TenantInfo, bounds
from ..records.errors import unknown
from ..records.tenants import MAX_LISTED_NAMES, SCOPES, WEIGHTS, Period, check_tenant
from ..records.usage import check_positive
from ..stores.backend import Backend
from ..stores.tenants.sessions import operators_alone
from ..stores.tenants.stores import TenantStores, require_tenants
from .blocking import Blocking, blocking

if TYPE_CHECKING:
    from ..stores.redis.tenants import TenantRecords

KEY_PREFIX = "awk_"


class TenantOptions(TypedDict, total=False):
    """The keywords of `client.tenant`. None is the same as leaving one out."""

    weight: float | None
    max_running: int | None
    max_queued: int | None
    max_cost: float | None
    period: Period | None
    agents: Sequence[str] | None
    modes: Sequence[str] | None
    shared_knowledge: Sequence[str] | None


def tenant_records(backend: Backend) -> TenantRecords:
    if backend.tenant:
        raise operators_alone("manage tenants")
    return require_tenants(backend.stores.sessions).tenants


def key_digest(secret: str) -> str:
    """A secret has 256 random bits, so a fast hash without salt is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class AsyncTenant:
    """A handle on a tenant, from `AsyncClient.tenant`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._records = backend, tenant_records(backend)
        self.name = check_tenant(name)

    def __repr__(self) -> str:
        return f"AsyncTenant({self.name!r})"

    async def info(self) -> TenantInfo:
        """An unknown tenant has no caps, no jobs and no `created_at`."""
        return await self._records.read(self.name)

    async def clear(self, *caps: str) -> None:
        """Put the settings of these names, such as "max_cost", back to their defaults."""
        for cap in caps:
            if not isinstance(cast("object", cap), str) or cap not in TenantOptions.__annotations__:
                raise InvalidInput(unknown("setting", f"{cap!s:.60}", TenantOptions.__annotations__))
        if caps and (await self.info()).created_at:
            await self._backend.queue.set_tenant(self.name, {}, list(set(caps)))

    async def create_key(self, name: str, scopes: Sequence[str] = SCOPES) -> ApiKey:
        """A new key for the HTTP API. Only this call gives its `secret`."""
        for scope in (given := _names("scopes", scopes)):
            if scope not in SCOPES:
                raise InvalidInput(unknown("scope", scope, SCOPES))
        if not given:
            raise InvalidInput(f"A key needs at least one scope, of {', '.join(SCOPES)}.")
        key = ApiKey(
            id=secrets.token_hex(8),
            tenant=self.name,
            name=bounds.check_name("key's name", name),
            scopes=tuple(scope for scope in SCOPES if scope in given),
            created_at=datetime.now(UTC),
        )
        secret = KEY_PREFIX + secrets.token_hex(32)
        await self._records.add_key(key, key_digest(secret))
        return replace(key, secret=secret)

    async def keys(self) -> list[ApiKey]:
        """Oldest first, without their secrets."""
        return await self._records.keys(self.name)

    async def revoke_key(self, id: str) -> bool:
        """The key stops working at once, and its open streams are closed. False if the tenant has no such key."""
        return await self._records.revoke_key(self.name, bounds.check_name("key's id", id))

    async def erase(self) -> ErasureReport:
        """Cancel the tenant's jobs, and delete all that it has, its keys and settings included.

        If this call fails or its process dies, the tenant stays shut and the workers finish the erasure.
        """
        from ..stores.tenants.erasure import erase  # loads redis-py

        return await erase(self._backend.stores, self.name)


class Tenant(Blocking[AsyncTenant]):
    """The sync twin of `AsyncTenant`."""

    info = blocking(AsyncTenant.info)
    clear = blocking(AsyncTenant.clear)
    create_key = blocking(AsyncTenant.create_key)
    keys = blocking(AsyncTenant.keys)
    revoke_key = blocking(AsyncTenant.revoke_key)
    erase = blocking(AsyncTenant.erase)

    @property
    def name(self) -> str:
        return self._inner.name


async def set_tenant(backend: Backend, name: str, options: Mapping[str, Any]) -> AsyncTenant:
    tenant = AsyncTenant(backend, name)
    for keyword in options.keys() - TenantOptions.__annotations__.keys():
        raise InvalidInput(unknown("argument", keyword, TenantOptions.__annotations__))
    settings = {option: _checked(option, value) for option, value in options.items() if value is not None}
    if shared := settings.get("shared_knowledge"):
        own = await asyncio.to_thread(TenantStores(backend.stores, name, create=False, shared=()).library.names)
        for hidden in set(shared).intersection(own):
            raise Conflict(f"Tenant {name!r} has a collection {hidden!r} of its own, which the shared one would hide.")
    if settings:
        await backend.queue.set_tenant(name, settings)
    return tenant


def _checked(option: str, value: Any) -> Any:
    if option in ("agents", "modes", "shared_knowledge"):
        return [name.lower() if option == "modes" else name for name in _names(option, value)]
    if option == "period":
        if value not in get_args(Period):
            raise InvalidInput(unknown("period", f"{value!s:.60}", get_args(Period)))
        return value
    check_positive(option, value, whole=option in ("max_running", "max_queued"))
    if option == "weight" and not WEIGHTS[0] <= value <= WEIGHTS[1]:
        raise InvalidInput(f"weight must be from {WEIGHTS[0]} to {WEIGHTS[1]:,}, not {value!r:.60}.")
    return value


def _names(option: str, value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set | frozenset):
        raise InvalidInput(f"{option} must be a list of names, not {type(value).__name__}.")
    if len(names := cast("Sequence[object]", names)) > MAX_LISTED_NAMES:
        raise InvalidInput(f"{option} can have up to {MAX_LISTED_NAMES:,} names, not {len(names):,}.")
    return list(dict.fromkeys(bounds.check_name(f"name in {option}", name) for name in names))
