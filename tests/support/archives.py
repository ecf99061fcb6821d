"""A namespace with an archive, whose moves the test makes itself, and sessions with some of everything in them."""

from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import func, select

from airwing.client import Client
from airwing.client.blocking import Blocking, inner
from airwing.client.client import backend_of, client_on
from airwing.config.settings import load_settings
from airwing.stores.archive import tables
from airwing.stores.archive.archiver import Archiver
from airwing.stores.backend import Backend
from airwing.stores.bundle import redis_stores
from airwing.stores.queue.broker import LocalBroker
from airwing.stores.queue.job_queue import JobQueue
from airwing.stores.redis.connection import RedisConnection
from support.agents import call, script
from support.redis_server import wait_until
from support.serving import parked, pending, serving
from support.stored import dump
from support.waiting_agents import waiter


class Tiers:
    def __init__(self, client, server, namespace):
        self._server = server
        self.client, self.redis, self.namespace, self._url = client, server.redis, namespace, server.url
        self.stores = backend_of(inner(client)).stores
        self.archive = self.stores.sessions.archive

    @property
    def env(self):
        """The variables of a command on these tiers."""
        url = backend_of(inner(self.client)).settings.database_url.get_secret_value()
        return {"AIRWING_REDIS_URL": self._url, "AIRWING_NAMESPACE": self.namespace, "AIRWING_DATABASE_URL": url}

    def key(self, name):
        return f"{self.namespace}:v1:{name}"

    def submit(self, *steps, **options):
        return self.client.submit(script(*steps), **{"agent": "waiter", **options})

    def run(self, *steps, **options):
        (job := self.submit(*steps, **options)).result(60)
        return job

    def live(self):
        """The names of the sessions that are in Redis."""
        return {key.decode().split(":", 3)[3] for key in self.redis.keys(self.key("session:*"))}

    def archive_all(self, but=()):
        """Do the workers' part without its waits, until only those sessions are in Redis."""

        def done():
            for name in self.redis.zrange(self.key("archivable"), 0, -1):
                self.redis.zadd(self.key("archivable"), {name: 0}, xx=True)
            while Archiver(self.archive, 0).work():
                pass
            self.finish_deferred()
            return self.live() <= set(but) and not self.redis.exists(self.key("deferred"))

        wait_until(done, 20, "the sessions to be archived")

    def finish_deferred(self):
        if tasks := self.redis.zrange(self.key("deferred"), 0, -1):
            self.archive.script("next_batch", tasks)

    def collect_all(self):
        def done():
            for scope in self.redis.zrange(self.key("archive-garbage"), 0, -1):
                self.redis.zadd(self.key("archive-garbage"), {scope: 0}, xx=True)
            Archiver(self.archive, 10**6).work()
            self.finish_deferred()
            self.archive.redis.thread.wait(
                self.stores.collect(map(bytes.decode, self.redis.smembers(self.key("garbage"))))
            )
            return not self.redis.exists(*map(self.key, ("archive-garbage", "garbage", "deferred")))

        wait_until(done, 20, "deletions to finish")

    def rows(self):
        """How many each table has, of those that have any."""
        with self.archive.read() as connection:
            counts = {
                table.name: connection.scalar(select(func.count()).select_from(table).where(*self.archive.where(table)))
                for table in (*tables.OF_A_COPY, tables.FILES)
            }
        return {name: count for name, count in counts.items() if count}

    def kinds(self):
        """The kinds of key that hold something of a session or a job."""
        fleet = {"archive", "changes", "consumers", "counts", "format", "fork-search", "group", "heartbeats", "lanes"}
        fleet |= {"claimed", "modes", "serial", "served", "unacknowledged", "usage", "usage-days", "workers"}
        return {name.removeprefix("v1:").split(":")[0] for name in dump(self.redis, self.namespace)} - fleet

    def twin(self):
        """The same, with connections of its own, as in another process."""
        url = backend_of(inner(self.client)).settings.database_url
        return Tiers(self.other_client(database_url=url), self._server, self.namespace)

    def other_client(self, **settings):
        """With these settings alone, and so without the database unless it is given."""
        loaded, client = load_settings(**settings), Client.__new__(Client)
        stores = redis_stores(RedisConnection(self._url, self.namespace), loaded)
        Blocking.__init__(client, client_on(Backend(loaded, stores, JobQueue(stores, LocalBroker()))))
        return client


@contextmanager
def tiers_on(server, namespace, database_url, **settings):
    connection = RedisConnection(server.url, namespace)
    options = {"database_url": database_url, **settings}
    with serving([waiter], connection, options, lambda stores: replace(stores, archiver=None)) as client:
        (tiers := Tiers(client, server, namespace)).archive.attach()
        yield tiers


def fill(tiers):
    """Every kind of thing that a session can hold. Returns the jobs by name."""
    navigator = {"mode": "navigator", "metadata": {"user": 7, "tags": ["a"]}, "session": "chat"}
    tiers.client.group("batch", max_running=5)
    jobs = {
        "first": tiers.run(
            [call("save_note", key="Größe", content="nul\0inside"), call("add_todo", item="Plan")],
            call("write_file", path="out.md", content="Written."),
            call("delegate", task=script(call("delegate", task=script("Deep."))), files=["in.bin"]),
            files={"in.bin": b"\xff\x00" * 600_000, "empty.txt": ""},
            idempotency_key="in-session",
            knowledge_filter={"acl": "all"},
            **navigator,
        ),
        "keyed": tiers.run("STRASSE 100%_sure.", idempotency_key="anywhere", group="batch", metadata={"user": 8}),
        "grouped": tiers.run("Second.", group="batch", retention=0),
    }
    jobs["decided"] = job = tiers.submit(call("guarded", label="x"), call("build", label="y"), **navigator)
    job.deny(pending(job)[0].id, "No.", by="bob")
    job.resolve(parked(job, "callback").call_id, "green")
    job.result(60)
    jobs["cancelled"] = job = tiers.submit(call("nap", seconds=3_600), **navigator)
    parked(job, "sleep")
    job.send("Unread.")
    job.cancel()
    jobs["unstarted"] = job = tiers.submit("Never.", delay=3_600)
    job.cancel()
    tiers.client.session("chat").fork(name="fork")
    return jobs


def _pages(listing, **filters):
    items = page = listing(limit=2, **filters)
    while page.cursor:
        items += (page := listing(limit=2, cursor=page.cursor, **filters))
    return list(items)


def everything(client):
    """All that can be read, to compare before and after a move."""
    jobs, sessions = _pages(client.jobs), _pages(client.sessions)
    middle = jobs[len(jobs) // 2].created_at if jobs else None
    filters = [{"status": "succeeded"}, {"status": "queued"}, {"agent": "waiter", "mode": "navigator"}]
    filters += [{"session": "chat"}, {"group": "batch"}, {"since": middle}, {"until": middle}, {"text": "straße 100%_"}]
    filters += [
        {"text": "%"},
        {"metadata": {"user": 7.0}},
        {"metadata": {"user": 7, "tags": ["a"]}, "status": "cancelled"},
    ]
    filters += [{"parent": job.id} for job in jobs]

    def of_job(job):
        try:
            result = job.result(0)
        except Exception as error:
            result = type(error), str(error)
        events = list(job.events(follow=False))
        return job.info(), result, events, events[1:] and list(job.events(after=events[0].id, follow=False))

    def of_session(session):
        files = {file: session.read_bytes(file.path) for file in session.files()}
        return session.export(), session.notes(), session.todos(), files, session.events(after="2", limit=3)

    group = client.group("batch")
    return {
        "jobs": jobs,
        "sessions": sessions,
        "listings": [[job.id for job in _pages(client.jobs, **each)] for each in filters],
        "each job": [of_job(client.job(job.id)) for job in jobs],
        "each session": [of_session(client.session(session.id)) for session in sessions],
        "group": (group.info(), [job.id for job in group.as_completed(0)]),
    }
