"""Measures the context engine: tokens saved, the cost of a late step, and what 50 MB does to a worker.

    python benchmarks/context.py [savings] [long] [huge]

`huge` starts Redis and a worker; the others run the agent loop in this process, on memory stores. The model is
scripted, so it shows nothing of the quality of answers.
"""

from __future__ import annotations

import asyncio
import json
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

from harness.servers import Process, Redis, environment

from airwing.client import Client
from airwing.config import make_config
from airwing.records import Limits, ModelReply, ModelRequest, ToolCall, Usage
from airwing.records.log import encode
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent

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

    def __init__(self, mode: str, window: int) -> None:
        self.context_window, self.summary_tokens, self._result = window, 0, ""
        self._asked = SimpleQueue[tuple[ModelRequest, Future[ModelReply]]]()

        def report(number: int) -> str:
            """Fetch a report."""
            return self._result

        agent = Agent("analyst", instructions="You are an analyst.", tools=[report], limits=Limits(max_steps=9_999))
        self._client = InMemoryClient([agent], model=self)
        self._job = self._client.submit("Read every report.", agent="analyst", mode=mode, session="reports")
        self.request, self._reply = self._asked.get(timeout=60)

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        if request.tools:
            self._asked.put((request, reply := Future[ModelReply]()))
            return replace(await asyncio.wrap_future(reply), usage=Usage(input_tokens=count(request)))
        self.summary_tokens += count(request)
        return ModelReply(content=prose(1_000, 0), usage=Usage(input_tokens=count(request)))

    def call(self, tool: str, **arguments: Any) -> str:
        """What the model is shown of the call's result."""
        self._reply.set_result(ModelReply(calls=(ToolCall(tool, arguments),)))
        self.request, self._reply = self._asked.get(timeout=60)
        return next(item.content for item in reversed(self.request.messages) if item.role == "tool")

    def report(self, number: int, result: str) -> None:
        self._result = result
        self.call("report", number=number)

    def stored(self) -> int:
        return sum(len(encode(event)) for event in self._client.session("reports").events())

    def end(self) -> None:
        self._reply.set_result(ModelReply(content="Done."))
        self._job.result()
        self._client.close()


def savings() -> None:
    print("100 steps, results of 2,000 tokens, a 128,000-token window")
    os.environ["AIRWING_MODES__UNMANAGED__TOOL_GROUPS"] = ",".join(make_config("navigator").tool_groups)
    os.environ["AIRWING_MODES__UNMANAGED__WORKING_TOKENS"] = str(10**7)
    baseline = 0
    for mode, window in {"unmanaged": 10**7, "pilot": 128_000, "copilot": 128_000, "navigator": 128_000}.items():
        job, facts = Job(mode, window), [f"The code of parcel{n}x is K{n * 7919}." for n in range(100)]
        requests: list[ModelRequest] = []
        for n, fact in enumerate(facts):
            requests.append(job.request)
            job.report(n, f"{prose(4_000, n)} {fact} {prose(4_000, -n)}")
        cached = extended = 0
        for before, after in pairwise(requests):
            extends = after.messages[: len(before.messages)] == before.messages
            extended += extends
            cached += count(before if extends else replace(before, messages=()))
        tokens = sum(map(count, requests)) + job.summary_tokens
        baseline, cost = baseline or tokens, (cached * CACHE_READ + (tokens - cached) * CACHE_WRITE) / 1e6
        shown = "".join(message.content for message in job.request.messages)
        if mode != "pilot":
            shown += "".join([job.call("search_history", query=f"parcel{n}x") for n in range(100)])
        job.end()
        print(
            f"  {mode:10} {tokens:>10,} input tokens ({1 - tokens / baseline:.1%} fewer), "
            f"{extended / 99:.0%} extend the last, ${cost:.2f} with caching, "
            f"{sum(fact in shown for fact in facts)} of 100 facts got back"
        )


def long() -> None:
    print("2,000 steps, results of 500 tokens, navigator, a 16,000-token window")
    old, young = Job("navigator", 16_000), Job("navigator", 16_000)
    seconds = {old: 0.0, young: 0.0}
    for step in range(1, 2_001):
        result = prose(2_000, step)
        # One job's last 400 steps take turns with another's first 400, so that the machine's noise falls on both.
        for job in (old,) if step <= 1_600 else (old, young) if step % 2 else (young, old):
            began = time.process_time()
            job.report(step, result)
            seconds[job] += time.process_time() - began if step > 1_600 else 0
        if step % 500 == 0:
            print(f"  {old.stored():,} bytes after {step:,} steps")
    old.end()
    young.end()
    early, late = seconds[young] / 400 * 1e3, seconds[old] / 400 * 1e3
    print(f"  CPU a step: {early:.2f} ms early, {late:.2f} ms late, {late / early:.2f} times as much")


def dump(kilobytes: int, secret: str) -> str:
    """Give a long text, in lines, with a secret in the middle."""
    half = (prose(1_000, 0) + "\n") * (kilobytes // 2)
    return f"{half}{secret}\n{half}"


def obey(request: ModelRequest) -> str | list[ToolCall]:
    """Make the calls that the prompt lists, and answer with the last result."""
    last = request.messages[-1]
    return [ToolCall(*call) for call in json.loads(last.content)] if last.role == "user" else last.content


obedient = Agent("obedient", model=ScriptedModel(obey), tools=[dump])


def huge() -> None:
    with Redis("everysec") as store, Process() as worker:
        variables = {"AIRWING_REDIS_URL": store.url, "AIRWING_AGENTS": __file__}
        worker.start(
            sys.executable, "-m", "airwing.cli", "worker", env=environment(**variables, AIRWING_MODEL="offline")
        )
        client = Client(store.url, namespace="airwing")
        worker.wait_until(client.workers)

        def submit(*calls: tuple[str, dict[str, Any]], **options: Any) -> Any:
            return client.submit(json.dumps(calls), agent="obedient", **options)

        def small_job() -> float:
            began = time.perf_counter()
            submit(("get_todo", {})).result()
            return (time.perf_counter() - began) * 1e3

        def watched(session: str, tool: str, **arguments: Any) -> str:
            """Each call has a job of its own, and so finds nothing cached. Small jobs run beside it."""
            job, beside = submit((tool, arguments), session=session), [small_job()]
            while not job.info().status.ended:
                beside.append(small_job())
            seconds = next(event.seconds for event in job.events() if event.type == "call_finished")
            median, longest = statistics.median(beside), max(beside)
            print(f"  {tool:17}{seconds:5.2f} s; small jobs: median {median:.0f} ms, longest {longest:.0f} ms")
            return job.result().output

        print(f"A small job alone: median {statistics.median(small_job() for _ in range(50)):.0f} ms")
        for session in ("A 50 MB result", "A 50 MB file of one line", "500 results of 100 kB"):
            print(session)
            if "file" in session:
                text = dump(50_000, "walrus-4711 é").replace("\n", " ")
                submit(("get_todo", {}), session=session, files={"big.txt": text}).result()
            elif "MB" in session:
                watched(session, "dump", kilobytes=50_000, secret="walrus-4711")
            else:
                for first in range(0, 500, 100):
                    secrets = ("walrus-4711" if n == 250 else str(n) for n in range(first, first + 100))
                    calls = (("dump", {"kilobytes": 100, "secret": secret}) for secret in secrets)
                    submit(*calls, session=session).result()
            page = watched(session, "read_file", path=client.session(session).files()[0].path)
            assert page.startswith(prose(1_000, 0))
            if "file" not in session:
                assert "walrus-4711" in watched(session, "search_history", query="walrus", role="tool")
            for tool in ("grep_knowledge", "search_knowledge"):
                assert "walrus-4711" in watched(session, tool, query="walrus")


if __name__ == "__main__":
    parts = {"savings": savings, "long": long, "huge": huge}
    for part in sys.argv[1:] or parts:
        parts[part]()
