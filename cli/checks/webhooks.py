"""Whether the webhook endpoints accept their deliveries. It reads what the workers found, and sends nothing."""

from collections.abc import Iterator
from datetime import timedelta

from ...client import Client
from ...config.settings import Settings
from ...records import AirwingError
from ...records.webhooks import WebhookInfo
from ..output.terminal import when
from .finding import Finding

_WARN_AFTER = timedelta(minutes=10)


def check_webhooks(settings: Settings) -> Iterator[Finding]:
    try:
        known = Client().webhooks()
    except AirwingError:
        if settings.webhooks:
            raise
        return  # the other checks report a store that cannot be used
    for name in sorted(settings.webhooks.keys() - {info.name for info in known}):
        yield Finding("webhooks", "warn", f"No worker has had {name} yet. Start the workers with its settings.")
    for info in known:
        if problem := _problem(info):
            yield Finding("webhooks", "warn", problem)
        else:
            yield Finding("webhooks", "ok", f"{info.name}: {info.delivered:,} delivered, {info.pending:,} pending.")


def _problem(info: WebhookInfo) -> str | None:
    name = info.name
    if info.state == "unserved":
        fix = f"Start one with its settings, or run `airwing webhooks delete {name}`."
        return f"No worker has had {name} since {when(info.seen_at)}. {fix}"
    if info.state != "ok":
        backlog = f"{info.pending:,} pending and {info.failed:,} failed"
        return f"{name} is {info.state}, with {backlog}. {info.last_error} Check {info.server}."
    if info.full:
        return f"{name} has a full backlog. Make its receiver answer sooner, or narrow its STATUSES."
    if info.oldest_pending_at and info.seen_at - info.oldest_pending_at > _WARN_AFTER:
        fix = "Raise its CONCURRENCY, narrow its STATUSES, or add workers."
        return f"A change has waited for {name} since {when(info.oldest_pending_at)}. {fix}"
    if info.failed:
        return f"{info.failed:,} of {name}'s deliveries gave up. Run `airwing webhooks resend {name} --all`."
    return None
