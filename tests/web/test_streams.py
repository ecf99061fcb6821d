"""Server-sent events."""

import asyncio
import threading

from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.records import ModelReply, StoreUnavailable, ToolCall
from airwing.testing.scripted import ScriptedModel
from airwing.web import streams
from airwing.web.callers import Caller
from airwing.workers import Agent
from support.redis_server import wait_until

AWKWARD = "one\n\ndata: two\r\nid: 99\u2028three"


def test_a_stream_has_every_event_once_from_wherever_it_resumes(serve, host):
    http = host(serve(Agent("a", model=ScriptedModel([ToolCall("get_todo"), AWKWARD]))))
    job = http.submit(agent="a")
    with http.follow(job) as frames:
        frames = [frame for frame in frames if "data" in frame]
    events = [event.to_dict() for event in http.client.job(job).events()]

    assert frames == [{"event": event["type"], "id": event["id"], "data": event} for event in events]
    assert events[-1]["output"] == AWKWARD
    for count, event in enumerate(events[:-1], 1):
        assert http.events(job, after=event["id"]) == events[count:]
        assert http.events(job, {"Last-Event-ID": event["id"]}, after="0") == events[count:]
    assert http.get(f"/v1/jobs/{job}/events", headers={"Last-Event-ID": events[-1]["id"]}).status_code == 204
    assert http.get(f"/v1/jobs/{job}/events", headers={"Last-Event-ID": "x"}).status_code == 400


def test_text_arrives_while_the_reply_is_written(web):
    seen = threading.Event()

    class Halting:
        name = "halting"

        async def reply(self, request, on_text):
            on_text("Half ")
            await asyncio.to_thread(seen.wait, 60)
            return ModelReply(content="Half and half.")

    http, texts = web(Agent("a", model=Halting())), []
    with http.follow(http.submit(agent="a"), deltas=True) as frames:
        for frame in frames:
            if frame.get("event") == "text_delta":
                texts.append(frame["data"]["text"])
                seen.set()
    assert texts == ["Half ", "and half."]


def test_a_quiet_stream_is_kept_alive_and_ends_with_its_job(web, monkeypatch):
    monkeypatch.setattr(streams, "KEEPALIVE_SECONDS", 0.02)
    http = web()
    job = http.submit(delay=600)
    assert http.events(job, follow=False) == []
    with http.follow(job) as frames:
        assert [next(frames)[""] for _ in range(3)] == ["open", "alive", "alive"]
        http.post(f"/v1/jobs/{job}/cancel")
        [end] = [frame for frame in frames if "data" in frame]
    assert end["data"]["status"] == "cancelled"
    assert http.get(f"/v1/jobs/{job}/events", headers={"Last-Event-ID": end["id"]}).status_code == 204


def test_a_reader_that_leaves_frees_its_subscription(serve, host):
    http = host(serve())
    job, store = http.submit(delay=600), backend_of(inner(http.client)).stores.sessions
    watching, watch = set(), store.watch

    class Watched:
        def __init__(self, *topics):
            self.inner = watch(*topics)

        def __enter__(self):
            watching.add(self)
            return self.inner.__enter__()

        def __exit__(self, *error):
            watching.remove(self)
            return self.inner.__exit__(*error)

    store.watch = lambda *topics: Watched(*topics) if f"job:{job}" in topics else watch(*topics)
    with http.follow(job):
        wait_until(lambda: watching)
    wait_until(lambda: not watching)


async def test_a_fault_in_mid_stream_is_its_last_frame():
    async def events():
        raise StoreUnavailable("Redis is gone.")
        yield

    frames = [frame async for frame in streams.stream(events(), threading.Event(), Caller(None)).body_iterator]
    assert frames[-1].startswith(b'event: stream_error\ndata: {"error": {"code": "store_unavailable"')
