"""What `airwing replay` does: choosing the jobs, and running their replays as one group."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ...client import Client, Group, Job
from ...client.blocking import THREAD
from ...client.tenant import tenant_records
from ...records import AirwingError, Conflict, InvalidInput, JobInfo, NotFound, Page, QueueFull
from ...records.bounds import MAX_PAGE
from ..connection import backend
from ..output.comparisons import Report, ScoredPair
from ..output.narration import why_queued
from ..output.terminal import console, count, dollars, note, warn
from .replay_checks import Scorer

MIN_DEFAULT_CAP = 1.0


def named_jobs(client: Client, job_ids: Sequence[str]) -> list[JobInfo]:
    jobs = [client.job(job_id).info() for job_id in dict.fromkeys(job_ids)]
    for job in jobs:
        if job.tenant != backend(client).tenant:  # a group, and so the cost cap, is within one tenant
            raise InvalidInput(f"Job {job.id} is tenant {job.tenant!r}'s. Replay that one's jobs with --tenant.")
    return jobs


def select_jobs(client: Client, next_page: Callable[..., Page[JobInfo]], limit: int) -> list[JobInfo]:
    """The newest that can be replayed. Raises NotFound if there is none, so that a CI run cannot pass on nothing."""
    jobs, cursor, of_tenants = list[JobInfo](), None, 0
    while len(jobs) <= limit:
        page = next_page(limit=MAX_PAGE, cursor=cursor)
        ran = [job for job in page if job.status.ended and job.started_at and not job.parent]
        ran = [job for job in ran if job.origin_kind != "replay"]
        jobs += (own := [job for job in ran if job.tenant == backend(client).tenant])
        of_tenants += len(ran) - len(own)
        if not (cursor := page.cursor):
            break
    if of_tenants:
        warn("Tenants' jobs are left out. --tenant NAME replays one tenant's.")
    if not jobs:
        raise NotFound("No job that has run and ended matches. Replays and sub-agents' jobs do not count.")
    if len(jobs) > limit:
        note((f"These are the newest {limit:,}. Raise --limit for more.", "dim"))
    return jobs[:limit]


def default_cap(jobs: Sequence[JobInfo]) -> float | None:
    """None if an original has no cost, since a job whose model has no price fails under a cap."""
    if any(job.usage.unpriced for job in jobs):
        warn("Some of the originals' cost is unknown, so the replays have no cap. --max-cost sets one.")
        return None
    return max(2 * sum(job.usage.cost or 0 for job in jobs), MIN_DEFAULT_CAP)


def run_replays(
    client: Client,
    jobs: Sequence[JobInfo],
    agent: str | None,
    cap: float | None,
    scorer: Scorer,
    timeout: float | None,
    *,
    skip: bool,
) -> Report:
    """With `skip`, a job that cannot be replayed is left out. Whatever cuts this short cancels the replays."""
    group, screen = client.group(f"replay-{secrets.token_hex(4)}", max_cost=cap), console(stderr=True)
    note(f"Replaying {count(len(jobs), 'job')} in group {group.name}{f', for up to {dollars(cap)}' if cap else ''}.")
    columns = TextColumn("{task.description}"), BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn()
    batch, pairs, timed_out = _Batch(client, jobs, agent, group, skip=skip), dict[str, ScoredPair](), False

    def score(replay: Job) -> None:
        pair = replay.comparison()
        pairs[pair.original.id] = scorer.score(pair)

    try:
        with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
            task = bar.add_task("Forking", total=len(jobs))
            batch.top_up(lambda: bar.advance(task))
            if not batch.unfinished:
                raise NotFound("None of the jobs can be replayed.")
            bar.reset(task, total=len(batch.unfinished) + len(batch.left), description="Replaying")
            for replay in group.as_completed(timeout):
                score(replay)
                batch.unfinished.pop(replay.id, None)
                batch.top_up()
                bar.update(task, completed=len(pairs), total=len(pairs) + len(batch.unfinished) + len(batch.left))
    except TimeoutError:  # what has been paid for is still reported
        unstarted = f" {len(batch.left):,} more were not started." if batch.left else ""
        warn(f"The time is up. Cancelled {count(group.cancel(), 'replay')}.{unstarted}")
        timed_out = True
        for replay in batch.unfinished.values():
            score(replay)
    except BaseException:
        with suppress(AirwingError):
            if cancelled := group.cancel():
                warn(f"Cancelled {count(cancelled, 'replay')}.")
        raise
    return Report(group.name, cap, [pairs[job.id] for job in jobs if job.id in pairs], timed_out)


class _Batch:
    """Submits the replays. They take at most half of a tenant's `max_queued`, so that its real jobs still get in."""

    def __init__(self, client: Client, jobs: Sequence[JobInfo], agent: str | None, group: Group, *, skip: bool) -> None:
        self._client, self._agent, self._group, self._skip = client, agent, group, skip
        self._lanes: set[tuple[str, str]] = set()
        self.left = deque(jobs)
        self.unfinished: dict[str, Job] = {}
        tenant = backend(client).tenant
        max_queued = tenant and THREAD.wait(tenant_records(backend(client).fleet).read(tenant)).max_queued
        self._most = max(max_queued // 2, 1) if max_queued else len(jobs)

    def top_up(self, advance: Callable[[], None] = lambda: None) -> None:
        """Submit as many as there is room for. A full queue is an error only if no replay's end can make room."""
        # Ctrl-C waits for the replay that is being made, which would otherwise escape the cancel or leave its fork.
        with ThreadPoolExecutor(1) as thread:
            while self.left and len(self.unfinished) < self._most:
                try:
                    thread.submit(self._submit, self.left[0]).result()
                except QueueFull:
                    if self.unfinished:
                        return
                    raise
                self.left.popleft()
                advance()

    def _submit(self, job: JobInfo) -> None:
        try:
            replay = self._client.job(job.id).replay(self._agent, group=self._group.name)
        except (Conflict, InvalidInput, NotFound) as error:
            if not self._skip:
                raise
            warn(f"Skipped job {job.id}: {error}")
            return
        self.unfinished[replay.id] = replay
        if (lane := (job.mode, self._agent or job.agent)) not in self._lanes and (why := why_queued(replay.info())):
            warn(why)
        self._lanes.add(lane)
