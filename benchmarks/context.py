"""Measures the context engine: tokens saved, the cost of a late step, and what 50 MB does to the event loop.

    python benchmarks/context.py [savings] [long] [huge]

It drives the engine as the agent loop does, on memory stores, with scripted replies. So it shows nothing of the
quality of answers.
"""

from __future__ import annotations

import asyncio
import json
import random
import re
import resource
import statistics
import sys
import time
from collections.abc import Awaitable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

from airwing.config.modes import PRESETS, ContextConfig
from airwing.context.engine import Engine
from airwing.records import (
    CallFinished,
    Event,
    JobStarted,
    ModelReplied,
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolSpec,
    Usage,
)
from airwing.records.context_events import Summarised
from airwing.records.log import encode
from airwing.stores.memory.blobs import InMemoryBlobStore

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
    def __init__(self, config: ContextConfig, window: int) -> None:
        self.engine = Engine("job", config, blobs=InMemoryBlobStore(), scope="scope", window_tokens=window)
        readers = {"files": "read_file", "memory": "search_history"}
        names = [readers.get(group, group) for group in config.tool_groups]
        self.engine.offer([ToolSpec(name, prose(1_000, 0), {"type": "object"}) for name in names])
        self.stored = self.steps = self.summaries = self.summary_tokens = 0
        self.commit([JobStarted(prompt="Read every report.", instructions="You are an analyst.")])

    def commit(self, events: list[Event]) -> None:
        for event in events:
            self.stored += len(encode(event))
            self.summaries += isinstance(event, Summarised)
            self.engine.apply(event)

    async def summarise(self, request: ModelRequest) -> ModelReply:
        self.summary_tokens += count(request)
        return ModelReply(content=prose(1_000, self.steps), usage=Usage(input_tokens=count(request)))

    async def step(self, result: str) -> ModelRequest:
        self.commit(await self.engine.fit(self.summarise))
        request, self.steps = self.engine.request({}), self.steps + 1
        call = ToolCall("report", {"number": self.steps}, f"c{self.steps}")
        self.commit([ModelReplied(calls=(call,), usage=Usage(input_tokens=count(request)))])
        self.commit(await self.engine.admit(CallFinished(call_id=call.id, name=call.name, content=result)))
        return request


async def savings() -> None:
    print("100 steps, results of 2,000 tokens, a 128,000-token window")
    unmanaged = replace(PRESETS["navigator"], mode="unmanaged", working_tokens=None)
    baseline = 0
    for config, window in [(unmanaged, 10**7), *((config, 128_000) for config in PRESETS.values())]:
        job, facts = Job(config, window), [f"The code of report {n} is K{n * 7919}." for n in range(100)]
        requests = [await job.step(f"{prose(4_000, n)} {fact} {prose(4_000, -n)}") for n, fact in enumerate(facts)]
        cached = extended = 0
        for before, after in pairwise(requests):
            extends = after.messages[: len(before.messages)] == before.messages
            extended += extends
            cached += count(before if extends else replace(before, messages=()))
        tokens = sum(map(count, requests)) + job.summary_tokens
        baseline, cost = baseline or tokens, (cached * CACHE_READ + (tokens - cached) * CACHE_WRITE) / 1e6
        context = job.engine.context
        items = re.findall(r"search_history\(item=(\d+)\)", "".join(message.content for message in context.messages))
        reachable = "".join(item.content for item in (*context.messages, *(context.history[int(n)] for n in items)))
        print(
            f"  {config.mode:10} {tokens:>10,} input tokens ({1 - tokens / baseline:.1%} fewer), "
            f"{extended / 99:.0%} extend the last, ${cost:.2f} "
            f"with caching, {sum(fact in reachable for fact in facts)} of 100 facts within reach"
        )


async def long() -> None:
    print("2,000 steps, results of 500 tokens, navigator, a 16,000-token window")
    old, young = Job(PRESETS["navigator"], 16_000), Job(PRESETS["navigator"], 16_000)
    seconds = {old: 0.0, young: 0.0}
    for step in range(1, 2_001):
        result = prose(2_000, step)
        # One job's last 400 steps take turns with another's first 400, so that the machine's noise falls on both.
        for job in (old,) if step <= 1_600 else (old, young) if step % 2 else (young, old):
            began = time.process_time()
            await job.step(result)
            seconds[job] += time.process_time() - began if step > 1_600 else 0
        if step % 500 == 0:
            print(f"  {old.stored:,} bytes and {old.summaries} summaries after {step:,} steps")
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
    for name, text in [
        ("result, in lines", f"{half} walrus-4711 {half}".replace(" late ", " late\n")),
        ("file of one line", f"{half} walrus-4711 é {half}"),
    ]:
        print(f"A 50 MB {name}")
        job = Job(PRESETS["navigator"], 128_000)
        workspace = job.engine.context.workspace
        store = job.step(text) if "result" in name else asyncio.to_thread(workspace.write, "big.txt", text)
        await watched("store", store)
        assert await watched("read", asyncio.to_thread(workspace.read, workspace.files()[0].path)) == text
        for label, find in [("grep", workspace.grep), ("first search", workspace.search), ("search", workspace.search)]:
            assert "walrus-4711" in (await watched(label, asyncio.to_thread(find, "walrus")))[0].text
        print(f"  {job.engine.context.tokens:,} tokens in the window")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    parts = {"savings": savings, "long": long, "huge": huge}
    for part in sys.argv[1:] or parts:
        asyncio.run(parts[part]())
