import asyncio
import base64
import contextvars
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel, Field

from airwing.context.tokens import tools_tokens
from airwing.records import ConfigError, ToolCall
from airwing.records.secrets import redact
from airwing.tools import JITContextAwareTool, ToolError, ToolResult, groups, register_tool_group, tool
from airwing.tools.run import outputs


def returning(value):
    return tool(lambda: value, name="t")


def raising(error, kind, **options):
    def blocks():
        raise error

    async def awaits():
        raise error

    return tool({"sync": blocks, "async": awaits}[kind], name="t", **options)


class User(BaseModel):
    name: str
    password: str = Field("hidden", exclude=True)


@dataclass
class Row:
    cells: object


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("é\n", "é\n"),
        (None, "(no output)"),
        ("", "(no output)"),
        (0, "0"),
        (False, "false"),
        ({"on": date(2030, 1, 2), 1: {2}, "x": float("nan")}, '{"on":"2030-01-02","1":[2],"x":"NaN"}'),
        (User(name="é"), '{"name":"é"}'),
        (Row([Row(1)]), '{"cells":[{"cells":1}]}'),
        ("é".encode(), "é"),
        (b"\xff\x00", f"(2 bytes of binary data, in base64) {base64.b64encode(bytes([255, 0])).decode()}"),
        ("a\ud800", "a\ufffd"),
        ({"\ud800": [User(name="a")]}, '{"\ufffd":[{"name":"a"}]}'),
        (ToolResult(output=[1]), "[1]"),
    ],
    ids=range(13),
)
async def test_outputs_become_text(bench, value, text):
    assert await bench(returning(value)).ok("t") == text


async def test_a_large_output_is_the_same_json_in_pieces(bench):
    rows = [{"id": number, "text": '"é\n'} for number in range(3_000)]
    value = {"rows": Row(rows), 7: '\\"é' * 400_000, "lazy": iter([1]), "user": User(name="a")}
    expected = {"rows": {"cells": rows}, "7": value[7], "lazy": [1], "user": {"name": "a"}}
    assert json.loads(await bench(returning(value)).ok("t")) == expected


async def test_an_output_that_cannot_be_shown_says_that_the_tool_ran(bench, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_OUTPUT_BYTES", 10_000)
    monkeypatch.setattr(outputs, "_SMALL", 20)
    circle = []
    circle.append(circle)
    for value in (object(), circle):
        assert "ran, but its output" in await bench(returning(value)).error("t")
    for value in ("x" * 10_001, "é" * 5_001, iter(int, 1)):
        assert "limit of 10,000 bytes" in await bench(returning(value)).error("t")


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError, TimeoutError, KeyboardInterrupt])
async def test_the_model_sees_only_an_errors_type(bench, kind, error, caplog):
    result = await bench(raising(error("private"), kind, timeout=60)).run("t")
    assert (result.outcome, result.content) == ("error", f"The tool failed with {error.__name__}.")
    assert "private" in result.traceback and "private" not in caplog.text
    assert f"Tool 't' raised {error.__name__}." in caplog.text


async def test_a_tool_can_tell_the_model_what_went_wrong(bench):
    assert await bench(raising(ToolError("No such order."), "sync")).error("t") == "No such order."
    assert await bench(returning(ToolResult("Sold out.", is_error=True))).error("t") == "Sold out."


async def test_a_tool_that_cancels_its_own_task_does_not_cancel_the_job(bench):
    async def t():
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    assert "CancelledError" in await bench(t).error("t")


async def test_no_secret_reaches_the_event(bench, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEYS", "first-secret,second-secret")
    text = "second-secret at redis://:p@ss@host/0 " + "x" * 100_000 + " first-secret"
    for error in (RuntimeError(text), ToolError(text)):
        event = json.dumps((await bench(raising(error, "sync")).run("t")).to_dict())
        assert "*** at redis://:***@host/0" in event
        assert "-secret" not in event
        assert len(event) < 21_000


def test_redaction_leaves_ordinary_text_alone(monkeypatch):
    for name, value in {"TOKENIZER": "sentencepiece", "TOKEN_TTL": "3600", "KEY_FILE": "/etc/app.pem"}.items():
        monkeypatch.setenv(name, value)
    text = "sentencepiece 3600 /etc/app.pem http://host:80/a@b ssh://git@host"
    assert redact(text) == text
    assert redact("unix:///r.sock?db=1&password=abc") == "unix:///r.sock?db=1&password=***"


@pytest.mark.parametrize(("idempotent", "outcome"), [(True, "error"), (False, "unknown")])
async def test_a_timed_out_tool_may_have_acted(bench, idempotent, outcome):
    release, released = threading.Event(), asyncio.Event()

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await released.wait()
        await released.wait()

    for function in (lambda: release.wait(), stubborn):
        result = await bench(tool(function, name="t", timeout=0.02, idempotent=idempotent)).run("t")
        assert (result.outcome, "timed out" in result.content) == (outcome, True)
    release.set()
    released.set()


async def test_a_call_does_not_time_out_while_it_is_queued_and_a_cancelled_one_never_starts(bench):
    release, ran = threading.Event(), []
    with ThreadPoolExecutor(1) as executor:
        executor.submit(release.wait)
        tools = bench(tool(lambda: ran.append(1), name="t", timeout=0.01), caller=executor)
        call = asyncio.create_task(tools.run("t"))
        done, _ = await asyncio.wait([call], timeout=0.1)
        call.cancel()
        await asyncio.wait([call])
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        release.set()
    assert (done, call.cancelled(), ran) == (set(), True, [])


async def test_around_tool_shares_the_tools_thread_and_cannot_hide_a_failure(bench):
    tenant, seen = contextvars.ContextVar("tenant"), []

    @contextmanager
    def around():
        seen.append(threading.current_thread().name)
        with suppress(ValueError):
            yield

    def t():
        seen.extend([threading.current_thread().name, tenant.get()])
        raise ValueError

    tenant.set("acme")
    with ThreadPoolExecutor(1, "mine") as executor:
        tools = bench(t, around_tool=around, caller=executor)
        assert "ValueError" in await tools.error("t")
        await tools.ok("get_todo")
    assert seen == ["mine_0", "mine_0", "acme"]


async def over_ten(cents):
    return cents > 10


@pytest.mark.parametrize(
    ("rule", "verdicts"),
    [
        (True, [True, True]),
        (False, [False, False]),
        (over_ten, [False, True]),
        (lambda arguments: arguments["cents"] > 10, [False, True]),
        (lambda **named: named["order"] == "a", [True, True]),
        (lambda cents: 1 / 0, [True, True]),
    ],
)
async def test_approval_is_decided_on_checked_arguments(bench, rule, verdicts):
    def refund(order: str, cents: int = 5): ...

    tools = bench(tool(refund, needs_approval=rule))
    calls = tools.prepare("refund", order="a"), tools.prepare("refund", order="a", cents="50")
    assert [await call.needs_approval() for call in calls] == verdicts


async def test_a_mode_gates_tools_and_whole_groups(bench):
    tools = bench(returning(1), needs_approval="T,Planning")
    assert [await tools.prepare(name).needs_approval() for name in ("t", "get_todo", "list_files")] == [1, 1, 0]


async def test_a_bad_call_is_answered_with_the_mend_and_the_logged_call_is_never_changed(bench):
    tools = bench(tool(lambda items: items.clear(), name="t"))
    assert "Did you mean 'read_file'" in await tools.error("read_files")
    assert "cut off" in tools.box.prepare(ToolCall("t", error="the JSON was cut off")).content
    await tools.ok("t", items=(items := ["\ud800"]))
    assert items == ["\ud800"]


async def test_the_agents_tools_win_a_name_and_its_memory_group_replaces_the_modes(bench):
    tools = bench(tool(lambda: "mine", name="get_todo"), JITContextAwareTool(include_stats=False))
    names = [spec.name for spec in tools.box.specs]
    assert (await tools.ok("get_todo"), names.count("get_todo"), "context_stats" in names) == ("mine", 1, False)


def test_built_in_tools_are_idempotent_serial_and_few_in_tokens(bench):
    one, two = bench(), bench()
    assert len(one.box.specs) == 16
    assert all(a is b and a.description for a, b in zip(one.box.specs, two.box.specs, strict=True))
    assert tools_tokens(one.box.specs) < 1_400
    for name in ("get_todo", "recall_notes"):
        assert (one.prepare(name).idempotent, one.prepare(name).serial) == (True, True)
    assert not bench(returning(1)).prepare("t").serial


async def test_an_application_can_register_a_group(bench, monkeypatch):
    def ping():
        return "pong"

    monkeypatch.setattr(groups, "_registered", {})
    register_tool_group("Network", lambda: [ping])
    one, two = bench(tool_groups="network"), bench(tool_groups="network")
    assert await one.ok("ping") == "pong"
    assert one.box.specs[0] is two.box.specs[0]
    with pytest.raises(ConfigError, match="Did you mean 'network'"):
        bench(tool_groups="netwrk")
    for name, factory in (("planning", list), ("a,b", list), ("other", [ping])):
        with pytest.raises(ConfigError):
            register_tool_group(name, factory)


def test_the_built_in_groups_load_no_heavy_library():
    code = (
        "import sys; from airwing.tools.groups import group_names, group_tools; [*map(group_tools, group_names())];"
        "print(sys.modules.keys() & {'jsonschema', 'tantivy', 'redis'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
