"""The MCP server, against the SDK's own client."""

import asyncio
import json
import re
import sys
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest
from fastapi import FastAPI
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.records import ModelError, ModelReply, ToolCall
from airwing.records.disclosure import WITHHELD
from airwing.records.tenants import SCOPES
from airwing.testing import ScriptedModel
from airwing.tools import ToolContext, tool
from airwing.web import gate
from airwing.web.routes.mcp import server
from airwing.workers import Agent, Hook
from support.forking import Forked
from support.redis_server import wait_until
from support.serving import calling

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"accept": "application/json, text/event-stream"}
each_protocol = pytest.mark.parametrize("mode", ["auto", "legacy"])


@asynccontextmanager
async def connect(http, headers=None, path="/mcp", mode="auto"):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as session,
        Client(streamable_http_client(str(http.base_url.join(path)), http_client=session), mode=mode) as client,
    ):
        yield client


async def call(client, name, **arguments):
    return (await client.call_tool(name, arguments)).structured_content


async def names(client):
    return [each.name for each in (await client.list_tools()).tools]


def key(http, tenant="acme", scopes=SCOPES):
    return {"authorization": f"Bearer {http.client.tenant(tenant).create_key('ann', scopes).secret}"}


def echo(name="a", **options):
    model = ScriptedModel(lambda request: " + ".join(m.content for m in request.messages if m.role == "user"))
    return Agent(name, model=model, **options)


@pytest.fixture
def slow():
    """An agent whose tool reports progress, and then waits for the event."""
    go = threading.Event()

    def export(ctx: ToolContext) -> str:
        """Export the orders."""
        ctx.progress("Halfway")
        go.wait(60)
        return "Exported."

    yield Agent("slow", tools=[export], model=calling(ToolCall("export"))), go
    go.set()


@each_protocol
async def test_agents_are_tools_and_a_session_can_be_continued_also_in_a_mounted_app(web, mode):
    class Sum(BaseModel):
        total: int

    def mount(app):
        outer = FastAPI()
        outer.state.stopping = app.state.stopping
        outer.mount("/agents", app)
        return outer

    typed = Agent("typed", output_type=Sum, model=ScriptedModel(['{"total": 5}']))
    http = web(echo(description="Repeats you."), typed, echo("not_in_pilot", tool_groups=["files"]), wrap=mount)
    async with connect(
        http, {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}, path="/agents/mcp?mode=pilot", mode=mode
    ) as client:
        tools = {each.name: each for each in (await client.list_tools()).tools}
        assert list(tools) == ["a", "assistant", "typed", "get_job", "cancel_job"]
        assert tools["a"].description.endswith("Repeats you.")
        first = await call(client, "a", prompt="One.")
        second = await client.call_tool("a", {"prompt": "Two.", "session": first["session"]})
        assert second.content[0].text == "One. + Two." and first["session"] in second.content[1].text
        result = await client.call_tool("typed", {"prompt": "Add."})
        assert result.structured_content["output"] == json.loads(result.content[0].text) == {"total": 5}
        with pytest.raises(MCPError, match="in the mode 'pilot'"):
            await client.call_tool("not_in_pilot", {"prompt": "Go."})
    assert {job.mode for job in http.client.jobs()} == {"pilot"}
    stored = THREAD.wait(backend_of(inner(http.client)).stores.sessions.job(first["job_id"]))
    assert "ab" * 16 in stored.spec.trace["traceparent"]


async def test_every_agent_gets_a_valid_name_of_its_own(web):
    agents = ["get_job", "a b", "a.b", "a_b", "助手", "x" * 200, "x" * 201]
    http = web(*map(echo, agents))
    async with connect(http) as client:
        tools = (await client.list_tools()).tools
        assert len({each.name for each in tools if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", each.name)}) == len(agents) + 3
        for each in (each for each in tools if each.title in agents):
            assert http.client.job((await call(client, each.name, prompt="Go."))["job_id"]).info().agent == each.title


@each_protocol
async def test_a_dropped_call_loses_no_job_and_it_is_collected_on_another_server(web, host, slow, mode, monkeypatch):
    agent, go = slow
    http, reports, halfway = web(agent), [], asyncio.Event()
    task = {"prompt": "Go.", "idempotency_key": "once"}

    async def on_progress(progress, total, message):
        reports.append((progress, message))
        if message == "Halfway":
            halfway.set()

    async with connect(http, mode=mode) as client:
        dropped = asyncio.create_task(client.call_tool("slow", task, progress_callback=on_progress))
        await halfway.wait()
        dropped.cancel()
    [job] = http.client.jobs()
    monkeypatch.setattr(gate, "MAX_OPEN_REQUESTS", 1)
    wait_until(lambda: http.get("/v1/jobs").is_success)  # the dropped call no longer counts as open
    monkeypatch.setattr(gate, "MAX_OPEN_REQUESTS", 100)
    assert job.id in reports[0][1] and reports[1:] == [(2, "Step 1: export"), (3, "Halfway")]

    async with connect(host(http.client), mode=mode) as client:
        early = await client.call_tool("slow", task | {"wait_seconds": 0.01})
        assert (early.is_error, early.structured_content["job_id"]) == (False, job.id)
        assert "still running" in early.content[0].text
        go.set()
        assert (await call(client, "get_job", job_id=job.id))["output"] == "Exported."


async def test_a_job_that_waits_for_a_person_says_so_and_can_be_cancelled(web):
    @tool(needs_approval=True)
    def refund() -> str:
        """Refund the order."""
        return "Refunded."

    clerk = Agent("clerk", tools=[refund], model=calling(ToolCall("refund")))
    lead = Agent("lead", subagents=[clerk], model=calling(ToolCall("delegate", {"task": "Go.", "agent": "clerk"})))
    http = web(lead)
    async with connect(http, path="/mcp?mode=navigator") as client:
        below, own = [await call(client, name, prompt="Go.", wait_seconds=300) for name in ("lead", "clerk")]
        assert all("waits for a person to approve a call to refund" in each["message"] for each in (below, own))
        [pending] = below["pending"]
        http.client.job(pending["job_id"]).approve(pending["id"])
        assert "Refunded." in (await call(client, "get_job", job_id=below["job_id"]))["output"]

        stopped = await client.call_tool("cancel_job", {"job_id": own["job_id"]})
        assert (stopped.is_error, stopped.structured_content["status"]) == (False, "cancelled")
        assert (await client.call_tool("get_job", {"job_id": own["job_id"]})).is_error


async def test_errors_name_their_cause_but_not_the_operators_details(web):
    http = web(Agent("a", model=ScriptedModel(lambda _: ModelError("Account 17 is shut.", "auth"))))
    async with connect(http, key(http)) as client:
        for name, arguments, cause in [
            ("a", {"prompt": "Go."}, WITHHELD),
            ("a", {"prompt": " "}, "prompt is empty"),
            ("a", {"task": "Go."}, "prompt: Field required"),
            ("get_job", {"job_id": "x", "wait_seconds": 301}, "300"),
            ("cancel_job", {"job_id": "missing"}, "missing"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error and cause in result.content[0].text and "Account 17" not in repr(result)
        with pytest.raises(MCPError, match="Did you mean 'get_job'"):
            await client.call_tool("get_jobs", {})


async def test_nothing_that_an_output_hook_has_not_checked_is_sent(web, slow):
    class Redact(Hook):
        def on_output(self, ctx, output):
            return output.replace("secret", "***")

    async def on_progress(progress, total, message):
        reports.append(message)
        if "export" in message:
            go.set()

    (agent, go), reports = slow, []
    model = ScriptedModel([ModelReply(content="A secret.", calls=(ToolCall("export"),)), "The secret."])
    async with connect(web(Agent("a", model=model, tools=agent.tools, hooks=[Redact()]))) as client:
        result = await client.call_tool("a", {"prompt": "Go."}, progress_callback=on_progress)
    assert result.content[0].text == "The ***." and "secret" not in repr(result)
    assert reports[1:] == ["Step 1: export"]


async def test_keys_tenants_and_scopes_hold(web, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-key")
    http = web(echo("a"), echo("b"))
    http.client.tenant("acme", agents=["a"])
    async with connect(http, key(http)) as client:
        assert await names(client) == ["a", "get_job", "cancel_job"]
        job = (await call(client, "a", prompt="Ours.", session="s"))["job_id"]
        with pytest.raises(MCPError, match="Unknown tool 'b'"):
            await client.call_tool("b", {"prompt": "Go."})
    async with connect(http, key(http, "other")) as client:
        assert (await call(client, "a", prompt="Theirs.", session="s"))["output"] == "Theirs."
        for name in ("get_job", "cancel_job"):
            real, made_up = [await client.call_tool(name, {"job_id": each}) for each in (job, "f" * 20)]
            assert real.is_error and repr(real).replace(job, "f" * 20) == repr(made_up)
    async with connect(http, key(http, scopes=["read"])) as client:
        assert await names(client) == ["get_job"] and (await call(client, "get_job", job_id=job))["output"] == "Ours."
        for name, arguments in (("a", {"prompt": "Go."}), ("cancel_job", {"job_id": job})):
            assert "scope 'submit'" in (await client.call_tool(name, arguments)).content[0].text
    async with connect(http, {"authorization": "Bearer the-key", "Airwing-Tenant": "acme"}) as client:
        assert "b" not in await names(client)
        assert (await call(client, "a", prompt="More.", session="s"))["output"] == "Ours. + More."
    refused = [{}, key(http, scopes=["submit"]), key(http) | {"Airwing-Tenant": "other"}]
    assert [http.post("/mcp", json=LIST, headers=ACCEPT | each).status_code for each in refused] == [401, 403, 403]


@each_protocol
async def test_revoking_a_key_ends_its_call_and_the_job_goes_on(web, slow, mode, caplog):
    agent, go = slow
    http = web(agent)
    acme = http.client.tenant("acme")

    async def revoke(progress, total, message):
        if message == "Halfway":
            acme.revoke_key(acme.keys()[0].id)

    async with connect(http, key(http), mode=mode) as client:
        with pytest.raises(MCPError):
            await client.call_tool("slow", {"prompt": "Go.", "wait_seconds": 300}, progress_callback=revoke)
    go.set()
    wait_until(lambda: [job.status for job in http.client.jobs()] == ["succeeded"])
    assert not [record for record in caplog.records if record.name in ("airwing.web", "uvicorn.error")]


async def test_a_shutdown_returns_the_job_of_a_call_that_waits(fleet, tmp_path):
    async def stop(progress, total, message):
        process.terminate()

    job = fleet.client.submit("Go.", delay=600)
    process = Forked(["airwing", "serve", "--port", "0"], tmp_path / "serve.log", env=fleet.env)
    try:
        url = wait_until(lambda: re.search(r"http://\S+(?=\n)", process.output()))[0]
        async with connect(SimpleNamespace(base_url=httpx2.URL(url)), mode="legacy") as client:
            await client.list_tools()  # or the client would ask for them after the result
            result = await client.call_tool("get_job", {"job_id": job.id}, progress_callback=stop)
        assert (result.structured_content["job_id"], process.wait(60)) == (job.id, 0)
    finally:
        process.kill()


def test_origins_hosts_methods_and_sizes_are_checked(web, monkeypatch):
    def status(headers, **body):
        return http.post("/mcp", headers=ACCEPT | headers, **body or {"json": LIST}).status_code

    http, page = web(), {"origin": "https://app.example"}
    assert [status(each) for each in ({}, page, {"host": "app.example"})] == [200, 403, 403]
    assert http.get("/mcp").status_code == http.delete("/mcp").status_code == 405
    monkeypatch.setattr(server, "MAX_BODY_BYTES", 100)
    assert status({}, content=b" " * 101) == status({}, content=iter([b" " * 60] * 2)) == 413

    monkeypatch.setenv("AIRWING_API_KEYS", "the-key")
    monkeypatch.setenv("AIRWING_CORS_ORIGINS", page["origin"])
    http = web()
    http.headers["authorization"] = "Bearer the-key"
    assert (status(page), status({"host": "api.example"}), status({"origin": "https://b.example"})) == (200, 200, 403)
    asked = "authorization,content-type,accept,airwing-tenant,mcp-protocol-version,mcp-method,mcp-name"
    preflight = page | {"access-control-request-method": "POST", "access-control-request-headers": asked}
    assert [http.options(path, headers=preflight).status_code for path in ("/mcp", "/v1/ag-ui/a")] == [200, 200]


def test_without_the_extra_only_this_route_fails(web, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    http = web()
    refusal = http.post("/mcp", json=LIST, headers=ACCEPT)
    assert refusal.status_code == 501 and "extra `mcp`" in refusal.text and http.get("/v1/jobs").is_success
