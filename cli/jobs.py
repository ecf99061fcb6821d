"""The commands that submit jobs, look at them and steer them."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from .connection import backend, connect
from .options import JobFlags, JobId, Json, LimitFlags, Prompt, Timeout, Wait, spread, text_of
from .terminal import (
    STATUS_STYLES,
    Part,
    command_line,
    count,
    duration,
    listing,
    note,
    say,
    warn,
    when,
    write,
    write_json,
)

if TYPE_CHECKING:
    from ..client import Client, Job
    from ..client.submission import SubmitOptions
    from ..records import JobInfo

Call = Annotated[str | None, Argument(metavar="[CALL]", help="The call's id. Needed only where several wait.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who decides, for the log. By default, your user name.")]


@spread
def submit(
    prompt: Prompt,
    flags: JobFlags,
    limits: LimitFlags,
    wait: Wait = False,
    force: Annotated[
        bool, Option("--force", help="Queue it even for an agent or a mode that is unknown here.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Queue a job for the workers, and print its id."""
    prompt, options = text_of(prompt, "prompt"), flags.options(limits)
    with connect() as client:
        if not force:
            _check_names(client, options)
        _announce(client, client.submit(prompt, **options), wait, as_json)


def _check_names(client: "Client", options: "SubmitOptions") -> None:
    """A misspelt name would leave the job queued for good. With no worker alive, nothing tells which agents exist."""
    from ..records import InvalidInput
    from ..records.errors import unknown

    workers = client.workers()
    modes = {*backend(client).settings.all_modes(), *(mode for worker in workers for mode in worker.modes)}
    agents = {agent for worker in workers for agent in worker.agents}
    for what, name, known in (("mode", options.get("mode"), modes), ("agent", options.get("agent"), agents)):
        if name and known and (name.lower() if what == "mode" else name) not in known:
            raise InvalidInput(f"{unknown(what, name, known)} If its worker is yet to start, add --force.")


def _announce(client: "Client", job: "Job", wait: bool, as_json: bool) -> None:
    from .following import follow, print_result
    from .narration import why_queued

    if wait:
        follow(client, job, ask=True)
        return print_result(job, as_json)
    info = job.info()
    if why := why_queued(info):
        warn(why)
    return write_json(info) if as_json else write(job.id)


def _filter(what: str) -> object:
    return Option(metavar="NAME", help=f"Only jobs of this {what}.")


def jobs(
    status: Annotated[str | None, _filter("status: queued, running, waiting, succeeded, failed or cancelled")] = None,
    agent: Annotated[str | None, _filter("agent")] = None,
    mode: Annotated[str | None, _filter("mode")] = None,
    session: Annotated[str | None, _filter("session")] = None,
    group: Annotated[str | None, _filter("group")] = None,
    parent: Annotated[str | None, Option(metavar="JOB", help="Only this job's children.")] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", min=1, help="How many to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    from ..records.bounds import MAX_PAGE

    found: list[JobInfo] = []
    cursor = None
    with connect() as client:
        while len(found) < limit:
            size = min(limit - len(found), MAX_PAGE)
            page = client.jobs(
                status=status,
                agent=agent,
                mode=mode,
                session=session,
                group=group,
                parent=parent,
                limit=size,
                cursor=cursor,
            )
            found += page
            if not (cursor := page.cursor):
                break
    listing(found, as_json, "No jobs.", _job_row)
    if cursor and not as_json:
        note((f"These are the newest {limit:,}. Raise --limit for more.", "dim"))


def _job_row(job: "JobInfo") -> dict[str, Part]:
    created = when(job.created_at)[5:-3]
    return {"job": job.id, "status": status_of(job), "agent": job.agent, "created": created, "prompt": job.title}


def status_of(job: "JobInfo") -> Part:
    reason = f" ({job.reason})" if job.reason not in (None, job.status) else ""
    return f"{job.status}{reason}", STATUS_STYLES.get(job.status, "")


def show(
    job_id: JobId,
    context: Annotated[bool, Option("--context", help="Print what the model saw.")] = False,
    step: Annotated[int | None, Option(metavar="N", min=1, help="At this step. By default, at the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Print a job's state, steps and answer, or what its model saw."""
    from .details import show_job, show_view

    with connect() as client:
        if context or step:
            show_view(client.job(job_id).context(step), as_json)
        else:
            show_job(client.job(job_id), as_json)


def watch(
    job_id: JobId,
    timeout: Timeout = None,
    as_json: Annotated[bool, Option("--json", help="Print each event as a line of JSON, on stdout.")] = False,
    after: Annotated[
        str | None, Option(metavar="EVENT", help="With --json: start after the event with this id.")
    ] = None,
    deltas: Annotated[bool, Option("--deltas", help="With --json: also each reply's text as it is written.")] = False,
) -> None:
    """Show a job's steps live, and print its answer.

    Ctrl-C stops the watching, and the job goes on.
    """
    from .following import follow, print_events, print_result

    if (after or deltas) and not as_json:
        raise BadParameter("--after and --deltas go with --json.")
    with connect() as client:
        job = client.job(job_id)
        if as_json:
            print_events(job, after, deltas, timeout)
            job.result()  # for the exit code
        else:
            follow(client, job, timeout=timeout)
            print_result(job, as_json=False)


def result(job_id: JobId, timeout: Timeout = None, as_json: Json = False) -> None:
    """Wait for a job, and print its answer alone."""
    from .following import print_result
    from .narration import how_to_decide, why_queued

    with connect() as client:
        info = (job := client.job(job_id)).info()
        if why := why_queued(info):
            warn(why)
        for call in info.pending:
            warn(f"{call.name} waits for a person: {' or '.join(how_to_decide(job_id, call))}")
        print_result(job, as_json, timeout)


def cancel(job_ids: Annotated[list[str], Argument(metavar="JOB...", help="The jobs' ids.")]) -> None:
    """End jobs now, with their children."""
    with connect() as client:
        for job in map(client.job, job_ids):
            note(f"Cancelled job {job.id}." if job.cancel() else f"Job {job.id} had ended: {job.info().status}.")


@spread
def retry(job_id: JobId, limits: LimitFlags, wait: Wait = False, as_json: Json = False) -> None:
    """Go on from a failed or cancelled job, as a new job."""
    with connect() as client:
        _announce(client, client.job(job_id).retry(limits.limits()), wait, as_json)


def send(job_id: JobId, text: Annotated[str, Argument(metavar="TEXT", help="Or - to read it from stdin.")]) -> None:
    """Steer a job: its model reads the text before its next step."""
    text = text_of(text, "message")
    with connect() as client:
        client.job(job_id).send(text)
    note("Sent.")


def approve(job_id: JobId, call: Call = None, by: By = None) -> None:
    """Let a waiting call run."""
    from .following import user_name
    from .narration import call_parts

    with connect() as client:
        job = client.job(job_id)
        call = call or _only_call(job)
        waiting = next((pending for pending in job.info().pending if pending.id == call), None)
        job.approve(call, by or user_name())
    note("Approved ", *(call_parts(waiting.name, waiting.arguments) if waiting else ["already."]))


def deny(
    job_id: JobId,
    call: Call = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. The model is told.", show_default=False)] = "",
    by: By = None,
) -> None:
    """Refuse a waiting call, or decline a question."""
    from .following import user_name

    with connect() as client:
        job = client.job(job_id)
        job.deny(call or _only_call(job), reason, by or user_name())
    note("Denied.")


def answer(
    job_id: JobId,
    words: Annotated[
        list[str], Argument(metavar="[CALL] TEXT", help="The call's id where several wait, and the answer or -.")
    ],
    by: By = None,
) -> None:
    """Answer a job's question."""
    from .following import user_name

    if len(words) > 2:
        raise BadParameter("Put the answer in quotes.")
    text = text_of(words[-1], "answer")
    with connect() as client:
        job = client.job(job_id)
        job.answer(words[0] if len(words) == 2 else _only_call(job), text, by or user_name())
    note("Answered.")


def _only_call(job: "Job") -> str:
    from ..records import Conflict, InvalidInput

    info = job.info()
    if not info.pending:
        where = f" See its children: `{command_line('jobs', '--parent', job.id)}`." if info.reason == "child" else ""
        raise Conflict(f"Job {job.id} is {info.status}, and nothing in it waits for a person.{where}")
    if len(info.pending) > 1:
        calls = ", ".join(f"{call.id} ({call.name})" for call in info.pending)
        raise InvalidInput(f"{len(info.pending)} calls wait. Name one after the job's id: {calls}.")
    return next(iter(info.pending)).id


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
                say((when(update.time), "dim"), f"  {update.job_id}  ", status, f"  {update.reason or ''}".rstrip())
            if ack:
                update.ack()
