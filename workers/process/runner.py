"""From a claim to the job's last commit: crashes, lost leases and drains."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...records import CallFinished, ConfigError, JobEnded, JobPaused, JobStatus, ModelReplied, UnsupportedVersion
from ...records.errors import LeaseLost, unknown
from ...records.tenants import qualify
from ...records.transitions import Claim, Lease
from ...stores.knowledge.embedders.fleet import JobAccount, charged_to
from ...stores.outages import retry_on_outage
from ...stores.protocols.sessions import READ_PAGE, read_all
from ...tools.run.threads import NoThread
from ..hooks import tracing
from ..hooks.failures import HookStop
from ..loop.journal import Journal
from ..loop.outcomes import DRAINED, NO_THREAD, Outcome, Pause, failed
from . import logs
from .log_loader import LogLoader
from .mcp_servers import ServerDown
from .setup import open_job
from .worker_services import WorkerServices

logger = logging.getLogger("airwing.worker")

DEFER_PAUSE_SECONDS = 2


@dataclass
class HeldJob:
    """A lease that this worker holds, and the task that runs its job."""

    lease: Lease
    task: asyncio.Task[Outcome] | None = None
    interrupted: bool = False
    """By a drain or a lost lease, as opposed to a CancelledError from the application's code."""

    def interrupt(self) -> None:
        if self.task:
            self.interrupted = True
            self.task.cancel()


class JobRunner:
    """Runs the loops of claimed jobs, and commits how each run ended."""

    def __init__(self, services: WorkerServices) -> None:
        self.held: dict[str, HeldJob] = {}
        """By the lease's token."""
        self._services = services
        self._settings = services.settings
        self._store = services.stores.sessions

    async def run(self, lease: Lease, claim: Claim, on_progress: Callable[[], None]) -> None:
        """Run the job until it ends or waits."""
        job, journal, loop = claim.job, Journal(self._services.queue, lease, claim, on_progress), None
        loader = LogLoader(self._store, job, journal)

        async def advance() -> Outcome:
            nonlocal loop
            if not loop and (failure := await self._preflight_failure(claim)):
                return failure
            try:
                loop = loop or await open_job(self._services, claim, journal, loader)
                return await loop.run()
            except SystemExit as error:  # out of a task, it would stop the event loop, which may be the application's
                raise RuntimeError(f"The job's code raised {error!r}") from error

        self.held[lease.token] = held_job = HeldJob(lease)
        account = charged_to(
            JobAccount(job.info.session, job.info.agent, journal.spend, journal.record_call, self._services.meter.add)
        )
        try:
            with logs.job_context(job.info, journal), account, tracing.job_span(job.info, job.spec.trace) as span:
                while True:  # runs again if something reached the inbox before the release
                    held_job.task = task = asyncio.create_task(advance())
                    outcome = await self._outcome(task, held_job, claim)
                    if not self._services.draining.is_set():  # a drain has a deadline
                        await loader.before_release(ends=isinstance(outcome, JobEnded))
                    if await self._release(journal, outcome):
                        break
                if isinstance(outcome, JobEnded) and outcome.reason:
                    tracing.fail(span, outcome.reason)
        except LeaseLost:
            logger.info("Job %s was cancelled or taken over.", lease.job_id)
            with suppress(Exception):
                await self._services.stores.collect_if_deleted(qualify(job.info.tenant, job.info.session), job.scope)
        finally:
            del self.held[lease.token]
            journal.released.set()

    async def _outcome(self, task: asyncio.Task[Outcome], held_job: HeldJob, claim: Claim) -> Outcome:
        """Await the job's task, and turn its exception into a failure or a pause. Raises LeaseLost."""
        try:
            return await task
        except LeaseLost:
            raise
        except UnsupportedVersion as error:
            if await self._deferrals(claim) * DEFER_PAUSE_SECONDS >= self._settings.defer_seconds:
                return failed("unsupported_version", str(error))
            return Pause("unsupported_version", DEFER_PAUSE_SECONDS, JobStatus.QUEUED)
        except HookStop as stop:
            return failed(stop.reason, stop.error)
        except NoThread:
            return NO_THREAD
        except ServerDown:
            return Pause("mcp_unavailable", DEFER_PAUSE_SECONDS, JobStatus.QUEUED)
        except ConfigError as error:
            return failed("config_error", str(error))
        except BaseException as error:  # the application's code may raise SystemExit or a stray CancelledError
            cancelled, current = isinstance(error, asyncio.CancelledError), asyncio.current_task()
            if not task.done() or (cancelled and current and current.cancelling()):
                raise
            if cancelled and held_job.interrupted:
                return DRAINED  # or the lease is gone, which the commit will find
            logger.exception("The job failed on an unexpected error.")
            return failed("internal_error", f"{error!r}. The worker's log has the traceback.")

    async def _deferrals(self, claim: Claim) -> int:
        """How often in a row the job has been left for a newer worker. Read from the log, so all workers count."""
        start, count = claim.job.first - 1 if claim.job.first else claim.position, 0
        for event in await retry_on_outage(lambda: read_all(self._store, claim.job.scope, start, claim.position)):
            if isinstance(event, JobPaused) and event.reason == "unsupported_version":
                count += 1
            elif event.type != "job_resumed":
                count = 0
        return count

    async def _preflight_failure(self, claim: Claim) -> JobEnded | None:
        """The failure of a job that cannot run here, or has crashed too often to be tried again."""
        info, registry = claim.job.info, self._services.registry
        if info.agent not in registry.agents:
            if info.tenant:  # the other agents' names are not for a tenant
                return failed("unknown_agent", f"Unknown agent {info.agent!r}.")
            advice = "Name its module in AIRWING_AGENTS on the workers."
            return failed("unknown_agent", f"{unknown('agent', info.agent, registry.agents)} {advice}")
        if info.mode not in registry.modes:  # only without Celery: a Celery worker reads only its modes' queues
            return failed("config_error", unknown("mode", info.mode, registry.modes))
        if claim.crashes < self._settings.max_attempts:
            return None
        running: dict[str, str] = {}
        start = max(claim.position - READ_PAGE, claim.job.first - 1 if claim.job.first else claim.position)
        for event in await retry_on_outage(lambda: self._store.read(claim.job.scope, start, READ_PAGE)):
            if isinstance(event, ModelReplied):
                running = {call.id: call.name for call in event.calls}
            elif isinstance(event, CallFinished) and event.outcome != "unknown":
                running.pop(event.call_id, None)
        during = f", last while it ran {', '.join(sorted(set(running.values())))}" if running else ""
        return failed("max_attempts", f"The job lost its worker {claim.crashes} times without progress{during}.")

    async def _release(self, journal: Journal, outcome: Outcome) -> bool:
        """Commit the outcome and give the lease up. False if something came to the inbox first."""
        if isinstance(outcome, Pause):
            return await journal.commit(
                JobPaused(reason=outcome.reason),
                pause_as=outcome.status,
                wake_seconds=outcome.wake_seconds,
                if_inbox_empty=outcome.for_inbox,
            )
        gave_up = outcome.reason == "max_attempts"
        return await journal.end(outcome, if_inbox_empty=outcome.status is JobStatus.SUCCEEDED, no_attempt=gave_up)
