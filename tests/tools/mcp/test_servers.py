"""MCP servers as tool groups, against real servers on stdio and on HTTP."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from mcp import types

from airwing.config.settings import load_settings
from airwing.records import ConfigError
from airwing.testing import InMemoryClient
from airwing.tools.mcp import registry as mcp
from airwing.tools.mcp import server as mcp_server
from airwing.workers import Agent
from airwing.workers.registry import load_registry
from support.agents import FollowsScript, call, script
from support.forking import Forked
from support.redis_server import free_port, wait_until
from support.serving import pending

FIXTURE = str(Path(__file__).with_name("mcp_fixture.py"))
AGENT = Agent("actor", model=FollowsScript(), tool_groups=["shop"])


class Shop:
    """The settings of a server named shop, and the server itself where it is on HTTP."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.port, self.process, self._setenv = folder, free_port(), None, monkeypatch.setenv
        monkeypatch.setenv("AIRWING_MODES__COPILOT__TOOL_GROUPS", "planning,shop")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mcp_server, "BACKOFF_SECONDS", 0.01)

    def set(self, **fields):
        for name, value in fields.items():
            self._setenv(f"AIRWING_MCP__SHOP__{name}", value)

    def on_stdio(self):
        self.set(COMMAND=shlex.join([sys.executable, FIXTURE, str(self.folder)]))

    def on_http(self, *options):
        self.set(URL=f"http://127.0.0.1:{self.port}/mcp")
        self.stop()
        self.process = Forked([FIXTURE, self.folder, self.port, *options], self.folder / "server.log")
        wait_until(self._listens, 60)

    def _listens(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def answer(self, status, *, method="tools/call", session=None, once=False, reply=None, **headers):
        """Have the HTTP server's gateway answer requests itself. `method=None` means all of them."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        rule = {
            "status": status,
            "method": method,
            "session": session,
            "once": once,
            "reply": reply,
            "headers": headers,
        }
        (self.folder / "rules").mkdir(exist_ok=True)
        (self.folder / "rule").write_text(json.dumps(rule))
        (self.folder / "rule").rename(self.folder / "rules" / f"{time.monotonic_ns():020}")

    def reset(self):
        """Forget the gateway's rules, and the requests and calls so far."""
        shutil.rmtree(self.folder / "rules", ignore_errors=True)
        for name in ("requests", "calls", "go"):
            (self.folder / name).unlink(missing_ok=True)

    def requests(self, method="tools/call"):
        logged = map(json.loads, (self.folder / "requests").read_text().splitlines())
        return [request for request in logged if request["method"] == method]

    def calls(self):
        """The name of each call that reached a server, and that server's pid."""
        lines = (self.folder / "calls").read_text().splitlines() if (self.folder / "calls").exists() else []
        return [(name, int(pid)) for name, pid in map(str.split, lines)]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    yield (shop := Shop(tmp_path, monkeypatch))
    shop.stop()
    for child in psutil.Process().children():
        with suppress(psutil.Error, ProcessLookupError):
            if str(tmp_path) in child.cmdline():
                os.killpg(child.pid, signal.SIGKILL)


@pytest.fixture
def client_for():
    clients = []
    yield lambda: clients.append(InMemoryClient([AGENT])) or clients[-1]
    for client in clients:
        client.close()


def results(client, *names):
    job = client.submit(script(*(call(f"shop__{name}") for name in names), "done"), agent="actor")
    assert job.result(90).output == "done"
    return [(event.outcome, event.content) for event in job.events() if event.type == "call_finished"]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("kind", ["stdio", "http"])
def test_every_page_of_tools_is_offered_and_every_kind_of_result_is_text(shop, client_for, monkeypatch, kind):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-workers-own")
    if kind == "stdio":
        shop.on_stdio()
        shop.set(ENV__SHOP_TOKEN="for-the-shop")
    else:
        shop.on_http()
        shop.set(HEADERS__X_API_KEY="for-the-shop")
    client = client_for()
    job = client.submit(script(call("shop__add", a=1, self=2)), agent="actor")
    assert job.result(90).output == "3"

    offered = [name.removeprefix("shop__") for name in next(job.events()).tools]
    assert all(re.fullmatch(r"[\w-]{1,58}", name, re.ASCII) for name in offered) and "broken" not in offered
    odd = [name for name in offered if name.startswith(("a_b", "files", "x", "_"))]
    reached = dict(zip(odd, (text.removeprefix("I am ") for _, text in results(client, *odd)), strict=True))
    assert sorted(reached.values()) == sorted(["files.read", "a.b", "a_b", "a/b", "поиск", "x" * 100])
    assert (reached["a_b"], reached["files_read"]) == ("a_b", "files.read")

    media, data, fail, refuse, large = results(client, "media", "data", "fail", "refuse", "large")
    assert re.search(r"\[Saved outputs/shop__media-\S+-1\.png \(version 1, 3000 bytes", media[1])
    assert media[1].splitlines()[:3] == [
        "[A link to report: file:///report.pdf]",
        "[file:///a.txt]",
        "inside",
    ]
    assert (data, fail) == (("ok", '{"rows": 2}'), ("error", "No such order."))
    assert refuse == ("error", "The MCP server shop refused the call. Give an order.")
    caption, crash = results(client, "caption", "crash")
    assert caption == ("ok", '2 orders.\n{"orders": [17, 42]}')
    assert crash[0] == "unknown" and 'The till jammed. {"till": 4}' in crash[1]
    assert large[0] == "ok" and len(large[1]) < 100_000
    assert "a:" in AGENT.run(script(call("shop__add", a="one"))).output, "arguments are checked before they are sent"

    seen = json.loads(AGENT.run(script(call("shop__whoami"))).output) if kind == "stdio" else None
    if seen:
        assert seen["env"]["SHOP_TOKEN"] == "for-the-shop"
        assert not [name for name in seen["env"] if name.startswith(("AIRWING", "OPENAI", "PYTEST"))]
    else:
        assert '"x-api-key": "for-the-shop"' in results(client, "whoami")[0][1]
        shop.set(URL=f"http://127.0.0.1:{shop.port}/wrong")
        assert "Its last words: HTTP 404" in AGENT.run(script()).output
    assert len({pid for _, pid in shop.calls()}) == 1, "every job, and Agent.run too, shares one server"


def test_a_stdio_server_that_dies_or_hangs_is_a_tool_error_and_is_started_again(shop, client_for):
    shop.on_stdio()
    shop.set(IDEMPOTENT="die_safely", TIMEOUT="3")
    client = client_for()
    died, safely, hung, after = results(client, "die", "die_safely", "hang", "a_b")
    assert died[0] == hung[0] == "unknown" and "outcome is unknown" in died[1] and "within 3 seconds" in hung[1]
    assert safely[0] == "error" and "safe to call again" in safely[1]
    assert after == ("ok", "I am a_b")
    assert [name for name, _ in shop.calls()] == ["die", "die_safely", "hang", "a_b"], "nothing is sent twice"
    wait_until(lambda: gone(dict(shop.calls())["hang"]))

    idle = psutil.Process(shop.calls()[-1][1])
    guard = idle.ppid()
    idle.kill()
    wait_until(lambda: gone(guard))
    assert results(client, "a_b") == [("ok", "I am a_b")], "a death between calls costs no call"


@pytest.mark.parametrize("options", [[], ["legacy"]])
def test_an_http_server_that_dies_is_a_tool_error_and_is_found_again(shop, client_for, options):
    shop.on_http(*options)
    client = client_for()
    assert results(client, "a_b") == [("ok", "I am a_b")]
    shop.on_http(*options)
    restarted, died, down = results(client, "a_b", "die", "a_b")
    assert (restarted[0], died[0], down[0]) == ("ok", "unknown", "error") and "did not run" in down[1]
    shop.on_http(*options)
    assert results(client, "a_b") == [("ok", "I am a_b")]
    assert [name for name, _ in shop.calls()] == ["a_b", "a_b", "die", "a_b"]


RAN = [("ok", "I am a_b")]


@pytest.fixture(params=[[], ["legacy"]], ids=["stateless", "sessions"])
def connected(shop, client_for, request):
    """A client whose process is connected to the shop on HTTP."""
    shop.on_http(*request.param)
    client = client_for()
    assert results(client, "a_b") == RAN
    shop.reset()
    return client


def test_a_rate_limited_call_is_sent_again_after_the_wait_and_within_limits(shop, connected):
    shop.answer(429, once=True, retry_after="1")
    shop.answer(429, once=True, retry_after="soon")
    assert results(connected, "a_b") == RAN and len(shop.calls()) == 1
    first, second, _ = shop.requests()
    assert second["at"] - first["at"] >= 1

    for retry_after, sent, advice in [
        ("0", 4, "call again later"),
        ("6", 1, "call again in 6 s"),
        ("3600", 1, "call again in 3,600 s"),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 1, "call again in"),
        ("Thu, 01 Jan 2015 00:00:00 GMT", 4, "call again later"),
    ]:
        shop.reset()
        shop.answer(429, retry_after=retry_after)
        [(outcome, told)] = results(connected, "a_b")
        assert outcome == "error" and "did not run. HTTP 429" in told and advice in told
        assert (len(shop.requests()), shop.calls()) == (sent, [])


def test_a_refused_call_did_not_run_and_one_that_may_have_run_is_unknown_and_neither_is_repeated(shop, connected):
    def error(code):
        return {"error": {"code": code, "message": "Not today"}}

    refused = [(status, None) for status in (400, 401, 402, 403, 413, 422)] + [(400, error(-32602))]
    doubtful = [(status, None) for status in (202, 408, 500, 502, 503, 504)] + [(500, error(-32602))]
    doubtful += [(400, error(types.MISSING_REQUIRED_CLIENT_CAPABILITY))]
    for status, reply in refused + doubtful:
        shop.reset()
        shop.answer(status, reply=reply, retry_after="0")
        [(outcome, told)] = results(connected, "a_b")
        never_ran = (status, reply) in refused
        assert (outcome, "did not run" in told) == ("error" if never_ran else "unknown", never_ran), told
        assert ("credentials" in told, "Not today" in told) == (status in (401, 403), bool(reply))
        assert len(shop.requests()) == 1 and not shop.requests("initialize"), status

    shop.reset()
    shop.answer(307, once=True, location="/mcp")
    shop.answer(502, once=True)
    assert results(connected, "a_b")[0][0] == "unknown", "only the last step of a redirect counts"
    shop.answer(200, reply={"result": {"structuredContent": {"rows": 2}, "resultType": "complete"}})
    assert results(connected, "a_b") == [("ok", '{"rows": 2}')]


@pytest.mark.parametrize("connected", [[]], indirect=True)
def test_a_call_that_is_refused_after_its_first_round_is_unknown(shop, connected):
    shop.answer(200, once=True, reply={"result": {"resultType": "input_required", "requestState": "half done"}})
    shop.answer(429, retry_after="0")
    assert results(connected, "a_b")[0][0] == "unknown" and len(shop.requests()) == 2


def test_no_http_error_ends_the_call_of_another_job(shop, connected):
    for status in (429, 401, 403, 400, 404, 500, 503):
        shop.reset()
        waiting = connected.submit(script(call("shop__wait")), agent="actor")
        wait_until(shop.calls)
        shop.answer(status, method=None)
        assert results(connected, "a_b", "a_b")[1][0] != "ok"
        shutil.rmtree(shop.folder / "rules")
        assert results(connected, "a_b") == RAN
        (shop.folder / "go").touch()
        assert waiting.result(60).output == "I am wait", status
        if status in (429, 401, 403):  # after a 5xx, a check in the background may find that a new session works
            assert len({request["session"] for request in shop.requests()}) == 1, "the session is kept"


@pytest.mark.parametrize("connected", [["legacy"]], indirect=True)
def test_a_lost_session_is_started_again_once_for_all_jobs_and_each_call_runs_once(shop, connected):
    for status in (404, 400, 401):
        assert results(connected, "a_b") == RAN
        session = shop.requests()[-1]["session"]
        shop.reset()
        shop.answer(status, method=None, session=session, reply={"error": {"code": -32000, "message": "Who?"}})
        jobs = [connected.submit(script(call("shop__a_b")), agent="actor") for _ in range(5)]
        assert [job.result(60).output for job in jobs] == ["I am a_b"] * 5
        assert (len(shop.calls()), len(shop.requests("initialize"))) == (5, 1)

    shop.reset()
    shop.answer(404, once=True)
    shop.answer(429, method="initialize", once=True)
    assert results(connected, "a_b") == RAN, "a handshake that is rate limited is tried again"
    shop.reset()
    shop.answer(404)
    assert "did not run" in results(connected, "a_b")[0][1] and len(shop.requests()) == 4


def test_a_call_that_could_not_connect_runs_when_the_server_is_back(shop, connected, monkeypatch):
    def restart_in_the_first_wait(*_):
        if shop.process.poll() is not None:
            shop.on_http(*shop.process.args[3:])
        return 1

    shop.stop()
    monkeypatch.setattr(mcp_server, "random", SimpleNamespace(uniform=restart_in_the_first_wait))
    assert results(connected, "a_b") == RAN and len(shop.calls()) == 1


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("import os, sys; sys.exit('Bad token ' + os.environ['LOGIN'])", "Its last words: Bad token ***"),
        ("import time; time.sleep(3600)", "did not answer within 0.5 seconds"),
        (None, "more than 512 tools. Choose some in AIRWING_MCP__SHOP__TOOLS"),
    ],
)
def test_a_job_goes_on_without_a_server_that_cannot_start_and_the_model_is_told(shop, caplog, program, words):
    shop.on_stdio()
    (shop.folder / "endless").touch()
    if program:
        shop.set(COMMAND=shlex.join([sys.executable, "-c", program]), ENV__LOGIN="hunter22hunter22")
        shop.set(START_TIMEOUT="0.5" if "sleep" in program else "60")
    told = AGENT.run(script()).output
    assert "The tools of the MCP server shop are unavailable" in told and words in told
    assert "hunter22" not in told + caplog.text


def test_a_job_waits_in_the_queue_for_a_server_that_is_not_up_yet(shop, fleet):
    shop.set(URL=f"http://127.0.0.1:{shop.port}/mcp")
    fleet.fork("--concurrency", "1", "--mode", "copilot", "--mode", "pilot", AIRWING_DEFER_SECONDS="600")
    first = fleet.client.submit(script(call("shop__add", a=1, self=2)), agent="actor", files={"a.txt": "kept"})
    assert next(first.events()).reason == "mcp_unavailable" and first.cancel()
    job = first.retry()
    wait_until(lambda: (info := job.info()).status == "queued" and info.reason == "mcp_unavailable")
    assert fleet.client.submit(script("free"), agent="actor", mode="pilot").result(60).output == "free"
    shop.on_http()
    assert (job.result(60).output, job.info().attempts) == ("3", 1)
    assert fleet.client.session(job.info().session).read_file("a.txt") == "kept"


def test_a_stuck_stdio_server_does_not_outlive_a_killed_worker(shop, fleet):
    shop.on_stdio()
    worker = fleet.start("--pool", "prefork", "--concurrency", "1", celery=True)
    assert results(fleet.client, "a_b") == [("ok", "I am a_b")]
    fleet.client.submit(script(call("shop__hang")), agent="actor")
    (_, first), (_, second) = wait_until(lambda: shop.calls()[1:] and shop.calls())
    assert first == second
    worker.signal_all(signal.SIGKILL)
    wait_until(lambda: gone(first), what="the server to end")


def test_a_mode_can_ask_for_approval_and_a_misspelt_tool_gates_them_all(shop, client_for, monkeypatch):
    shop.on_stdio()
    shop.set(TOOLS="add,a_b")
    for gated in ("shop", "shop__add", "shop__ad"):
        monkeypatch.setenv("AIRWING_MODES__COPILOT__NEEDS_APPROVAL", gated)
        load_registry(load_settings(model="offline"))
        job = client_for().submit(script(call("shop__add", a=4)), agent="actor")
        job.approve(pending(job)[0].id)
        assert job.result(60).output == "4" and next(job.events()).tools == ("shop__a_b", "shop__add")
    monkeypatch.setenv("AIRWING_MODES__COPILOT__NEEDS_APPROVAL", "shop__add")
    assert results(client_for(), "a_b") == [("ok", "I am a_b")]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"SHOP__TIMEOUT": "5"}, "AIRWING_MCP__SHOP is not valid: set either COMMAND or URL"),
        ({"SHOP__COMMAND": "sh", "SHOP__TIMOUT": "5"}, "Did you mean 'timeout'"),
        ({"SHOP__COMMAND": "sh 'hunter22"}, "No closing quotation"),
        ({"SHOP__COMMAND": "no-such-program hunter22"}, "there is no program 'no-such-program'"),
        ({"SHOP__URL": "hunter22.test/mcp"}, "must begin with http"),
        ({"SHOP__URL": "http://127.0.0.1/", "SHOP__HEADERS__A": "hunter22\nB: c"}, "one line of ASCII"),
        ({"SHOPS__COMMAND": "sh"}, "Unknown tool group 'shop'. Did you mean 'shops'"),
        ({"1SHOP__COMMAND": "sh"}, "a server's name is a letter"),
        ({"PLANNING__COMMAND": "sh"}, "a tool group named 'planning' already"),
    ],
)
def test_bad_settings_stop_a_worker_and_show_no_secret(shop, monkeypatch, env, words):
    for name, value in env.items():
        monkeypatch.setenv(f"AIRWING_MCP__{name}", value)
    with pytest.raises(ConfigError, match=words) as caught:
        load_registry(load_settings(model="offline"))
    assert "hunter22" not in str(caught.value)


def test_without_the_package_the_error_names_the_extra(shop, monkeypatch):
    shop.on_stdio()
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "airwing.tools.mcp.server", raising=False)
    with pytest.raises(ConfigError, match=rf"extra `mcp`.*pip install '{mcp.REQUIREMENT}'"):
        load_registry(load_settings(model="offline"))
