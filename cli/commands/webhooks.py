"""`airwing webhooks`: the endpoints' health, and the deliveries that have given up."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from ..connection import connect
from ..output.terminal import fields, listing, note, say, when, write, write_json
from .options import Json
from .paging import DEFAULT_LIMIT, Limit, list_newest

Name = Annotated[str, Argument(metavar="WEBHOOK")]

_STATE_STYLES = {"ok": "green", "failing": "yellow", "paused": "red", "unserved": "red"}


def list_webhooks(as_json: Json = False) -> None:
    """List the endpoints, with their health."""
    with connect() as client:
        listing(
            client.webhooks(),
            as_json,
            "No worker has had a webhook. Set AIRWING_WEBHOOKS__<NAME>__URL and __SECRET on the workers.",
            lambda info: {
                "webhook": info.name,
                "state": (info.state, _STATE_STYLES[info.state]),
                "pending": f"{info.pending:,}{' (full)' if info.full else ''}",
                "failed": f"{info.failed:,}",
                "last success": when(info.last_success_at),
                "server": info.server,
                "error": "" if info.state == "ok" else info.last_error or "",
            },
        )


def show(name: Name, as_json: Json = False) -> None:
    """Show an endpoint's settings and counts."""
    with connect() as client:
        info = client.webhook(name).info()
    if as_json:
        return write_json(info)
    oldest = f", waiting since {when(info.oldest_pending_at)}" if info.oldest_pending_at else ""
    return fields(
        [
            ("State", (info.state, _STATE_STYLES[info.state])),
            ("Server", info.server),
            ("Statuses", ", ".join(info.statuses)),
            ("Tenant", info.tenant),
            ("Pending", f"{info.pending:,}{' (full)' if info.full else ''}{oldest}"),
            ("Failed", f"{info.failed:,}{f', and {info.dropped:,} dropped' if info.dropped else ''}"),
            ("Delivered", f"{info.delivered:,}, the last at {when(info.last_success_at)}" if info.delivered else "0"),
            ("Errors", f"{info.errors:,}, the last at {when(info.last_error_at)}" if info.errors else None),
            ("Last error", info.last_error),
        ]
    )


def failed(name: Name, limit: Limit = DEFAULT_LIMIT, as_json: Json = False) -> None:
    """List the deliveries that have given up."""
    with connect() as client:
        list_newest(
            client.webhook(name).failed,
            limit,
            as_json,
            "No delivery has given up.",
            lambda delivery: {
                "delivery": delivery.id,
                "type": delivery.type,
                "job": delivery.job_id,
                "gave up": when(delivery.failed_at),
                "attempts": f"{delivery.attempts:,}",
                "error": delivery.error,
            },
        )


def resend(
    name: Name,
    delivery: Annotated[str | None, Argument(metavar="[DELIVERY]", help="An id from `webhooks failed`.")] = None,
    everything: Annotated[bool, Option("--all", help="Every failed delivery.")] = False,
    as_json: Json = False,
) -> None:
    """Send one failed delivery again, or all."""
    if everything == (delivery is not None):
        raise BadParameter("Give either a delivery's id or --all.")
    with connect() as client:
        webhook = client.webhook(name)
        resent = webhook.resend_all() if delivery is None else int(webhook.resend(delivery))
        unserved = webhook.info().state == "unserved"
    if as_json:
        return write_json({"resent": resent})
    say(f"Queued {resent:,} to be sent again.")
    return note("No live worker has this webhook, so nothing is sent until one does.") if unserved else None


def delete(name: Name, force: Annotated[bool, Option("--force", help="Even if it has deliveries.")] = False) -> None:
    """Delete an endpoint's deliveries and counts.

    A worker that still has the endpoint in its settings registers it afresh.
    """
    from ...records import Conflict

    with connect() as client:
        info = (webhook := client.webhook(name)).info()
        if (info.pending or info.failed) and not force:
            raise Conflict(f"{info.pending:,} pending and {info.failed:,} failed would be lost. Add --force to go on.")
        webhook.delete()
    note(f"Deleted webhook {info.name!r}.")


def secret() -> None:
    """Print a new secret to sign deliveries with."""
    import base64
    import secrets

    write(f"whsec_{base64.b64encode(secrets.token_bytes(33)).decode()}")  # 33 bytes need no padding
