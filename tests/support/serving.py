"""A worker in the test's own process, so that a test can script its model and watch its tools."""

from contextlib import AsyncExitStack, contextmanager

from airwing.client import Client
from airwing.client.blocking import Blocking
from airwing.client.client import client_on
from airwing.config.settings import load_settings
from airwing.records import AssistantMessage
from airwing.stores.backend import Backend
from airwing.stores.bundle import redis_stores
from airwing.stores.queue.broker import LocalBroker
from airwing.stores.queue.job_queue import JobQueue
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers.process.local import local_worker
from airwing.workers.registry import AgentRegistry, by_name
from support.redis_server import wait_until


@contextmanager
def serving(agents, connection=None, options=None, for_worker=lambda stores: stores):
    if connection is None:
        with InMemoryClient(agents) as client:
            yield client
        return
    settings, broker, stack = load_settings(defer_seconds=0, **options or {}), LocalBroker(), AsyncExitStack()
    stores = redis_stores(connection, settings)
    backend = Backend(settings, stores, JobQueue(stores, broker))
    worker = local_worker(for_worker(stores), broker, AgentRegistry(settings, by_name(agents), settings.all_modes()))
    connection.thread.wait(stack.enter_async_context(worker))
    client = Client.__new__(Client)
    Blocking.__init__(client, client_on(backend))
    try:
        yield client
    finally:
        connection.thread.wait(stack.aclose())


def pending(job, count=1):
    """The job's pending calls, once it has given up its slot for that many."""
    return wait_until(lambda: (i := job.info()).status == "waiting" and len(i.pending) == count and i.pending)


def types(job):
    return [event.type for event in job.events(follow=False)]


def steps_in(request):
    return sum(isinstance(message, AssistantMessage) for message in request.messages)


def calling(*calls):
    """A model that makes these calls in one reply, and then answers with their results."""

    def reply(request):
        return " | ".join(m.content for m in request.messages if m.role == "tool") or list(calls)

    return ScriptedModel(reply)


def parked(job, reason):
    """The job's latest wait, once it has given up its slot for that reason."""
    wait_until(lambda: ((info := job.info()).status, info.reason) == ("waiting", reason))
    return [event for event in job.events(follow=False) if event.type == "call_waiting"][-1]
