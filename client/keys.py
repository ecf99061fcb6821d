"""What a server needs of tenants' keys. Each function takes the operator's client."""

from __future__ import annotations

from contextlib import suppress

from ..records import ApiKey, StoreUnavailable
from ..stores.tenants.stores import keeps_tenants
from .client import AsyncClient, backend_of, client_on
from .tenant import KEY_PREFIX, key_digest


async def has_tenants(client: AsyncClient) -> bool:
    store = keeps_tenants(backend_of(client).stores.sessions)
    return bool(store and await store.tenants.any())


async def find_key(client: AsyncClient, secret: str) -> ApiKey | None:
    store = keeps_tenants(backend_of(client).stores.sessions)
    return await store.tenants.find_key(key_digest(secret)) if store and secret.startswith(KEY_PREFIX) else None


async def until_revoked(client: AsyncClient, tenant: str, secret: str) -> None:
    """Returns once the tenant's key is gone. An outage revokes nothing."""
    with backend_of(client).stores.sessions.watch(f"keys:{tenant}") as watch:
        while True:
            with suppress(StoreUnavailable):
                if not await find_key(client, secret):
                    return
            await watch.wait()


def client_for_key(client: AsyncClient, key: ApiKey) -> AsyncClient:
    """The client of the key's tenant. A request that outlasts an erasure does not create the tenant again."""
    return client_on(backend_of(client).within(key.tenant, create=False))
