"""Webhook endpoints and their failed deliveries. These routes are the operator's, and none of them names a URL."""

from __future__ import annotations

from dataclasses import dataclass

from fastapi import APIRouter

from ...records.webhooks import FailedDelivery, WebhookInfo
from ..names import Name
from .common import AppClient, Cursor, Limit, Page, page_by_name

router = APIRouter(prefix="/webhooks", tags=["Webhooks"])


@dataclass(frozen=True)
class Resent:
    """How many failed deliveries are pending again."""

    resent: int


@router.get("")
async def list_webhooks(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[WebhookInfo]:
    """The endpoints that workers have registered, with their health."""
    return page_by_name(await client.webhooks(), limit, cursor, lambda webhook: webhook.name)


@router.get("/{name}")
async def get_webhook(client: AppClient, name: Name) -> WebhookInfo:
    return await client.webhook(name).info()


@router.delete("/{name}", status_code=204)
async def delete_webhook(client: AppClient, name: Name) -> None:
    """Delete the endpoint's deliveries and counts. A worker that still has it registers it afresh."""
    await client.webhook(name).delete()


@router.get("/{name}/failed")
async def list_failed_deliveries(
    client: AppClient, name: Name, limit: Limit = 100, cursor: Cursor = None
) -> Page[FailedDelivery]:
    """The deliveries that have given up. The one that gave up last is first."""
    page = await client.webhook(name).failed(limit=limit, cursor=cursor)
    return Page(page, page.cursor)


@router.post("/{name}/failed/{id}/resend")
async def resend_delivery(client: AppClient, name: Name, id: Name) -> Resent:
    """Send one failed delivery again. `resent` is 0 if it is pending already."""
    return Resent(int(await client.webhook(name).resend(id)))


@router.post("/{name}/resend")
async def resend_deliveries(client: AppClient, name: Name) -> Resent:
    """Send every failed delivery again."""
    return Resent(await client.webhook(name).resend_all())
