"""The files of a refused submit are freed at once, and no other job's."""

from types import SimpleNamespace

import pytest

from airwing.client.client import client_on
from airwing.config.settings import load_settings
from airwing.records import Conflict, SessionBusy, StoreUnavailable
from airwing.records.errors import StoreFull
from airwing.stores.backend import Backend
from airwing.stores.bundle import MemoryStores, redis_stores
from airwing.stores.queue.broker import LocalBroker
from airwing.stores.queue.contents import from_text
from airwing.stores.queue.job_queue import JobQueue

A, B = "A" * 300_000, "B" * 100


@pytest.fixture(params=["memory", "redis"])
def rig(request, connection):
    stores = MemoryStores() if request.param == "memory" else redis_stores(connection, load_settings())

    def held():
        """The text of every blob, as often as it is stored."""
        if request.param == "memory":
            values = [data for scope in stores.blobs._scopes.values() for data in scope.values()]
        else:
            keys = connection.call("KEYS", connection.keys("blobs", "*"))
            values = [data for key in keys for data in connection.call("HVALS", key)]
        return sorted(data.decode() for data in values if len(data) >= len(B))

    async def files_of(job):
        scope, given = (await stores.sessions.job(job.id)).scope, await stores.sessions.input(job.id)
        return [stores.blobs.get(scope, file.blob).decode() for file in given.files]

    client = client_on(Backend(load_settings(), stores, JobQueue(stores, LocalBroker())))
    return SimpleNamespace(client=client, stores=stores, held=held, files_of=files_of)


async def test_the_bytes_are_freed_with_the_text_and_stored_once_in_a_session(rig):
    windows, text = (A + "\r\n").encode(), A + "\n"
    await rig.client.submit("Go.", session="s", idempotency_key="k")
    for options, error in (({"if_busy": "reject"}, SessionBusy), ({"idempotency_key": "k"}, Conflict)):
        with pytest.raises(error):
            await rig.client.submit("Go.", files={"a": windows}, session="s", **options)
    assert rig.held() == []
    for _ in range(2):
        await rig.client.submit("Go.", files={"a": windows}, session="s")
    assert rig.held() == sorted([windows.decode(), text])
    for info in await rig.client.jobs():
        await rig.client.job(info.id).cancel()
    await rig.client.session("s").delete()
    assert rig.held() == []


async def test_a_busy_session_a_conflict_and_a_repeat_free_their_files_but_not_a_queued_jobs(rig):
    for options in ({"session": "s"}, {}):
        before = rig.held()
        first = await rig.client.submit("Go.", files={"a": A}, idempotency_key="k", **options)
        with pytest.raises(SessionBusy):
            await rig.client.submit(
                "Go.", files={"a": A, "b": B}, session=(await first.info()).session, if_busy="reject"
            )
        with pytest.raises(Conflict, match="idempotency key"):
            await rig.client.submit("Go.", files={"a": A, "b": B}, idempotency_key="k", **options)
        assert (await rig.client.submit("Go.", files={"a": A}, idempotency_key="k", **options)).id == first.id
        assert rig.held() == [*before, A] and await rig.files_of(first) == [A]


async def test_a_session_stores_a_file_once_however_often_it_is_submitted(rig):
    jobs = [await rig.client.submit("Go.", files={"a": A, "same": A}, session="s") for _ in range(3)]
    assert rig.held() == [A] and await rig.files_of(jobs[-1]) == [A, A]


async def test_a_refusal_spares_what_a_concurrent_submit_or_an_older_writer_is_about_to_name(rig, monkeypatch):
    await rig.client.submit("Go.", session="s")
    submit = rig.stores.sessions.submit
    scope, (older, blobs) = await rig.stores.sessions.reserve("s"), from_text("b", B)

    async def interleaved(submission):
        if submission.if_busy == "reject":
            rig.stores.blobs.put(scope, older.blob, blobs[older.blob])
        else:
            with pytest.raises(SessionBusy):
                await rig.client.submit("Go.", files={"a": A, "b": B}, session="s", if_busy="reject")
        return await submit(submission)

    monkeypatch.setattr(rig.stores.sessions, "submit", interleaved)
    job = await rig.client.submit("Go.", files={"a": A}, session="s")
    assert await rig.files_of(job) == [A] and rig.held() == [A, B]


@pytest.mark.parametrize("session", [None, "s"])
@pytest.mark.parametrize(("error", "left"), [(StoreFull, []), (StoreUnavailable, [A])])
async def test_a_full_store_frees_the_files_and_an_unknown_outcome_keeps_them(rig, monkeypatch, session, error, left):
    async def fail(_):
        raise error

    monkeypatch.setattr(rig.stores.sessions, "submit", fail)
    with pytest.raises(error):
        await rig.client.submit("Go.", files={"a": A}, session=session)
    assert rig.held() == left


async def test_a_store_without_remove_keeps_names_by_content_and_frees_a_new_sessions_files(rig):
    inner = rig.stores.blobs
    rig.stores.blobs = SimpleNamespace(put=inner.put, get=inner.get, delete=inner.delete)
    for _ in range(2):
        job = await rig.client.submit("Go.", files={"a": A}, session="s")
    await rig.client.submit("Go.", idempotency_key="k")
    with pytest.raises(Conflict):
        await rig.client.submit("Go.", files={"b": B}, idempotency_key="k")
    assert (await rig.stores.sessions.input(job.id)).files[0].blob == from_text("a", A).written.blob
    rig.stores.blobs = inner
    assert rig.held() == [A]


@pytest.mark.parametrize("subclass", [False, True])
async def test_a_store_that_only_forwards_or_inherits_remove_gets_names_by_content(rig, subclass):
    inner, cache = rig.stores.blobs, {}

    class Caching(type(inner) if subclass else object):
        """By name alone, which 0.1's Protocol allows."""

        def __init__(self):
            pass

        def __getattr__(self, name):
            return getattr(inner, name)

        def put(self, scope, name, data):
            inner.put(scope, name, cache.setdefault(name, data))

        def get(self, scope, name):
            return inner.get(scope, name)

    rig.stores.blobs = Caching()
    for session in "stt":
        assert await rig.files_of(await rig.client.submit("Go.", files={"a": A}, session=session)) == [A]
