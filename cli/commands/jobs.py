"""The commands that submit jobs and look at them."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from ..connection import backend, connect, live_workers
from ..output.terminal import Row, status_of, warn, when, write, write_json
from .fields import parse_single_fields
from .job_filters import (
    AgentFilter,
    GroupFilter,
    MetadataFilter,
    ModeFilter,
    SessionFilter,
    SinceFilter,
    TextFilter,
    UntilFilter,
    filter_option,
)
from .options import JobFlags, JobId, Json, LimitFlags, Prompt, Timeout, Wait, expand_flags, text_of
from .paging import DEFAULT_LIMIT, Limit, list_newest
from .periods import parse_period

if TYPE_CHECKING:
    from ...client import Client, Job
    from ...records import JobInfo
    from ...stores.queue.submission import SubmitOptions


@expand_flags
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
    with connect(submits=True, session=flags.session) as client:
        if not force:
            check_names(client, options)
        _report_submitted(client, client.submit(prompt, **options), wait, as_json)


def check_names(
    client: "Client", options: "SubmitOptions", advice: str = "If its worker is yet to start, add --force."
) -> None:
    """Refuse an unknown mode or agent, whose job would never start. Agents are known only from live workers."""
    from ...records import InvalidInput
    from ...records.errors import unknown

    workers = live_workers(client)
    modes = {*backend(client).settings.all_modes(), *(mode for worker in workers for mode in worker.modes)}
    agents = {agent for worker in workers for agent in worker.agents}
    for what, name, known in (("mode", options.get("mode"), modes), ("agent", options.get("agent"), agents)):
        if name and known and (name.lower() if what == "mode" else name) not in known:
            raise InvalidInput(f"{unknown(what, name, known)} {advice}")


def _report_submitted(client: "Client", job: "Job", wait: bool, as_json: bool) -> None:
    from ..output.following import follow, print_result
    from ..output.narration import why_queued

    if wait:
        follow(client, job, ask=True)
        return print_result(job, as_json)
    info = job.info()
    if why := why_queued(info):
        warn(why)
    return write_json(info) if as_json else write(job.id)


def jobs(
    status: Annotated[
        str | None, filter_option("status: queued, running, waiting, succeeded, failed or cancelled")
    ] = None,
    agent: AgentFilter = None,
    mode: ModeFilter = None,
    session: SessionFilter = None,
    group: GroupFilter = None,
    parent: Annotated[str | None, Option(metavar="JOB", help="Only this job's children.")] = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    text: TextFilter = None,
    metadata: MetadataFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    (start, stop), fields = parse_period(since, until), parse_single_fields(metadata, "--metadata")
    with connect(session=session) as client:
        named = partial(client.jobs, status=status, agent=agent, mode=mode, session=session, group=group, parent=parent)
        next_page = partial(named, since=start, until=stop, text=text, metadata=fields)
        list_newest(next_page, limit, as_json, "No jobs.", _job_row)


def _job_row(job: "JobInfo") -> Row:
    created = when(job.created_at)[5:-3]
    return {
        "job": job.id,
        "tenant": job.tenant,
        "status": status_of(job),
        "agent": job.agent,
        "created": created,
        "prompt": job.title,
    }


def show(
    job_id: JobId,
    context: Annotated[bool, Option("--context", help="Print what the model saw.")] = False,
    step: Annotated[int | None, Option(metavar="N", min=1, help="At this step. By default, at the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Print a job's state, steps and answer, or what its model saw."""
    from ..output.details import show_job, show_view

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
    from ..output.following import follow, print_events, print_result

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
    from ..output.following import print_result
    from ..output.narration import how_to_decide, why_queued

    with connect() as client:
        info = (job := client.job(job_id)).info()
        if why := why_queued(info):
            warn(why)
        for call in (*info.pending, *info.children_pending):
            warn(f"{call.name} waits for a person: {' or '.join(how_to_decide(call.job_id, call))}")
        print_result(job, as_json, timeout)


@expand_flags
def retry(
    job_id: JobId,
    limits: LimitFlags,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="The same key gives the same retry.")] = None,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Go on from a failed or cancelled job, as a new job."""
    with connect() as client:
        job = client.job(job_id).retry(limits.limits(), idempotency_key=idempotency_key)
        _report_submitted(client, job, wait, as_json)
