"""What `--tenants` adds: owners that use the same names, and the audit that nothing passes between them."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from airwing.client import NotFound, StoreUnavailable
from support.checks import key
from support.witness import OWNER_MARK, tag_of

from .application import CONSUMER
from .feature import Feature
from .waiting import insist
from .workload import COLLECTION, DOCUMENT, NOTEBOOK, TENANTS, client_of, mark, owners, tenant_of

LISTENER = "globex"
"""It reads its own feed, under the same consumer's name as the operator."""


def furnish(client, owner):
    """Give an owner the document and the note that its jobs look for."""
    client.knowledge(COLLECTION).add(DOCUMENT, f"The opening hours of {mark(owner)} are 9 to 5.")
    client.notebook(NOTEBOOK).save("motto", f"The motto of {mark(owner)} is to mind its own business.", importance=5)


def check_isolation(job, owner, has_notebook, counts):
    """Yields the kinds of fault in the record of one of `owner`'s jobs."""
    if job.info.tenant != tenant_of(owner):
        yield "job of the wrong tenant"
    if set(OWNER_MARK.findall(str(job.events))) - {owner}:
        yield "another tenant's data in a log"
    for start in job.of("job_started"):
        shown = job.effects.details("shown", tag_of(start.prompt))
        counts["requests checked for another tenant's data"] += 0 if "tick" in job.info.metadata else len(shown)
        if set(shown) - {owner}:
            yield "another tenant's data sent to the model"
    for call in job.calls:
        if call.name == "whose" and set(job.effects.details("whose", job.final_label(call))) - {str(tenant_of(owner))}:
            yield "tool ran for the wrong tenant"
        if call.name in ("get_knowledge", "search_knowledge") or (call.name == "recall_notes" and has_notebook):
            for result in job.of("call_finished", call) if job.info.status == "succeeded" else ():
                counts["reads of a notebook" if call.name == "recall_notes" else "reads of a collection"] += 1
                if f"of {mark(owner)} " not in result.content:
                    yield "tenant's own data not found"


def peaks(changes):
    """The most jobs that each owner had running at once. `changes` are (job, owner, status), in order."""
    running, most = {}, Counter()
    for job_id, owner, status in changes:
        own = running.setdefault(owner, set())
        (own.add if status == "running" else own.discard)(job_id)
        most[owner] = max(most[owner], len(own))
    return most


def check_account(info, usage, spent, peak):
    """Yields the kinds of fault in a tenant's record. `spent` is what its logs add up to, by (year, month)."""
    now = datetime.now(UTC)
    if (info.queued, info.running, info.waiting) != (0, 0, 0):
        yield "tenant's counts not back at 0"
    if abs(info.cost - spent[now.year, now.month]) > 1e-4 or abs(usage - sum(spent.values())) > 1e-4:
        yield "tenant's spending is not its jobs'"
    if peak > TENANTS[info.name].get("max_running", peak):
        yield "tenant over its max_running"


class Tenants(Feature):
    """Sets the tenants up, has them reach for each other's jobs, and audits their data and their accounts."""

    def __init__(self, stage):
        super().__init__(stage)
        self._spent = {owner: Counter() for owner in owners(self.options)}

    def prepare(self):
        for name, settings in TENANTS.items():
            self.client.tenant(name, **settings)
        for owner in owners(self.options):
            furnish(client_of(self.client, owner), owner)

    async def run(self, app):
        listener = self.async_client.for_tenant(LISTENER)
        while app.finished < self.options.jobs:
            with suppress(StoreUnavailable):
                async for update in listener.updates(CONSUMER, timeout=0):
                    self.counts["updates in a tenant's own feed"] += 1
                    # The ledger learns of a child, a tick or a slow submit only later.
                    if update.tenant != LISTENER or self.ledger.owner_of(update.job_id) not in (LISTENER, None):
                        self.found.add("another tenant's update in a feed", update.job_id)
                    await update.ack()
                    if app.finished == self.options.jobs:
                        return
            await asyncio.sleep(0.2)

    async def accompany(self, app, conversation, job):
        rng = random.Random(f"{self.options.seed} reach {conversation.name}")
        if rng.random() < 0.1:
            stranger = rng.choice([name for name in TENANTS if name != conversation.owner])
            handle = self.async_client.for_tenant(stranger).job(job.id)
            for action in (handle.info, handle.cancel, partial(handle.send, f"From {mark(stranger)}.")):
                try:
                    await insist(action)
                except NotFound:
                    self.counts["calls on another tenant's job refused"] += 1
                else:
                    self.found.add("reached another tenant's job", job.id)

    def notice(self, update):
        self.counts["waits for a tenant's max_running"] += update.reason == "tenant_full"

    def check_job(self, job):
        owner = self.ledger.owner_of(job.info.id)
        self.counts[f"jobs of {owner}"] += 1
        for reply in job.of("model_replied"):
            self._spent[owner][reply.time.year, reply.time.month] += reply.usage.cost
        return check_isolation(job, owner, job.info.notebook == NOTEBOOK, self.counts)

    def audit(self):
        most = peaks(self.ledger.rows("SELECT job, owner, status FROM changes ORDER BY millis, serial"))
        for name in TENANTS:
            info, usage = self.client.tenant(name).info(), self.client.for_tenant(name).usage(by=["day"])
            for kind in check_account(info, sum(row.known_cost for row in usage), self._spent[name], most[name]):
                self.found.add(kind, f"{info}, {usage}; its logs have {self._spent[name]}; {most[name]} ran at once")
            self.counts[f"most running at once for {name}"] = most[name]
            self.counts[f"cents spent by {name}"] = round(100 * sum(self._spent[name].values()))
        if running := int(self.server.redis.hget(key(self.fleet, "shares"), "running") or 0):
            self.found.add("tenant's counts not back at 0", f"all tenants together have {running} running")
        for owner in owners(self.options):
            client = client_of(self.client, owner)
            stored = [client.notebook(NOTEBOOK).recall(), client.knowledge(COLLECTION).get(DOCUMENT)]
            if set(OWNER_MARK.findall(str(stored))) != {owner} or client.collections() != [COLLECTION]:
                self.found.add("another tenant's data in a notebook or a collection", owner)

    def clean_up(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: self.client.tenant(name).erase(), TENANTS))
        notebook = self.client.notebook(NOTEBOOK)
        for name in notebook.keys():  # noqa: SIM118
            notebook.delete(name)
        self.client.knowledge(COLLECTION).delete()
