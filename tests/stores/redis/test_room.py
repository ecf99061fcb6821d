"""A large write that does not fit is refused whole, and never fills Redis for the other jobs."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.client import StoreUnavailable
from airwing.context.workspace.files import Files
from airwing.records.bounds import MAX_UNCHECKED_BYTES
from airwing.records.errors import NoRoom
from airwing.stores.outages import retry_on_outage
from airwing.stores.redis.blobs import RedisBlobStore
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing.session_rig import Rig
from airwing.tools import ContextAwareTool, tool
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.redis_server import RedisServer
from support.serving import serving

MIB = 1 << 20
NO_INFO = ("--user", *["default", "on", "nopass", "~*", "&*", "+@all", "-info"])


@tool
def produce(mib: int) -> str:
    """Return that much text."""
    return "x" * (mib * MIB)


class Save(ContextAwareTool):
    name = "save"

    def execute(self, kib: int, count: int = 1) -> str:
        """Write files of that size."""
        for number in range(count):
            self.context.workspace.write(f"{number}.txt", f"{number:04}" * (kib * 256))
        return "Saved."


AGENT = Agent("a", model=FollowsScript(), tools=[produce, Save()])


@pytest.fixture(params=[(), NO_INFO], ids=["with INFO", "without INFO"])
def server(request, tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "32mb", *request.param) as server:
        yield server


@pytest.fixture
def connection(server):
    return RedisConnection(server.url, "n")


@pytest.fixture
def client(connection):
    with serving([AGENT], connection) as client:
        yield client


with_info = pytest.mark.parametrize("server", [()], indirect=True, ids=["with INFO"])


def stored(server):
    """The bytes of all files and large documents."""
    keys = [*server.redis.scan_iter("n:v1:blobs:*"), *server.redis.scan_iter("n:v1:doc-pieces:*")]
    return sum(server.redis.hstrlen(key, field) for key in keys for field in server.redis.hkeys(key))


def never_full(server):
    return "errorstat_OOM" not in server.redis.info("errorstats")


def run(client, *steps, **options):
    job = client.submit(script(*steps, "Done."), agent="a", mode="navigator", **options)
    assert job.result(60).output == "Done."
    return [event for event in job.events(follow=False) if event.type == "call_finished"]


def test_a_result_or_a_file_that_does_not_fit_fails_its_call_and_leaves_nothing(client, server):
    result, file = run(client, call("produce", mib=40), call("save", kib=40 << 10))
    assert (result.outcome, result.path, file.outcome) == ("error", None, "error")
    assert "The tool ran" in result.content and "maxmemory" in result.content and "maxmemory" in file.content
    assert stored(server) == 0
    assert run(client, call("produce", mib=8))[0].path


@with_info
def test_many_files_stop_short_of_a_full_redis_and_a_long_prompt_is_then_cut(client, server):
    assert "no room" in run(client, call("save", kib=200, count=200))[0].content
    assert run(client, call("save", kib=100))[0].outcome == "ok"
    job = client.submit("word " * 120_000, agent="a", mode="navigator")
    assert "could not be stored" in next(event.prompt for event in job.events() if event.type == "job_started")
    assert never_full(server)


def test_concurrent_large_writes_are_each_stored_whole_or_not_at_all(connection, server):
    blobs = RedisBlobStore(connection)

    def put(number):
        try:
            blobs.put("s", str(number), bytes([number]) * (8 * MIB))
        except NoRoom:
            return None
        return number

    with ThreadPoolExecutor(8) as pool:
        writes = [pool.submit(put, number) for number in range(8)]
    kept = [number for write in writes if (number := write.result()) is not None]
    assert len(kept) < 4 and stored(server) == len(kept) * (8 * MIB + 1)
    assert all(blobs.get("s", str(number)) == bytes([number]) * (8 * MIB) for number in kept)


@with_info
def test_files_of_a_submit_a_child_or_a_fork_that_do_not_fit_are_refused_whole(client, server):
    files = {f"{number}.txt": f"{number:04}" * 50_000 for number in range(75)}
    options = {"files": files, "idempotency_key": "k"}
    (child,) = run(client, call("delegate", task=script("Hello."), files=list(files)), **options)
    assert child.outcome == "error" and "no room" in child.content
    (job,), before = client.jobs(), stored(server)
    for session in (None, "named"):
        with pytest.raises(StoreUnavailable, match="no room"):
            client.submit("Go.", files=files, session=session)
    for _ in range(2):  # the name is free again
        with pytest.raises(StoreUnavailable, match="no room"):
            client.session(job.session).fork(name="copy")
    repeat = script(call("delegate", task=script("Hello."), files=list(files)), "Done.")
    assert client.submit(repeat, agent="a", mode="navigator", **options).id == job.id
    assert stored(server) == before and never_full(server)


def test_a_document_that_does_not_fit_is_refused_whole(client, server, monkeypatch):
    monkeypatch.setattr("zlib.compress", lambda data, _: data)  # saves the time that random text would take
    with pytest.raises(StoreUnavailable, match="full"):
        client.knowledge().add("large", "x" * (40 * MIB))
    assert (client.knowledge().keys(), stored(server)) == ([], 0)


@with_info
def test_an_ingest_of_many_documents_stops_short_of_a_full_redis(client, server):
    server.redis.config_set("maxmemory", "12mb")
    with pytest.raises(StoreUnavailable, match="no room"):
        client.knowledge().add_many((str(n), base64.b64encode(os.urandom(50_000)).decode()) for n in range(400))
    assert client.knowledge().keys() and never_full(server)


@with_info
async def test_a_small_write_waits_for_a_full_redis(connection, server):
    files, tries = Files(RedisBlobStore(connection), "s"), []

    async def write():
        server.redis.config_set("maxmemory", "32mb" if tries else 1)
        tries.append(1)
        return files.store("a.txt", "x" * MAX_UNCHECKED_BYTES)

    assert (await retry_on_outage(write)).size == MAX_UNCHECKED_BYTES and len(tries) == 2


class Interleaved(RedisConnection):
    """Calls `meanwhile` once, after a blob's third piece."""

    def __init__(self, server, meanwhile):
        super().__init__(server.url, "n")
        self.meanwhile, self.pieces = meanwhile, 0

    def eval(self, script, keys, arguments):
        self.pieces += isinstance(arguments[-1], bytes)
        if self.pieces == 4:
            self.meanwhile()
        return super().eval(script, keys, arguments)


@with_info
def test_a_writer_sends_again_what_a_refused_writer_of_the_same_blob_freed(server, connection):
    data = os.urandom(5 * MIB)

    def refused():
        server.redis.config_set("maxmemory", "1mb")
        with pytest.raises(NoRoom):
            RedisBlobStore(connection).put("s", "blob", data)
        assert stored(server) == 0
        server.redis.config_set("maxmemory", "32mb")

    RedisBlobStore(Interleaved(server, refused)).put("s", "blob", data)
    server.redis.config_set("maxmemory", "1mb")
    RedisBlobStore(connection).put("s", "blob", data)  # a repeat needs no room, and frees nothing
    assert RedisBlobStore(connection).get("s", "blob") == data


@with_info
def test_pieces_that_an_older_airwing_is_writing_too_are_not_freed(server):
    def older_writer_starts():
        server.redis.hset("n:v1:blobs:s", mapping={"blob:0": bytes(MIB), "blob:1": bytes(MIB)})
        server.redis.config_set("maxmemory", "1mb")

    with pytest.raises(NoRoom):
        RedisBlobStore(Interleaved(server, older_writer_starts)).put("s", "blob", bytes(8 * MIB))
    assert server.redis.hexists("n:v1:blobs:s", "blob:1")


@with_info
def test_the_large_results_of_one_step_cannot_pass_the_workspaces_cap_together(client, server, monkeypatch):
    monkeypatch.setattr("airwing.context.workspace.files.MAX_WORKSPACE_BYTES", 5 * MIB)
    results = run(client, [call("produce", mib=2)] * 5)
    assert (len(results), sum(bool(result.path) for result in results)) == (5, 2)


async def test_a_snapshot_is_skipped_when_redis_is_nearly_full(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "7mb") as server:
        holder = await Rig(store := RedisSessionStore(server.url)).start("a")
        await store.write_snapshot(holder.lease, b"small")
        await store.write_snapshot(holder.lease, bytes(2 * MIB))
        assert await store.read_snapshot(holder.claim.job.scope) == b"small"
