import asyncio

from airwing.stores import Signals
from airwing.stores.protocols import signals


async def test_a_signal_wakes_every_waiter_of_its_topic_once(monkeypatch):
    topics = Signals()
    with topics.watch("a") as watch, topics.watch("b") as other:
        waits = [asyncio.create_task(watch.wait()) for _ in range(2)]
        await asyncio.sleep(0)
        await asyncio.to_thread(topics.send, "a")
        assert await asyncio.gather(*waits) == [True, True]
        monkeypatch.setattr(signals, "RECHECK_SECONDS", 0)
        assert [await watch.wait(), await other.wait()] == [False, False]


async def test_a_signal_between_two_waits_is_kept():
    with (topics := Signals()).watch("a") as watch:
        topics.send("a")
        await asyncio.sleep(0)
        assert await watch.wait()
