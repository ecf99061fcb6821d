"""The operator's handle on a webhook endpoint: its health, and the deliveries that have given up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..records import NotFound, Page, bounds
from ..records.errors import unknown
from ..records.webhooks import FailedDelivery, WebhookInfo
from ..stores.backend import Backend
from ..stores.tenants.sessions import operators_alone
from ..stores.tenants.stores import require_own_store
from .blocking import Blocking, blocking
from .listings import check_page, page_of

if TYPE_CHECKING:
    from ..stores.redis.webhooks import WebhookStore


def webhook_store(backend: Backend) -> WebhookStore:
    from ..stores.redis.webhooks import WebhookStore  # loads redis-py

    if backend.tenant:
        raise operators_alone("manage webhooks")
    return WebhookStore(require_own_store(backend.stores.sessions, "Webhooks"))


class AsyncWebhook:
    """A handle on an endpoint, from `AsyncClient.webhook`. Its methods raise NotFound for an unknown one."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._store, self._name = webhook_store(backend), bounds.check_name("webhook", name).lower()

    def __repr__(self) -> str:
        return f"AsyncWebhook({self._name!r})"

    async def info(self) -> WebhookInfo:
        known = {info.name: info for info in await self._store.endpoints()}
        if self._name not in known:
            raise NotFound(unknown("webhook", self._name, known))
        return known[self._name]

    async def failed(self, *, limit: int = 100, cursor: str | None = None) -> Page[FailedDelivery]:
        """A page of the deliveries that have given up. The one that gave up last is first."""
        below = check_page("deliveries", limit, cursor)
        await self.info()
        return page_of(await self._store.failed(self._name, below, limit + 1), limit)

    async def resend(self, delivery_id: str) -> bool:
        """Send a failed delivery again, with its id and body, and new retries. False if it is pending already."""
        bounds.check_name("delivery's id", delivery_id)
        await self.info()
        if (count := await self._store.resend(self._name, delivery_id)) is None:
            raise NotFound(f"Webhook {self._name!r} has no delivery {delivery_id!r}. It may have arrived since.")
        return bool(count)

    async def resend_all(self) -> int:
        """Send every failed delivery again, in the order that they gave up. Returns how many."""
        await self.info()
        return await self._store.resend_all(self._name)

    async def delete(self) -> None:
        """Delete the endpoint's deliveries and counts. A worker that still has it registers it afresh."""
        await self.info()
        await self._store.delete(self._name)


class Webhook(Blocking[AsyncWebhook]):
    """The sync twin of `AsyncWebhook`."""

    info = blocking(AsyncWebhook.info)
    failed = blocking(AsyncWebhook.failed)
    resend = blocking(AsyncWebhook.resend)
    resend_all = blocking(AsyncWebhook.resend_all)
    delete = blocking(AsyncWebhook.delete)
