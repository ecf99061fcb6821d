"""Data of one tenant and of the operator, for the tests that try to reach it as another tenant."""

import json
import re
from contextlib import contextmanager
from types import SimpleNamespace

from airwing.records import ToolCall
from airwing.stores.redis.connection import RedisConnection
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.serving import pending, serving

OWNER = "acme"
NAME = "ledger"
"""The name of a session, a group, a collection, a notebook, a document, a note, a file and an idempotency key."""
SECRET = "zq-secret"
FORGED = f"{OWNER}\x1f{NAME}"
"""The name under which the owner's things are stored."""


@tool(needs_approval=True)
def refund(note: str) -> str:
    """Waits for a person."""
    return note


def _reply(request):
    return ToolCall("refund", {"note": SECRET}) if request.messages[-1].content.startswith("Wait") else SECRET


ASSISTANT = Agent("assistant", model=ScriptedModel(_reply), tools=[refund])


def plant(client):
    """Gives the client one of everything. Returns the ids of a job that succeeded, one that waits and one cancelled."""
    client.knowledge(NAME).add(NAME, f"{NAME} {SECRET}", metadata={NAME: SECRET})
    client.knowledge(NAME).set_language("german")
    client.notebook(NAME).save(NAME, f"{NAME} {SECRET}")
    client.group(NAME, max_running=7)
    options = {"group": NAME, "notebook": NAME, "knowledge": NAME, "metadata": {NAME: SECRET}}
    client.schedule(NAME, SECRET, cron="@yearly", files={NAME: SECRET}, **options).pause()
    stopped = client.submit(SECRET, delay=600, idempotency_key=NAME, **options)
    stopped.cancel()
    ended = client.submit(f"{NAME} {SECRET}", session=NAME, files={NAME: SECRET}, idempotency_key=NAME, **options)
    ended.result(60)
    waiting = client.submit(f"Wait, {SECRET}", session=NAME, **options)
    return SimpleNamespace(jobs=[ended.id, waiting.id, stopped.id], call=pending(waiting)[0].id)


def snapshot(client):
    """All that the client has of its own. The operator's listing of jobs, which has everybody's, is left out."""
    collection, sessions = client.knowledge(NAME), client.sessions()
    return {
        "sessions": [(session, client.session(session.id).export()) for session in sessions],
        "collections": (client.collections(), collection.language(), collection.embedding_model()),
        "documents": [(key, collection.get(key), collection.metadata(key)) for key in collection.keys()],  # noqa: SIM118
        "notes": [(note.key, note.content, note.importance) for note in client.notebook(NAME).recall()],
        "schedule": client.schedule(NAME).info(),
        "group": client.group(NAME).info(),
    }


@contextmanager
def two_fleets(url, namespace):
    """Two operator's clients: `full` has the owner's data and the operator's, and `empty` has none.

    At the end, that data must be as it was.
    """
    with (
        serving([ASSISTANT], RedisConnection(url, namespace)) as full,
        serving([ASSISTANT], RedisConnection(url, f"{namespace}-empty")) as empty,
    ):
        owner = full.tenant(OWNER, max_queued=77)
        key, clients = owner.create_key(SECRET), (full.for_tenant(OWNER), full)
        theirs, operators = map(plant, clients)

        def everything():
            return [*map(snapshot, clients), owner.info(), owner.keys()]

        before = everything()
        yield SimpleNamespace(full=full, empty=empty, jobs=theirs.jobs + operators.jobs, call=theirs.call, key=key)
        after = everything()
        assert after == before, f"The data was {before}, and now is {after}."


def comparable(answer):
    """An answer as text, without what differs between two runs: new ids and times."""
    text = answer if isinstance(answer, str) else json.dumps(answer, default=repr)
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+|datetime\.datetime\([^)]*\)|\b\d{13}-\d+", "TIME", text)
    return re.sub(r"\b[0-9a-f]{16,}\b", "ID", text)
