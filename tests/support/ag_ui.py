"""A chat front end: `HttpAgent` of @ag-ui/client, which verifies each stream, in a Node process."""

import json
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from .node import node_package
from .redis_server import need_program


@contextmanager
def node_client():
    command = [need_program("node"), Path(__file__).with_name("ag_ui_client.cjs"), node_package("@ag-ui/client")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


def user(content, id=None):
    return {"id": id or uuid.uuid4().hex, "role": "user", "content": content}


class Chat:
    """One `HttpAgent`. It keeps its messages, state and interrupts between runs."""

    def __init__(self, process, url, thread="thread", headers=None, state=None):
        self._process, self._name, self.headers = process, uuid.uuid4().hex, headers or {}
        self._config = {"url": url, "threadId": thread, "initialState": state or {}}

    def run(self, *messages, on_event=lambda event: None, drop_at=None, **parameters):
        """Adds the messages and runs. With `drop_at`, it disconnects once the last message has that text."""
        add = [user(each) if isinstance(each, str) else each for each in messages]
        config = self._config | {"headers": self.headers}
        command = {"name": self._name, "config": config, "add": add, "parameters": parameters, "dropAt": drop_at}
        print(json.dumps(command), file=self._process.stdin, flush=True)
        events = []
        while "event" in (line := json.loads(self._process.stdout.readline())):
            events.append(line["event"])
            on_event(line["event"])
        assert line["warnings"] == []
        texts = [message.get("content") for message in line["messages"] if message["role"] != "activity"]
        types = [event["type"] for event in events]
        return SimpleNamespace(**line, events=events, types=types, texts=texts, end=events[-1] if events else None)


def resolved(interrupt, **payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def cancelled(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}
