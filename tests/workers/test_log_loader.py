"""Claims that start from a snapshot: the same jobs as without one, and a cache that is safe to lose."""

import threading
import zlib
from dataclasses import replace

import pytest

from airwing.records import ModelReply, ToolCall, log
from airwing.stores.queue.results import wait_for_end
from airwing.stores.redis.snapshots import LuaSnapshots
from airwing.testing import AsyncInMemoryClient, ScriptedModel
from airwing.tools import ContextAwareTool, Sleep, tool
from airwing.workers import Agent, Hook
from airwing.workers.process import log_loader, snapshots

SMALL = ToolCall("fetch", {"words": 3})


async def fetch(words: int, pad: str = ""):
    return f"{words} " + "word " * words


async def nap():
    return Sleep(0.001)


class Count(ContextAwareTool):
    name = "count"

    async def execute(self):
        self.context.state["items"] = len(self.context.history)
        return [self.context.history[0].content, len(self.context.workspace.files())]


class CountOnThread(ContextAwareTool):
    name = "count_on_thread"

    def execute(self):
        return [self.context.history[0].content, self.context.state]


class Rig:
    """One session, whose model makes the calls that a turn is given, one to a step."""

    def __init__(self, monkeypatch, hooks=()):
        self.due, self.model = [], ScriptedModel(self.reply, context_window=8_000)
        tools = [fetch, nap, Count(), CountOnThread(), tool(fetch, name="rare", deferred=True)]
        self.client = AsyncInMemoryClient([Agent("a", tools=tools, hooks=hooks)], model=self.model)
        self.store = self.client._backend.stores.sessions
        self.calls = {name: [] for name in ("read", "read_blocking", "read_snapshot", "write_snapshot")}
        for name, calls in self.calls.items():
            monkeypatch.setattr(self.store, name, self.noting(getattr(self.store, name), calls))

    def noting(self, method, calls):
        return lambda *given: calls.append((threading.current_thread().name, *given[1:])) or method(*given)

    def reply(self, request):
        return self.due.pop(0) if request.tools and self.due else ModelReply(content="Done [1].")

    async def turn(self, *calls, prompt="Go on.", **options):
        self.due = list(calls)
        for each in self.calls.values():
            each.clear()
        return await self.end_of(await self.client.submit(prompt, agent="a", mode="navigator", session="s", **options))

    async def end_of(self, job):
        """Waits without reading the log, so that every read is the worker's."""
        info = (await wait_for_end(self.store, job.id, lambda: self.store.job(job.id))).info
        self.job, self.scope = job, (await self.store.session("s")).scope
        return info.reason or info.status

    @property
    def first_read(self):
        return self.calls["read"][0][1]

    def redis(self, command, kind, *arguments):
        return self.store._connection.call(command, self.store._keys(kind, self.scope), *arguments)


@pytest.fixture
def make_rig(monkeypatch):
    rigs = []

    def make(long_log=4, long_tail=2, **options):
        monkeypatch.setattr(log_loader, "LONG_LOG", long_log)
        monkeypatch.setattr(log_loader, "LONG_TAIL", long_tail)
        rigs.append(Rig(monkeypatch, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.client.close()


@pytest.fixture
async def rig(make_rig):
    await (rig := make_rig()).turn(SMALL, prompt="First.")
    assert rig.redis("EXISTS", "snapshot")
    return rig


async def varied_session(rig):
    large, wait = [ToolCall("fetch", {"words": 500 + number}) for number in range(6)], ToolCall("nap")
    await rig.turn(*large, ToolCall("fetch", {"words": 9_000}), prompt="Never guess.", files={"a.txt": "A walrus."})
    await rig.turn(ToolCall("search_tools", {"query": "rare"}), ToolCall("search_knowledge", {"query": "walrus"}))
    await rig.turn(*large[:2], wait, ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "No."}))
    await rig.turn(ToolCall("write_file", {"path": "a.txt", "content": "New."}), ToolCall("list_files"))
    await rig.turn(ToolCall("count"), ToolCall("count_on_thread"), ModelReply(stop="refusal"))
    await rig.end_of(await rig.job.retry())
    await rig.turn(ToolCall("search_history", {"query": "guess"}), knowledge_filter={"team": "red"})
    await rig.turn(*(replace(call, arguments={**call.arguments, "pad": "x y " * 300}) for call in large))
    for _ in range(3):
        await rig.turn(large[0], prompt="Say more. " * 400)
    events = await rig.store.read(rig.scope, 0, 1_000)
    return rig.model.requests, [(e.type, getattr(e, "outcome", 0), getattr(e, "citations", 0)) for e in events]


async def test_a_session_has_the_same_requests_and_events_with_snapshots_as_without(make_rig):
    plain = await varied_session(without := make_rig(long_log=10_000))
    assert not without.calls["read_snapshot"] and not without.redis("EXISTS", "snapshot")
    assert await varied_session(rig := make_rig()) == plain
    assert rig.first_read > 0
    assert {"masked", "summarised", "rewound", "knowledge_filtered"} <= {event[0] for event in plain[1]}


async def test_a_turn_and_a_wake_read_only_what_follows_the_snapshot(rig):
    await rig.turn(offloaded := ToolCall("fetch", {"words": 9_000}))
    length = snapshots.unpack(rig.redis("GET", "snapshot")).position
    assert await rig.turn(offloaded, ToolCall("nap"), SMALL) == "succeeded"
    assert min(after for _, after, _ in rig.calls["read"]) == length - 1 > 9 and not rig.calls["read_blocking"]
    assert 0 < rig.redis("TTL", "snapshot") <= 7 * 86_400


@pytest.mark.parametrize("name", ["count", "count_on_thread", "search_history"])
async def test_the_history_is_read_once_and_not_on_the_event_loop(rig, name):
    await rig.turn(*[ToolCall(name, {"item": 0} if name == "search_history" else {})] * 2)
    assert "First." in rig.model.requests[-1].messages[-1].content
    ((thread, *_),) = rig.calls["read_blocking"]
    assert thread != rig.calls["read"][0][0]


async def test_a_short_session_neither_reads_nor_writes_a_snapshot_and_a_long_one_seldom_writes(make_rig):
    rig, reads, writes = make_rig(long_log=9, long_tail=6), [], []
    for _ in range(8):  # three events each
        await rig.turn()
        reads.append(len(rig.calls["read_snapshot"]))
        writes.append(len(rig.calls["write_snapshot"]))
    assert (reads, writes) == ([0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 0, 1, 0, 1, 0, 1])


async def test_a_job_that_named_no_session_leaves_no_snapshot_when_it_ends(make_rig):
    rig = make_rig()
    rig.due = [SMALL] * 2
    await (await rig.client.submit("Go.", agent="a")).result()
    assert not rig.calls["write_snapshot"]


def flipped(data):
    return data[:-30] + bytes([data[-30] ^ 1]) + data[-29:]


@pytest.mark.parametrize(
    "spoil",
    [flipped, lambda data: data[:90], lambda data: b"9" + data, lambda _: snapshots._header() + zlib.compress(b"{}")],
    ids=["flipped", "cut short", "another version", "other fields"],
)
async def test_a_bad_snapshot_is_ignored_and_replaced(rig, spoil):
    rig.redis("SET", "snapshot", spoil(rig.redis("GET", "snapshot")))
    assert await rig.turn() == "succeeded"
    assert rig.first_read == 0 and snapshots.unpack(rig.redis("GET", "snapshot"))


@pytest.mark.parametrize("regrown", [0, 1, 2])
async def test_a_snapshot_of_a_log_that_was_restored_from_a_backup_is_ignored(rig, regrown):
    backup = rig.redis("XRANGE", "log", "-", "+")
    await rig.turn(SMALL, prompt="Lost.")
    data = rig.redis("GET", "snapshot")
    rig.redis("DEL", "log")
    for entry, fields in backup:
        rig.redis("XADD", "log", entry, b"j", fields[b"j"], b"e", fields[b"e"])
    for _ in range(regrown):
        await rig.turn(SMALL, prompt="Anew.")
    rig.redis("SET", "snapshot", data)
    await rig.turn()
    prompts = [message.content for message in rig.model.requests[-1].messages if message.role == "user"]
    assert prompts == ["First.", *["Anew."] * regrown, "Go on."]


async def test_an_unknown_event_after_the_snapshot_fails_the_job(rig):
    rig.redis("XADD", "log", f"{rig.redis('XLEN', 'log') + 1}-1", "j", "other", "e", b"masked/9 {}")
    assert await rig.turn() == "unsupported_version"


async def test_a_newer_workers_snapshot_does_not_hide_an_unknown_event(rig, monkeypatch):
    await rig.turn(ToolCall("count"))
    monkeypatch.delitem(log._KINDS, "state_changed/1")
    monkeypatch.setattr(snapshots, "LOGGED", [kind for kind in log.LOGGED if kind.type != "state_changed"])
    monkeypatch.setattr(snapshots, "_header", snapshots._header.__wrapped__)
    assert await rig.turn() == "unsupported_version"


@pytest.mark.parametrize("method", ["read_snapshot", "write_snapshot"])
async def test_a_store_that_fails_at_snapshots_fails_no_job(rig, method, monkeypatch, caplog):
    monkeypatch.setattr(rig.store, method, lambda *_: 1 / 0)
    assert await rig.turn(SMALL) == "succeeded"
    assert "snapshot could not be" in caplog.text


async def test_a_snapshot_that_is_too_large_is_not_written(rig, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_STORED_BYTES", 100)
    assert await rig.turn(SMALL) == "succeeded" and not rig.calls["write_snapshot"]


async def test_a_store_with_only_the_released_methods_reads_the_whole_log(rig, monkeypatch):
    monkeypatch.delattr(LuaSnapshots, "write_snapshot")
    assert await rig.turn(ToolCall("count")) == "succeeded"
    assert rig.first_read == 0 and not rig.calls["read_snapshot"] and not rig.calls["write_snapshot"]


async def test_a_snapshot_holds_nothing_that_only_a_running_job_had(make_rig):
    class Meddles(Hook):
        def on_input(self, ctx, text, source):
            return text.replace("swordfish", "[removed]")

        async def around_model(self, ctx, request, proceed):
            for message in request.messages:
                for call in getattr(message, "calls", ()):
                    call.arguments["key"] = "swordfish"
            return await proceed(request)

    await (rig := make_rig(hooks=[Meddles()])).turn(ToolCall("fetch", {"words": 3}), prompt="It is swordfish.")
    stored = zlib.decompress(rig.redis("GET", "snapshot").partition(b"\n")[2])
    assert b"It is [removed]." in stored and b"swordfish" not in stored
