"""What `--archive` adds: follow-ups to sessions that have been archived, and the audit of both tiers."""

import asyncio
import pickle
import random
from functools import partial

from redis import RedisError

from airwing.client import NotFound
from airwing.client.blocking import THREAD, inner
from airwing.records.tenants import qualify
from support.audit_archive import check_sessions, contents_of
from support.checks import key

from .feature import Feature
from .processes import in_processes
from .waiting import insist, settled
from .workload import client_of, tenant_of

AFTER_SECONDS = 1
FOLLOW_UP_SHARE = 0.25
"""The chance that a job, which may be a follow-up itself, is followed by another in its session."""


class FollowUps(Feature):
    """Goes on with some sessions: half of the time once they are archived, and else at about the time of the move."""

    async def accompany(self, app, conversation, job):
        await app.end_of(job.id)
        owner, session, name = conversation.owner, conversation.session or job.id, conversation.name
        client, rng = client_of(self.async_client, owner), random.Random(f"{self.options.seed} follow {name}")
        try:
            contents = await insist(partial(contents_of, client.session(session)))
        except NotFound:
            return  # the audit finds its job lost
        if conversation.notebook:  # other sessions' notes evict its own
            contents = contents._replace(notes=set())
        statement = "UPDATE sessions SET contents = ? WHERE owner = ? AND name = ?"
        self.ledger.write(statement, pickle.dumps(contents), owner, session)
        while rng.random() < FOLLOW_UP_SHARE:
            if rng.random() < 0.5:
                while await self._is_live(owner, session):  # noqa: ASYNC110
                    await asyncio.sleep(0.3)
            else:
                await asyncio.sleep(AFTER_SECONDS + rng.uniform(0, 0.5))
            is_archived = not await self._is_live(owner, session)
            self.counts.update({"follow-ups": 1, "follow-ups to an archived session": int(is_archived)})
            # With the first job's submit repeated beside it, two callers restore the session at once.
            also = [partial(conversation.submit, self.async_client)] if rng.random() < 0.3 else []
            prompt = conversation.prompt(name := f"{name}f")
            submit = partial(client.submit, prompt, session=session, idempotency_key=name.rpartition("~")[2])
            follow_up, *repeats = await asyncio.gather(*map(insist, [submit, *also]))
            app.acknowledge(follow_up.id, owner, "follow-up", name)
            self.counts["repeated submits"] += len(repeats)
            for repeat in repeats:
                if repeat.id != job.id:
                    self.found.add("repeated job", repeat.id)
            await app.end_of(follow_up.id)

    async def _is_live(self, owner, session):
        name = key(self.fleet, f"session:{qualify(tenant_of(owner), session)}")
        while True:
            try:
                return await asyncio.to_thread(self.server.redis.exists, name)
            except RedisError:
                await asyncio.sleep(0.1)

    def stop(self):
        def live():
            return {name.decode(): 1 for name in self.server.redis.keys(key(self.fleet, "session:*"))}

        for name in settled(live, self.options.patience):
            self.found.add("never archived", name)

    def audit(self):
        rows = self.ledger.rows("SELECT * FROM sessions WHERE contents IS NOT NULL")
        for count, faults in in_processes(self.fleet, _compare, rows):
            self.counts["sessions compared"] += count
            for kind, where in faults:
                self.found.add(kind, " ".join(where))


def _compare(client, rows):
    def read(where):
        return THREAD.wait(contents_of(client_of(inner(client), where[0]).session(where[1])))

    earlier = {(owner, name): pickle.loads(contents) for owner, name, contents in rows}
    return len(rows), list(check_sessions(read, earlier))
