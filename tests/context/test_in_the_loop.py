"""The engine and the tools together, in the agent loop of this process."""

import itertools
import subprocess
import sys

import pytest

from airwing.records import ModelError, ModelReply, StoreUnavailable, ToolCall, Usage
from airwing.stores import InMemoryNoteStore
from airwing.stores.memory.blobs import InMemoryBlobStore
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import ContextAwareTool
from airwing.workers import Agent


class Remark(ContextAwareTool):
    name = "remark"

    def execute(self):
        self.context.add("word " * 50_000)


def test_an_outage_of_a_store_is_waited_out_and_the_model_hears_nothing_of_it(monkeypatch):
    def every_other_time(method):
        down = itertools.cycle([True, False])

        def flaky(*arguments):
            if next(down):
                raise StoreUnavailable("Redis is down.")
            return method(*arguments)

        return flaky

    for store, name in [(InMemoryBlobStore, "put"), (InMemoryBlobStore, "get"), (InMemoryNoteStore, "save")]:
        monkeypatch.setattr(store, name, every_other_time(getattr(store, name)))
    calls = [
        ToolCall("write_file", {"path": "a", "content": "text"}),
        ToolCall("save_note", {"key": "k", "content": "text"}),
        ToolCall("remark"),
        ToolCall("read_file", {"path": "a"}),
    ]
    with InMemoryClient([Agent("a", tools=[Remark()])], model=ScriptedModel([calls, "Done."])) as client:
        events = list(client.submit("Go.", agent="a", mode="navigator").events())
    assert [event.outcome for event in events if event.type == "call_finished"] == ["ok"] * 4
    assert [event.path[:7] for event in events if event.type == "file_written"] == ["a", "inputs/"]
    assert events[-1].status == "succeeded"


@pytest.mark.parametrize("states_window", [True, False])
@pytest.mark.parametrize("mode", ["pilot", "copilot", "navigator"])
def test_a_job_ends_in_a_small_window_though_its_language_is_underestimated(mode, states_window):
    korean, steps = "환불은 영업일 기준 오일 이내에 처리됩니다. ", itertools.count()

    def fetch(size: int):
        return korean * size

    def reply(request):
        dense = sum(len(m.content) * (0.3 if m.content.isascii() else 1.8) + 10 for m in request.messages)
        if (tokens := int(dense) + 90 * len(request.tools)) > 4_000:
            raise ModelError("Too long.", "overflow", window=4_000 if states_window else None)
        usage = Usage(input_tokens=tokens)
        if not request.tools or (step := next(steps)) == 30:
            return ModelReply(content="Done.", usage=usage)
        return ModelReply(calls=(ToolCall("fetch", {"size": step * 7 % 40}),) * (1 + step % 3), usage=usage)

    model = ScriptedModel(reply, context_window=4_000)
    assert Agent("a", tools=[fetch]).run(korean * 60 + "END", mode=mode, model=model).steps == 31
    assert model.requests[-1].messages[0].content.endswith("END")


def test_a_client_that_is_closed_as_the_program_ends_prints_nothing():
    code = """
import atexit, gc, time
from airwing.testing import InMemoryClient
clients = [InMemoryClient()]
atexit.register(lambda: (clients.pop().close(), time.sleep(0.3), gc.collect()))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""
