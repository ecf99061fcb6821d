import itertools

import pytest

from airwing.config.modes import PRESETS
from airwing.context.engine import Engine
from airwing.records import (
    CallFinished,
    CallStarted,
    JobEnded,
    JobStarted,
    JobStatus,
    ModelReplied,
    ModelReply,
    ToolCall,
    ToolSpec,
    Usage,
)
from airwing.records.log import decode, encode, stamp
from airwing.stores.memory.blobs import InMemoryBlobStore


class Session:
    """Drives an engine as the agent loop does. Every event goes through its stored form."""

    def __init__(self, mode="navigator", window=128_000, tools=("read_file", "search_history"), schema_tokens=0):
        self.config, self.window = PRESETS[mode], window
        self.tools = [ToolSpec(name, "", {"type": "object"}) for name in tools]
        self.tools.append(ToolSpec("work", "word " * schema_tokens, {"type": "object"}))
        self.blobs = InMemoryBlobStore()
        self.log = []
        self.requests = []
        self.summary_requests = []
        self.summary = ModelReply(content="What happened so far.", usage=Usage(input_tokens=70, output_tokens=7))
        self.count = None
        """The provider's count of a request, if it gives one."""
        self._ids = itertools.count(1)
        self.engine = self.reloaded()

    @property
    def context(self):
        return self.engine.context

    @property
    def texts(self):
        return [message.content for message in self.context.messages]

    def events(self, kind=object):
        events = (stamp(decode(data), position, "job", 0) for position, data in enumerate(self.log, 1))
        return [event for event in events if isinstance(event, kind)]

    def reloaded(self):
        """The engine of another worker, which has only the log."""
        engine = Engine("job", self.config, blobs=self.blobs, scope="scope", window_tokens=self.window)
        engine.offer(self.tools)
        for event in self.events():
            engine.apply(event)
        return engine

    def crash(self):
        self.engine = self.reloaded()

    def commit(self, *events):
        for event in events:
            self.log.append(encode(event))
            self.engine.apply(event)

    async def admit(self, event):
        self.commit(*await self.engine.admit(event))

    async def start(self, prompt="The task.", **fields):
        await self.admit(JobStarted(prompt=prompt, **{"instructions": "Be exact.", **fields}))
        return self

    def end(self):
        self.commit(JobEnded(status=JobStatus.CANCELLED))

    async def summarise(self, request):
        self.summary_requests.append(request)
        if isinstance(self.summary, Exception):
            raise self.summary
        return self.summary

    async def request(self):
        self.commit(*await self.engine.fit(self.summarise))
        self.commit(*await self.engine.load_images())
        self.requests.append(self.engine.request({}))
        return self.requests[-1]

    async def reply(self, calls=0, content="", arguments=None, opaque=None):
        request = await self.request()
        made = tuple(ToolCall("work", arguments or {}, f"c{next(self._ids)}") for _ in range(calls))
        usage = Usage(input_tokens=self.count(request)) if self.count else self.engine.estimate(request)
        self.commit(ModelReplied(content=content, calls=made, opaque=opaque, usage=usage, estimated=not self.count))
        return made

    async def finish(self, call, result="done", attachments=()):
        finished = CallFinished(call_id=call.id, name=call.name, content=result, attachments=attachments)
        admitted = [await self.engine.admit(event) for event in (*self.engine.take_changes(), finished)]
        self.commit(*itertools.chain(*admitted))

    async def step(self, *results, effects=False, **reply):
        """One call for each result. A function among them is a tool, which is given the context."""
        for call, result in zip(await self.reply(len(results), **reply), results, strict=True):
            if effects:
                self.commit(CallStarted(call_id=call.id))
            await self.finish(call, str(result(self.context)) if callable(result) else result)


@pytest.fixture
def make_session():
    return Session


@pytest.fixture
async def session():
    return await Session().start()
