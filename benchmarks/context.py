"""Measures the context engine: tokens saved, the cost of a late step, and what 50 MB does to the event loop.

    python benchmarks/context.py [savings] [long] [huge]

It runs the real agent loop and tools, in this process and on memory stores. The model is scripted, so it shows nothing
of the quality of answers.
"""

from __future__ import annotations

import asyncio
import json
import os
import random
import re
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

from airwing.client.backend import Backend
from airwing.client.session import AsyncSession
from airwing.config.settings import load_settings
from airwing.records import Limits, ModelReply, ModelRequest, ToolCall, Usage
from airwing.records.log import encode
from airwing.workers import inprocess
from airwing.workers.agent import Agent

T = TypeVar("T")

WORDS = re.findall(r"\w+", "the of and to in order report customer payment account was for with shipped team open late")
# Assumed dollars per million tokens: 0.1 and 1.25 times an input price of $3.
CACHE_READ, CACHE_WRITE = 0.30, 3.75


def prose(chars: int, seed: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=chars // 4))[:chars]


def count(request: ModelRequest) -> int:
    """The scripted provider's count: a token for four characters."""
    texts = [request.instructions, *(f"{t.name}{t.description}{json.dumps(t.parameters)}" for t in request.tools)]
    for message in request.messages:
        texts += [message.content, *(f"{c.name}{c.id}{c.arguments}" for c in getattr(message, "calls", ()))]
    return sum(len(text) // 4 + 4 for text in texts)


class Job:
    """A running job, and its model. Each `call` is the model's next reply."""

    name = "scripted"

    def __init__(self, mode: str, window: int, **options: Any) -> None:
        self.context_window, self.session = window, f"benchmark-{random.getrandbits(64)}"
        self.summary_tokens, self.request, self._result = 0, None, ""
        self._requests, self._replies = asyncio.Queue[ModelRequest](), asyncio.Queue[ModelReply]()

        def report(number: int) -> str:
            """Fetch a report."""
            return self._result

        agent = Agent(
            name="analyst", instructions="You are an analyst.", tools=[report], limits=Limits(max_steps=9_999)
        )
        run = agent.arun("Read every report.", model=self, mode=mode, session=self.session, **options)
        self._task = asyncio.create_task(run)

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        if request.tools:
            self._requests.put_nowait(request)
            return replace(await self._replies.get(), usage=Usage(input_tokens=count(request)))
        self.summary_tokens += count(request)
        return ModelReply(content=prose(1_000, 0), usage=Usage(input_tokens=count(request)))

    async def asked(self) -> ModelRequest:
        self.request = self.request or await asyncio.wait_for(self._requests.get(), 120)
        return self.request

    async def call(self, tool: str, **arguments: Any) -> str:
        """What the model is shown of the call's result."""
        await self.asked()
        self.request = None
        self._replies.put_nowait(ModelReply(calls=(ToolCall(tool, arguments),)))
        return next(item.content for item in reversed((await self.asked()).messages) if item.role == "tool")

    async def report(self, number: int, result: str) -> None:
        self._result = result
        await self.call("report", number=number)

    async def stored(self) -> int:
        session = AsyncSession(Backend(load_settings(), *inprocess._shared.get()), self.session)
        return sum(len(encode(event)) for event in await session.events())

    async def end(self) -> None:
        self._replies.put_nowait(ModelReply(content="Done."))
        await self._task


async def savings() -> None:
    print("100 steps, results of 2,000 tokens, a 128,000-token window")
    os.environ["AIRWING_MODES__UNMANAGED__TOOL_GROUPS"] = ",".join(load_settings().mode_config("navigator").tool_groups)
    os.environ["AIRWING_MODES__UNMANAGED__WORKING_TOKENS"] = str(10**7)
    baseline = 0
    for mode, window in {"unmanaged": 10**7, "pilot": 128_000, "copilot": 128_000, "navigator": 128_000}.items():
        job, facts = Job(mode, window), [f"The code of parcel{n}x is K{n * 7919}." for n in range(100)]
        requests: list[ModelRequest] = []
        for n, fact in enumerate(facts):
            requests.append(await job.asked())
            await job.report(n, f"{prose(4_000, n)} {fact} {prose(4_000, -n)}")
        cached = extended = 0
        for before, after in pairwise(requests):
            extends = after.messages[: len(before.messages)] == before.messages
            extended += extends
            cached += count(before if extends else replace(before, messages=()))
        tokens = sum(map(count, requests)) + job.summary_tokens
        baseline, cost = baseline or tokens, (cached * CACHE_READ + (tokens - cached) * CACHE_WRITE) / 1e6
        shown = "".join(message.content for message in (await job.asked()).messages)
        if mode != "pilot":
            shown += "".join([await job.call("search_history", query=f"parcel{n}x") for n in range(100)])
        await job.end()
        print(
            f"  {mode:10} {tokens:>10,} input tokens ({1 - tokens / baseline:.1%} fewer), "
            f"{extended / 99:.0%} extend the last, ${cost:.2f} with caching, "
            f"{sum(fact in shown for fact in facts)} of 100 facts got back"
        )


async def long() -> None:
    print("2,000 steps, results of 500 tokens, navigator, a 16,000-token window")
    old, young = Job("navigator", 16_000), Job("navigator", 16_000)
    seconds = {old: 0.0, young: 0.0}
    for step in range(1, 2_001):
        result = prose(2_000, step)
        # One job's last 400 steps take turns with another's first 400, so that the machine's noise falls on both.
        for job in (old,) if step <= 1_600 else (old, young) if step % 2 else (young, old):
            began = time.process_time()
            await job.report(step, result)
            seconds[job] += time.process_time() - began if step > 1_600 else 0
        if step % 500 == 0:
            print(f"  {await old.stored():,} bytes after {step:,} steps")
    await asyncio.gather(old.end(), young.end())
    early, late = seconds[young] / 400 * 1e3, seconds[old] / 400 * 1e3
    print(f"  CPU a step: {early:.2f} ms early, {late:.2f} ms late, {late / early:.2f} times as much")


async def watched(name: str, work: Awaitable[T]) -> T:
    """Report how long `work` takes, and how long it keeps the event loop from a 1 ms timer."""
    task, began, stalls = asyncio.ensure_future(work), time.perf_counter(), [0.0]
    while not task.done():
        asked = time.perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(time.perf_counter() - asked - 0.001)
    print(
        f"  {name:13} {time.perf_counter() - began:6.2f} s; "
        f"stalls: longest {max(stalls) * 1e3:.0f} ms, median {statistics.median(stalls) * 1e3:.1f} ms"
    )
    return task.result()


async def huge() -> None:
    half = "".join(prose(100_000, n) + " " for n in range(250))
    for name in ("result, in lines", "file of one line"):
        print(f"A 50 MB {name}")
        if "result" in name:
            job, text = Job("navigator", 128_000), f"{half} walrus-4711 {half}".replace(" late ", " late\n")
            await job.asked()
            await watched("store", job.report(1, text))
        else:
            job = Job("navigator", 128_000, files={"big.txt": f"{half} walrus-4711 é {half}"})
            await watched("store", job.asked())
        path = re.findall(r"[\w/-]+\.txt", await job.call("list_files"))[0]
        for label in ("first page", "page"):
            assert half[:20] in await watched(label, job.call("read_file", path=path))
        for label, tool in [("grep", "grep"), ("first search", "search"), ("search", "search")]:
            assert "walrus-4711" in await watched(label, job.call(f"{tool}_knowledge", query="walrus"))
        print(f"  {count(await job.asked()):,} tokens in the window")
        await job.end()
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    parts = {"savings": savings, "long": long, "huge": huge}
    for part in sys.argv[1:] or parts:
        asyncio.run(parts[part]())
