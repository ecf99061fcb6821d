"""The operator's routes for tenants, and the one that tells any caller who it is."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import datetime

from fastapi import APIRouter, Request

from ...client.tenant import TenantOptions
from ...records import ApiKey, ErasureReport, NotFound, TenantInfo
from ...records.tenants import SCOPES, Period
from ..callers import KeyScope, needs
from ..names import Name
from .common import AppCaller, AppClient, Body, Cursor, Limit, Page, page_by_name, page_in_order

router = APIRouter(tags=["Tenants"])


@dataclass(frozen=True)
class Account:
    """What a tenant sees of its own caps, unfinished jobs and spending. A cap that is null does not apply."""

    max_running: int | None
    max_queued: int | None
    max_cost: float | None
    period: Period
    agents: tuple[str, ...] | None
    modes: tuple[str, ...] | None
    shared_knowledge: tuple[str, ...]
    queued: int
    running: int
    waiting: int
    cost: float
    period_ends_at: datetime


@dataclass(frozen=True)
class Me:
    """Who made the request. `key` is the name of a tenant's key. The operator has only `scopes`."""

    tenant: str | None
    key: str | None
    scopes: tuple[str, ...]
    account: Account | None


class TenantChange(Body):
    """New settings for a tenant. One that is left out stays as it is, and null puts one back to its default."""

    weight: float | None = None
    """Its share of the slots, against other tenants that have jobs ready. By default, 1."""
    max_running: int | None = None
    max_queued: int | None = None
    max_cost: float | None = None
    """In US dollars, for each period."""
    period: Period | None = None
    agents: list[str] | None = None
    """The agents that it may submit to. By default, all."""
    modes: list[str] | None = None
    shared_knowledge: list[str] | None = None
    """The operator's collections that it may read."""


class NewKey(Body):
    """A key to create."""

    name: str
    """Logged as the `by` of its decisions."""
    scopes: list[KeyScope] | None = None
    """By default, all four."""


@router.get("/me", openapi_extra=needs())
async def get_me(caller: AppCaller, request: Request) -> Me:
    """The caller's tenant, key and scopes, and that tenant's caps and spending."""
    account = None
    if caller.tenant:
        info = await (await request.app.state.client.tenant(caller.tenant)).info()
        account = Account(**{field.name: getattr(info, field.name) for field in fields(Account)})
    return Me(caller.tenant, caller.key.name if caller.key else None, caller.scopes, account)


@router.get("/tenants")
async def list_tenants(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[TenantInfo]:
    return page_by_name(await client.tenants(), limit, cursor, lambda tenant: tenant.name)


@router.get("/tenants/{tenant}")
async def get_tenant(client: AppClient, tenant: Name) -> TenantInfo:
    if not (info := await (await client.tenant(tenant)).info()).created_at:
        raise NotFound(f"There is no tenant {tenant!r}. A setting, a key or its first write creates one.")
    return info


@router.patch("/tenants/{tenant}")
async def update_tenant(client: AppClient, tenant: Name, body: TenantChange) -> TenantInfo:
    """A setting that is not null creates the tenant, if there is none."""
    handle = await client.tenant(tenant, **TenantOptions(**body.model_dump()))
    await handle.clear(*(name for name in body.model_fields_set if getattr(body, name) is None))
    return await get_tenant(client, tenant)


@router.delete("/tenants/{tenant}")
async def erase_tenant(client: AppClient, tenant: Name) -> ErasureReport:
    """Cancel the tenant's jobs and delete all that it has. If the request is cut off, the workers finish it."""
    return await (await client.tenant(tenant)).erase()


@router.post("/tenants/{tenant}/keys", status_code=201)
async def create_key(client: AppClient, tenant: Name, body: NewKey) -> ApiKey:
    """Only this answer has the key's `secret`. It creates the tenant, if there is none."""
    return await (await client.tenant(tenant)).create_key(body.name, SCOPES if body.scopes is None else body.scopes)


@router.get("/tenants/{tenant}/keys")
async def list_keys(client: AppClient, tenant: Name, limit: Limit = 100, cursor: Cursor = None) -> Page[ApiKey]:
    """The tenant's keys, oldest first, without their secrets."""
    return page_in_order(await (await client.tenant(tenant)).keys(), limit, cursor)


@router.delete("/tenants/{tenant}/keys/{key_id}", status_code=204)
async def revoke_key(client: AppClient, tenant: Name, key_id: Name) -> None:
    """The key stops working on every server, and its open requests are closed."""
    await (await client.tenant(tenant)).revoke_key(key_id)
