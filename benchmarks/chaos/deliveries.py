"""What `--webhooks` adds: receivers that fail at times, and the audit of what they accepted."""

import asyncio
import random
import time
from contextlib import suppress
from functools import partial

from airwing.client import StoreUnavailable
from support.webhooks import Arrival, Receiver, check_job

from .erasure import ERASED
from .feature import Feature
from .waiting import settled
from .workload import OPERATOR

FAILING_SHARE = 0.1
BACKLOG = 5_000
"""Submits wait while an endpoint has more pending. The feed drops what is a million changes behind."""


class Deliveries(Feature):
    """One endpoint gets every job's changes. With tenants, another gets those of one tenant."""

    def __init__(self, stage, stack):
        """Before any worker starts, since it adds to their variables."""
        super().__init__(stage)
        self.refuse_until, self._rng = 0, random.Random(self.options.seed)
        self._tenants = {"all": None, "acme": "acme"} if self.options.tenants else {"all": None}
        for name, tenant in self._tenants.items():
            receiver = stack.enter_context(Receiver(self._answer, partial(self._record, name)))
            # From the default back-off of 2 seconds, the unluckiest of a million deliveries would take minutes.
            self.fleet.env |= receiver.env(name, backoff_seconds=0.05, **({"tenant": tenant} if tenant else {}))
        self.fleet.env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    async def _answer(self, request):
        if time.time() < self.refuse_until:
            return 503
        await asyncio.sleep(0.01)  # so that a kill finds requests under way
        return 500 if self._rng.random() < FAILING_SHARE else 204

    def _record(self, endpoint, request):
        row = (endpoint, request.data["tenant"] or OPERATOR, *request.arrival())
        self.ledger.write("INSERT INTO arrivals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)

    async def run(self, app):
        while app.finished < self.options.jobs:
            with suppress(StoreUnavailable):
                pending = max((info.pending for info in await self.async_client.webhooks()), default=0)
                self.counts["most webhooks pending"] = max(self.counts["most webhooks pending"], pending)
                app.is_held = pending > BACKLOG
            await asyncio.sleep(0.25)

    def stop(self):
        """Waits for what the feed has. The audit then names what is missing."""
        had = "SELECT count(*) FROM changes WHERE owner = coalesce(?, owner) AND owner != ?"
        owed = {name: self.ledger.value(had, tenant, ERASED) for name, tenant in self._tenants.items()}

        def remaining():
            infos = self.client.webhooks()
            return {info.name: info.pending or max(owed[info.name] - info.delivered, 0) for info in infos}

        # The fleet's count includes the erased tenant's deliveries, so the receiver's own has the last word.
        got = "SELECT count(DISTINCT id) FROM arrivals WHERE endpoint = ? AND accepted AND owner != ?"
        settled(remaining, self.options.patience)
        settled(
            lambda: {name: max(count - self.ledger.value(got, name, ERASED), 0) for name, count in owed.items()},
            self.options.patience,
        )

    def check_job(self, job):
        job_id, owner = job.info.id, self.ledger.owner_of(job.info.id)
        changes = [description for _, description in self.ledger.changes_of(job_id)]
        for name, tenant in self._tenants.items():
            rows = list(
                self.ledger.rows("SELECT * FROM arrivals WHERE job = ? AND +endpoint = ? ORDER BY rowid", job_id, name)
            )
            if any(row[1] != owner for row in rows) or (rows and tenant not in (None, owner)):
                yield "webhook: across tenants"
            elif tenant in (None, owner):
                self.counts[f"webhooks owed to endpoint {name}"] += len(changes)
                yield from (f"webhook: {kind}" for kind, _ in check_job([Arrival(*row[2:]) for row in rows], changes))

    def audit(self):
        strays = {
            "webhook: of an unknown job": f"WHERE owner != '{ERASED}' AND job NOT IN (SELECT id FROM jobs)",
            "webhook: across tenants": f"WHERE owner = '{ERASED}' AND endpoint != 'all'",
            "webhook: one id for two jobs": "GROUP BY id HAVING min(job) != max(job)",
        }
        for kind, condition in strays.items():
            for job_id in self.ledger.column(f"SELECT DISTINCT job FROM arrivals {condition}"):
                self.found.add(kind, job_id)
        for info in self.client.webhooks():
            if info.pending or info.failed or info.dropped:
                self.found.add("webhook: still pending, or given up", str(info))
        totals = (
            "SELECT count(*), count(*) - total(accepted), total(accepted) - count(DISTINCT iif(accepted, id, NULL))"
        )
        [figures] = self.ledger.rows(f"{totals} FROM arrivals")
        names = ("webhook requests", "webhook requests refused or cut off", "webhooks accepted again")
        self.counts.update(dict(zip(names, map(int, figures), strict=True)))
