"""What `chaos.py --archive` adds: follow-ups to sessions that have been archived, and the audit of both tiers."""

import asyncio
import random
import time
from collections import Counter
from functools import partial

from chaos_callbacks import insist
from redis import RedisError

from airwing.client import NotFound
from airwing.client.blocking import THREAD
from support.audit_archive import check_listing, check_sessions, contents_of
from support.checks import key

AFTER_SECONDS = 1
FOLLOW_UP_SHARE = 0.25
"""The chance that a job, which may be a follow-up itself, is followed by another in its session."""


class FollowUps:
    """Goes on with some sessions: half of the time once they are archived, and else at about the time of the move."""

    def __init__(self, client, havoc, seed):
        self._client, self._redis, self._seed = client, havoc.server.redis, seed
        self._prefix = key(havoc.fleet, "session:")
        self.acknowledged, self.counts, self.repeated = [], Counter(), []
        self.contents = {}
        """By session: what it held when its first job had ended."""

    async def follow(self, session, first_id, submit_first, submit_next, ended):
        """`submit_next` takes a source of randomness and a name. `ended` waits for a job's end."""
        rng, name = random.Random(f"{self._seed} {session}"), session
        try:
            self.contents[session] = await insist(partial(contents_of, self._client.session(session)))
        except NotFound:
            return  # the audit finds its job lost
        while rng.random() < FOLLOW_UP_SHARE:
            if rng.random() < 0.5:
                while await self._is_live(session):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
            else:
                await asyncio.sleep(AFTER_SECONDS + rng.uniform(0, 0.5))
            self.counts["follow-ups"] += 1
            self.counts["follow-ups to an archived session"] += not await self._is_live(session)
            # With the first job's submit repeated beside it, two callers restore the session at once.
            also = [submit_first()] if rng.random() < 0.3 else []
            job, *repeats = await asyncio.gather(submit_next(rng, name := f"{name}f"), *also)
            self.acknowledged.append(job.id)
            self.counts["repeated submits"] += len(repeats)
            self.repeated += [repeat.id for repeat in repeats if repeat.id != first_id]
            await ended(job.id)

    async def _is_live(self, session):
        while True:
            try:
                return await asyncio.to_thread(self._redis.exists, self._prefix + session)
            except RedisError:
                await asyncio.sleep(0.1)

    def audit(self, client, found):
        """Add what this finds to the main audit's findings."""

        def read(name):
            return THREAD.wait(contents_of(self._client.session(name)))

        repeated = (("repeated job", job_id) for job_id in self.repeated)
        for kind, where in (*check_sessions(read, self.contents), *check_listing(client, found.logs.keys()), *repeated):
            found.faults.setdefault(kind, []).append(where)
        found.counts.update(self.counts)
        found.counts["sessions compared"] = len(self.contents)


def settled(remaining, patience):
    """What `remaining()` gives once that is nothing, or has not shrunk for `patience` seconds."""
    least, since = None, 0
    while left := remaining():
        if least is None or len(left) < least:
            least, since = len(left), time.monotonic()
        if time.monotonic() - since > patience:
            break
        time.sleep(0.5)
    return left
