"""A webhook receiver on loopback that verifies with `standardwebhooks`, and an audit of what it got."""

import asyncio
import base64
import hashlib
import inspect
import json
import os
import socket
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from airwing.stores.loop_thread import LoopThread
from support.redis_server import wait_until

_THREAD = LoopThread("webhook-receivers")


def new_secret():
    return f"whsec_{base64.b64encode(os.urandom(32)).decode()}"


class Arrival(NamedTuple):
    """What the audit needs of a request. `change` is as `change_of` gives it, and `body` is a digest."""

    id: str
    job: str
    change: str
    body: str
    verified: bool
    accepted: bool


def _describe(kind, reason, time):
    return f"{kind} {reason} {time.timestamp():.3f}"


def change_of(update):
    return _describe(f"job.{update.status}", update.reason, update.time)


@dataclass
class Request:
    """`status` is None until the request has been answered."""

    raw: web.Request
    body: bytes
    verified: bool
    status: int | None = None

    def __post_init__(self):
        self.id, self.json = self.raw.headers["webhook-id"], json.loads(self.body)
        self.type, self.data = self.json["type"], self.json["data"]

    @property
    def accepted(self):
        return self.status in range(200, 300)

    def arrival(self):
        change = _describe(self.type, self.data["reason"], datetime.fromisoformat(self.json["timestamp"]))
        digest = hashlib.sha256(self.body).hexdigest()[:16]
        return Arrival(self.id, self.data["id"], change, digest, self.verified, self.accepted)


class Receiver:
    """`answer(request)` gives a status or an aiohttp response, and may be async. It can be replaced at any time.

    With `record`, no request is kept. That function gets each one as it is answered or abandoned.
    """

    def __init__(self, answer=lambda request: 204, record=None):
        self.answer, self.secret, self.requests, self._record = answer, new_secret(), [], record
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def env(self, name="app", **fields):
        """The workers' variables for an endpoint here."""
        fields = {"url": f"{self.url}/hook", "secret": self.secret, **fields}
        return {f"AIRWING_WEBHOOKS__{name}__{field}".upper(): str(value) for field, value in fields.items()}

    def accepted(self, job=None):
        return [each for each in self.requests if each.accepted and job in (None, each.data["id"])]

    def wait_for(self, job, kind="job.succeeded"):
        """The job's accepted requests, once one is of this type."""
        wait_until(lambda: any(each.type == kind for each in self.accepted(job.id)), what=f"{kind} of {job.id}")
        return self.accepted(job.id)

    async def _handle(self, raw):
        body = await raw.read()
        try:
            verified = bool(Webhook(self.secret).verify(body, dict(raw.headers)))
        except WebhookVerificationError:
            verified = False
        request = Request(raw, body, verified)
        if not self._record:
            self.requests.append(request)
        try:
            answer = self.answer(request) if verified else 401
            answer = await answer if inspect.isawaitable(answer) else answer
            response = web.Response(status=answer) if isinstance(answer, int) else answer
            request.status = response.status
            return response
        finally:
            if self._record:
                self._record(request)

    def __enter__(self):
        async def start():
            self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
            await self._runner.setup()
            await web.SockSite(self._runner, self._listener).start()

        _THREAD.wait(start())
        return self

    def __exit__(self, *_):
        _THREAD.wait(self._runner.cleanup())


async def hang(request):
    await asyncio.Future()


def audit(receiver, changes):
    """What is wrong with the receiver's requests, a line each. `changes` are the feed's, from `client.updates`."""
    expected, arrivals = defaultdict(list), defaultdict(list)
    for change in changes:
        expected[change.job_id].append(change_of(change))
    for request in receiver.requests:
        arrivals[request.data["id"]].append(request.arrival())
    jobs = expected.keys() | arrivals.keys()
    return [f"job {job}: {kind}: {detail}" for job in jobs for kind, detail in check_job(arrivals[job], expected[job])]


def check_job(arrivals, changes):
    """Yields the kind and the detail of each fault in one job's requests. Both lists are in order."""
    bodies, accepted = {}, []
    for arrival in arrivals:
        if not arrival.verified:
            yield "bad signature", arrival.id
        if bodies.setdefault(arrival.id, arrival.body) != arrival.body:
            yield "two bodies under one id", arrival.id
        if arrival.id in (each.id for each in accepted[:-1]):
            yield "sent again after a later change", arrival.id
        elif arrival.accepted and not (accepted and accepted[-1].id == arrival.id):
            accepted.append(arrival)
    if (got := [each.change for each in accepted]) != changes:
        detail = f"it had {changes}, and the receiver accepted {got}"
        if Counter(changes) - Counter(got):
            yield "missing", detail
        else:
            yield "out of order" if len(got) == len(changes) else "one change too many", detail
