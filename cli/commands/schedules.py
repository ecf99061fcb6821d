"""`airwing schedules`: a job for each tick of a cron expression."""

import json
import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..connection import connect, live_workers
from ..output.terminal import Row, brief, fields, listing, note, warn, write_json
from .jobs import check_names
from .options import Json, LimitFlags, Prompt, SharedJobFlags, expand_flags, text_of

if TYPE_CHECKING:
    from datetime import datetime

    from ...records import ScheduleInfo

Name = Annotated[str, Argument(metavar="SCHEDULE")]

_OVERDUE_SECONDS = 30


def _local(info: "ScheduleInfo", moment: "datetime | None") -> str:
    """In the schedule's own zone, so that it reads as the cron expression does."""
    from zoneinfo import ZoneInfo

    return f"{moment.astimezone(ZoneInfo(info.timezone)):%a %Y-%m-%d %H:%M %Z}" if moment else ""


def _next_tick(info: "ScheduleInfo") -> str | tuple[str, str]:
    if not info.next_at:
        return "paused", "yellow"
    overdue = time.time() - info.next_at.timestamp() > _OVERDUE_SECONDS
    return (f"{_local(info, info.next_at)} (overdue)", "red") if overdue else _local(info, info.next_at)


def _show(info: "ScheduleInfo", as_json: bool) -> None:
    if as_json:
        return write_json(info)
    return fields(
        [
            ("Cron", f"{info.cron} ({info.timezone})"),
            ("Next tick", _next_tick(info)),
            ("Prompt", brief(info.prompt, 300)),
            ("Options", json.dumps(info.options, ensure_ascii=False) if info.options else None),
            ("Ticks", f"{info.jobs:,} with a job, {info.skipped:,} skipped, {info.missed:,} missed"),
            ("Last tick", _local(info, info.last_at)),
            ("Skipped", info.last_error and (info.last_error, "yellow")),
            ("Last job", info.last_job),
        ]
    )


@expand_flags
def set_schedule(
    name: Name,
    prompt: Prompt,
    cron: Annotated[str, Option(metavar="EXPRESSION", help="When, such as '30 9 * * MON-FRI'. Quote it.")],
    flags: SharedJobFlags,
    limits: LimitFlags,
    timezone: Annotated[str, Option(metavar="ZONE", help="An IANA name, such as Europe/Paris.")] = "UTC",
    force: Annotated[bool, Option("--force", help="Set it even for an agent or a mode that is unknown here.")] = False,
    as_json: Json = False,
) -> None:
    """Make a schedule, or replace one."""
    prompt, options = text_of(prompt, "prompt"), flags.options(limits)
    with connect(create=True) as client:
        if not force:
            check_names(client, options)
        _show(client.schedule(name, prompt, cron=cron, timezone=timezone, **options).info(), as_json)
        if not live_workers(client):
            warn("No worker is running. Workers submit a schedule's jobs, so start one before its tick.")


def list_schedules(as_json: Json = False) -> None:
    """List the schedules."""

    def row(info: "ScheduleInfo") -> Row:
        return {
            "schedule": info.name,
            "tenant": info.tenant,
            "cron": info.cron,
            "next tick": _next_tick(info),
            "last job": ("skipped", "yellow") if info.last_error else info.last_job,
            "prompt": brief(info.prompt, 80),
        }

    with connect() as client:
        found = list(page := client.schedules())
        while page.cursor:
            found += (page := client.schedules(cursor=page.cursor))
    listing(found, as_json, "No schedules.", row)


def show(name: Name, as_json: Json = False) -> None:
    """Print a schedule, its next tick and what came of its last."""
    with connect() as client:
        _show(client.schedule(name).info(), as_json)


def pause(name: Name) -> None:
    """Submit nothing until it is resumed."""
    with connect() as client:
        client.schedule(name).pause()
    note(f"Paused schedule {name!r}.")


def resume(name: Name) -> None:
    """Go on from the next tick."""
    with connect() as client:
        (schedule := client.schedule(name)).resume()
        info = schedule.info()
    note(f"Resumed schedule {name!r}. Its next tick is {_local(info, info.next_at)}.")


def delete(name: Name) -> None:
    """Delete a schedule. Its jobs stay."""
    with connect() as client:
        (schedule := client.schedule(name)).info()  # so that a mistyped name is an error
        schedule.delete()
    note(f"Deleted schedule {name!r}.")
