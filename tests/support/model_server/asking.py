"""Short ways for a test to ask a model, as the loop does."""

import itertools
from dataclasses import replace

from airwing.models import AssistantMessage, ModelRequest, ToolMessage, ToolSpec, UserMessage
from airwing.records import log
from airwing.records.events import ModelReplied

LOOKUP = ToolSpec("lookup", "Look a thing up.", {"type": "object", "properties": {"n": {"type": "integer"}}})
HELLO = UserMessage("Hello")
_ids = itertools.count(1)


async def ask(model, *messages, tools=(LOOKUP,), on_text=lambda text: None, **fields):
    request = ModelRequest(instructions="Be brief.", messages=messages or [HELLO], tools=tools, **fields)
    return await model.reply(request, on_text)


def step(reply, result="found"):
    """The messages that a reply and its results become, after a trip through the log's stored form."""
    calls = tuple(replace(call, id=f"c{next(_ids)}") for call in reply.calls)
    event = log.decode(log.encode(ModelReplied(content=reply.content, calls=calls, opaque=reply.opaque)))
    results = [ToolMessage(result, call.id, call.name) for call in calls]
    return [AssistantMessage(event.content, event.calls, event.opaque), *results]
