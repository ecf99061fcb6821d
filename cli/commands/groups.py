"""`airwing groups`: jobs that share a budget and a cap on how many run at once."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from ..connection import connect
from ..output.terminal import count, dollars, fields, note, say, spent, status_of, write_json
from .options import Json, Timeout

if TYPE_CHECKING:
    from ...client import Client, Group

Name = Annotated[str, Argument(metavar="GROUP")]


def _existing(client: "Client", name: str) -> "Group":
    from ...records import NotFound

    info = (group := client.group(name)).info()
    if not (info.jobs or info.max_cost or info.max_running):
        raise NotFound(f"There is no group {name!r}. `airwing submit --group NAME` makes one.")
    return group


def _show(group: "Group", as_json: bool) -> None:
    info = group.info()
    if as_json:
        return write_json(info)
    return fields(
        [
            ("Jobs", f"{info.ended:,} of {info.jobs:,} ended"),
            ("Spent", spent(info.usage)),
            ("Max cost", dollars(info.max_cost)),
            ("At a time", f"{info.max_running:,}" if info.max_running else None),
        ]
    )


def show(name: Name, as_json: Json = False) -> None:
    """Print a group's progress, usage and caps."""
    with connect() as client:
        _show(_existing(client, name), as_json)


def set_caps(
    name: Name,
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="For all its jobs together.")] = None,
    max_running: Annotated[int | None, Option(metavar="N", help="How many of its jobs run at a time.")] = None,
    as_json: Json = False,
) -> None:
    """Make a group, or change its caps."""
    if max_cost is None and max_running is None:
        raise BadParameter("Give --max-cost, --max-running or both.")
    with connect(create=True) as client:
        _show(client.group(name, max_cost, max_running), as_json)


def wait(
    name: Name,
    timeout: Timeout = None,
    as_json: Annotated[bool, Option("--json", help="Print each job, with its output, as a line of JSON.")] = False,
) -> None:
    """Print each job as it ends, until all have.

    The exit code is 1 if any did not succeed.
    """
    from ..output.details import with_result

    failures = 0
    with connect() as client:
        for job in _existing(client, name).as_completed(timeout):
            succeeded = (info := job.info()).status == "succeeded"
            failures += not succeeded
            if as_json:
                write_json(with_result(info, job.result() if succeeded else None), one_line=True)
            else:
                say(f"{job.id}  ", status_of(info), f"  {info.title}")
    raise Exit(1 if failures else 0)


def cancel(name: Name) -> None:
    """Cancel a group's unfinished jobs."""
    with connect() as client:
        note(f"Cancelled {count(_existing(client, name).cancel(), 'job')}.")
