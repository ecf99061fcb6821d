"""The commands that look at the whole fleet: its workers, its queues and its feed of updates."""

from typing import Annotated

from typer import Argument, Option

from ..connection import connect
from ..output.terminal import STATUS_STYLES, count, duration, listing, say, when, write_json
from .options import Json


def workers(as_json: Json = False) -> None:
    """List the live workers."""
    with connect() as client:
        listing(
            client.workers(),
            as_json,
            "No worker is alive. Start `airwing worker` or `airwing dev`.",
            lambda worker: {
                "worker": worker.id,
                "jobs": f"{worker.running}/{worker.concurrency}{' draining' if worker.draining else ''}",
                "modes": ", ".join(worker.modes),
                "agents": ", ".join(worker.agents),
            },
        )


def queues(as_json: Json = False) -> None:
    """List the jobs that are ready for a worker, by mode."""
    with connect() as client:
        listing(
            client.queues(),
            as_json,
            "No mode has had a job.",
            lambda queue: {
                "mode": queue.mode,
                "ready": count(queue.depth, "job"),
                "oldest": duration(queue.oldest_seconds) if queue.depth else "",
            },
        )


def updates(
    consumer: Annotated[str, Argument(metavar="CONSUMER", help="A name. Each gets every update at least once.")],
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="End after this long without one.")] = None,
    ack: Annotated[bool, Option(help="Acknowledge each update once it is printed.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print each update as a line of JSON.")] = False,
) -> None:
    """Follow every job's changes of status."""
    with connect() as client:
        for update in client.updates(consumer, timeout):
            if as_json:
                write_json(update, one_line=True)
            else:
                status = update.status, STATUS_STYLES.get(update.status, "")
                more = "".join(
                    f"  {part}" for part in (update.reason, update.tenant and f"tenant {update.tenant}") if part
                )
                say((when(update.time), "dim"), f"  {update.job_id}  ", status, more)
            if ack:
                update.ack()
