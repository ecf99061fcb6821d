"""`airwing replay`: past jobs again, with today's agents."""

from contextlib import closing
from functools import partial
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from ..connection import connect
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
from .jobs import check_names
from .options import TIMED_OUT, Json, Timeout
from .periods import parse_period

DEFAULT_LIMIT = 100
MAX_JOBS = 10_000


def replay(
    job_ids: Annotated[
        list[str] | None, Argument(metavar="[JOB...]", help="The jobs' ids, in place of filters.")
    ] = None,
    status: Annotated[str | None, filter_option("status: succeeded, failed or cancelled")] = None,
    agent: AgentFilter = None,
    mode: ModeFilter = None,
    session: SessionFilter = None,
    group: GroupFilter = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    text: TextFilter = None,
    metadata: MetadataFilter = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=1, max=MAX_JOBS, help="Replay the newest N that match.")
    ] = DEFAULT_LIMIT,
    other_agent: Annotated[
        str | None, Option("--with", metavar="AGENT", help="Replay with this agent, and not each job's own.")
    ] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="DOLLARS", min=0, help="For all together; 0 for no cap. By default, twice the originals' cost."),
    ] = None,
    check: Annotated[
        str | None, Option(metavar="MODULE.FUNCTION", help="Takes each comparison, and returns a bool or a score.")
    ] = None,
    min_score: Annotated[float, Option(metavar="SCORE", help="The lowest score that passes.")] = 0.5,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Run past jobs again with today's agents, and compare.

    No tool with a side effect runs: a call gets the result that the original got. The exit code is 1 if a replay
    broke where its original succeeded, was stopped by the cost cap, or failed the check. Ctrl-C cancels the replays.
    """
    from ..output.comparisons import print_report
    from .replay_batch import default_cap, named_jobs, run_replays, select_jobs
    from .replay_checks import Scorer

    (start, stop), fields = parse_period(since, until), parse_single_fields(metadata, "--metadata")
    filtered = any((status, agent, mode, session, group, since, until, text, fields))
    if bool(job_ids) == filtered:
        raise BadParameter("Give either jobs' ids, or filters such as --agent support --since 7d.")
    with closing(Scorer(check, min_score)) as scorer, connect(session=session) as client:
        check_names(client, {"agent": other_agent}, advice="Start a worker that has it.")
        named = partial(client.jobs, status=status, agent=agent, mode=mode, session=session, group=group)
        next_page = partial(named, since=start, until=stop, text=text, metadata=fields)
        jobs = named_jobs(client, job_ids) if job_ids else select_jobs(client, next_page, limit)
        cap = default_cap(jobs) if max_cost is None else max_cost or None
        report = run_replays(client, jobs, other_agent, cap, scorer, timeout, skip=not job_ids)
    print_report(report, as_json)
    raise Exit(TIMED_OUT if report.timed_out else int(any(pair.problem for pair in report.pairs)))
