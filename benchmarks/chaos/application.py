"""The application in a chaos run: it submits the jobs, reads the feed, approves calls and has callbacks sent."""

import asyncio
from contextlib import suppress
from functools import partial

from airwing.client import Conflict, Forbidden, NotFound, StoreUnavailable
from airwing.client.blocking import inner
from support.hooked import sent_secret

from .callbacks import Builder
from .waiting import insist
from .workload import conversations

CONSUMER = "chaos"
IN_FLIGHT = 100
"""Fewer than the fleet's slots, so that a takeover's time is not time spent in a queue."""
CONVERSATIONS = 300
"""With those that wait for a follow-up. So an archive that falls behind slows the submits."""


class Application:
    """Submits each job until it is acknowledged. It holds only the conversations that are under way."""

    def __init__(self, stage, features):
        self._stage, self._features, self._client = stage, features, inner(stage.fleet.client)
        self._ledger, self._ends = stage.ledger, {}
        self.started = self.acknowledged = self.ended = self.finished = 0
        self.allowed = 0
        """How many may have been submitted by now. This spreads the jobs over the faults."""
        self.is_held = False
        """Set while a feature has a backlog."""
        self.is_done = False

    async def run(self):
        """Until it is cancelled, which is once `is_done` is set and the last fault has been repaired."""
        async with asyncio.TaskGroup() as services:
            services.create_task(self._attend(services))
            services.create_task(Builder(self._client, self._stage.fleet).run(services))
            async with asyncio.TaskGroup() as work:
                for feature in self._features:
                    work.create_task(feature.run(self))
                for conversation in conversations(self._stage.options):
                    while not self._has_room():  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                    self.started += 1
                    work.create_task(self._converse(conversation))
                    await asyncio.sleep(0.005)
            self.is_done = True

    def _has_room(self):
        limit = min(self.allowed, self.ended + IN_FLIGHT, self.finished + CONVERSATIONS)
        return self.started < limit and not self.is_held

    async def _converse(self, conversation):
        job = await insist(partial(conversation.submit, self._client))
        self.acknowledge(job.id, conversation.owner, "first", conversation.name)
        self._ledger.add_session(conversation.owner, conversation.session or job.id)
        self.acknowledged += 1
        async with asyncio.TaskGroup() as tasks:
            for feature in self._features:
                tasks.create_task(feature.accompany(self, conversation, job))
            await self.end_of(job.id)
            self.ended += 1
        self.finished += 1

    def acknowledge(self, job_id, owner, kind, name):
        if not self._ledger.add_job(job_id, owner, kind, name):
            self._stage.found.add("one job for two submits", job_id)

    async def end_of(self, job_id):
        if not self._ledger.has_ended(job_id):
            await self._ends.setdefault(job_id, asyncio.Event()).wait()

    async def _attend(self, tasks):
        while True:
            # Opening the feed again brings back at once what a lost reply held, which would else take a minute.
            with suppress(StoreUnavailable):
                async for update in self._client.updates(CONSUMER, timeout=1):
                    tasks.create_task(self._handle(update, self._record(update)))
            await asyncio.sleep(0.01)

    def read_rest_of_feed(self):
        """Once `run` has been cancelled."""
        for update in self._stage.fleet.client.updates(CONSUMER, timeout=0):
            self._record(update)
            update.ack()

    def _record(self, update):
        if is_new := self._ledger.add_change(update):
            for feature in self._features:
                feature.notice(update)
        return is_new

    async def _handle(self, update, is_new):
        if update.status.ended and (end := self._ends.pop(update.job_id, None)):
            end.set()
        elif is_new and update.reason == "approval":
            with suppress(NotFound):  # its tenant has been erased
                await self._approve(self._client.job(update.job_id))
        await insist(update.ack)

    async def _approve(self, job):
        info = await insist(job.info)
        for pending in info.pending:
            label = pending.arguments["label"]
            edit = {"label": f"{label}@edited"} if label.endswith("-edit") else None
            with suppress(Conflict, Forbidden):
                if edit and info.agent != "witness":
                    await insist(partial(job.send, f"Edited, for {sent_secret(job.id)}."))
                await insist(partial(job.approve, pending.id, by="chaos", arguments=edit))
