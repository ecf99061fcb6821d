"""What `--tenants` also adds: a further tenant that is erased in mid-run, among the faults."""

import asyncio
import re
from functools import partial

from airwing.client import NotFound
from support.agents import call, script
from support.audit import stored_matches

from .feature import Feature
from .tenants import furnish
from .waiting import insist
from .workload import MODE, mark, plan

ERASED = "umbrella"
_MOST_JOBS = 1_000


class Erasure(Feature):
    """Its jobs come on top of `--jobs`, under the others' names. So those must outlast the erasure untouched."""

    def prepare(self):
        self.client.tenant(ERASED, weight=1, max_running=8)
        furnish(self.client.for_tenant(ERASED), ERASED)

    async def run(self, app):
        half, client = self.options.jobs // 2, self.async_client.for_tenant(ERASED)
        count = min(self.options.jobs // 20 + 1, _MOST_JOBS)
        for row in range(count):
            while app.acknowledged < half * (row + 1) // count:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            job = await insist(partial(plan(self.options, ERASED, row).submit, self.async_client))
            app.acknowledge(job.id, ERASED, "erased", None)
        endless = script(call("linger", label=f"{mark(ERASED)}endless"))
        job = await insist(partial(client.submit, endless, agent="witness", mode=MODE, idempotency_key="endless"))
        app.acknowledge(job.id, ERASED, "erased", None)
        await insist((await self.async_client.tenant(ERASED)).erase)
        self.counts["jobs of the erased tenant"] = count + 1

    def audit(self):
        for job_id in self.ledger.column("SELECT id FROM jobs WHERE kind = 'erased'"):
            try:
                self.client.job(job_id).info()
            except NotFound:
                continue
            self.found.add("left after an erasure", job_id)
        for text in stored_matches(self.fleet, re.compile(f"{ERASED}.{{0,60}}")):
            self.found.add("left after an erasure", text)
