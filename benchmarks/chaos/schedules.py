"""What `--schedules` adds: schedules that tick every minute of the real clock, and the audit of their ticks."""

import time
from collections import Counter, defaultdict
from datetime import datetime

from airwing.client.blocking import THREAD
from support.agents import call, script
from support.hooked import bytes_for

from .feature import Feature
from .files import has_file
from .waiting import settled
from .workload import MODE, OPERATOR, UPLOAD, client_of, mark, owners, tenant_of

NAMES = ("plain-1", "plain-2", "plain-3", "in-session", "with-file")
"""Every owner has these. With the archive, the session of `in-session` has to come back for each tick."""


def minutes(after, until):
    """The whole minutes in a span of time, in seconds since 1970."""
    return set(range(int(after // 60 + 1) * 60, int(until) + 1, 60))


def check_ticks(ticks, required, allowed, info):
    """Yields each fault's kind and detail. `ticks` has the tick of each of a schedule's jobs."""
    times = Counter(ticks)
    yield from (("tick twice", tick) for tick, count in times.items() if count > 1)
    yield from (("tick without a job", tick) for tick in required - times.keys())
    yield from (("job without a tick", tick) for tick in times.keys() - allowed)
    if (info.jobs, info.skipped, info.missed) != (len(ticks), 0, 0):
        yield "schedule's counts are wrong", f"{len(ticks)} jobs, but {info}"


class Schedules(Feature):
    """The driver's own clock says which ticks were due. The feed says which jobs there were, and the listing agrees."""

    def __init__(self, stage):
        super().__init__(stage)
        self._schedules, self._ticks = {}, defaultdict(list)
        self._required = self._allowed = frozenset()

    def prepare(self):
        self._before = time.time()
        for owner in owners(self.options):
            prompt, client = script(call("tick"), f"done {mark(owner)}"), client_of(self.client, owner)
            extras = {"in-session": {"session": "ticks"}, "with-file": {"files": {UPLOAD: bytes_for(owner)}}}
            for name in NAMES:
                options = {"cron": "* * * * *", "agent": "witness", "mode": MODE, **extras.get(name, {})}
                self._schedules[owner, name] = client.schedule(name, prompt, **options)
        self._after = time.time()

    def notice(self, update):
        if "tick" in update.metadata:
            self.ledger.add_job(update.job_id, owner := update.tenant or OPERATOR, "tick")
            self.ledger.add_session(owner, update.session)

    def stop(self):
        def overdue():
            return {where: each.info().next_at.timestamp() <= until for where, each in self._schedules.items()}

        def unfinished():
            return {status: len(self.client.jobs(status=status)) for status in ("queued", "running", "waiting")}

        until = time.time()
        settled(overdue, self.options.patience)
        for schedule in self._schedules.values():
            schedule.pause()
        # A minute that began while the schedules were being set or paused may or may not have its jobs.
        self._required, self._allowed = minutes(self._after, until), minutes(self._before, time.time())
        for _ in range(2):  # a job may slip between two of the listings
            settled(unfinished, self.options.patience)

    def check_job(self, job):
        if not (tick := job.info.metadata.get("tick")):
            return
        owner, name = self.ledger.owner_of(job.info.id), job.info.metadata["schedule"]
        self._ticks[owner, name].append(due := round(datetime.fromisoformat(tick).timestamp()))
        late = round(job.info.created_at.timestamp() - due, 1)
        self.counts["seconds to the latest tick's job"] = max(self.counts["seconds to the latest tick's job"], late)
        if late < 0:
            yield "tick too early"
        if set(job.effects.details("ticked", str(tenant_of(owner)), name, tick)) - {job.info.id}:
            yield "tick twice"
        if name == "with-file" and job.of("job_started"):
            session = client_of(self.async_client, owner).session(job.info.session)
            if not THREAD.wait(has_file(session, UPLOAD, owner)):
                yield "file differs"

    def audit(self):
        for where, schedule in self._schedules.items():
            for kind, detail in check_ticks(self._ticks[where], self._required, self._allowed, schedule.info()):
                self.found.add(kind, f"{where}: {detail}")
        self.counts["schedules"] = len(self._schedules)
        self.counts["ticks due"] = len(self._required) * len(self._schedules)
        self.counts["ticks with a job"] = sum(map(len, self._ticks.values()))

    def clean_up(self):
        for schedule in self._schedules.values():
            schedule.delete()
