"""The console's API page: its samples run as shown, and it has every type of event."""

import os
import re
import subprocess
from dataclasses import fields

from playwright.sync_api import expect

from airwing.records import Event, JobInfo, JobStatus, ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import Callback, tool
from airwing.tools.define.outcomes import Ask
from airwing.workers import Agent
from support.axe import assert_accessible
from support.redis_server import need_program, wait_until
from support.serving import parked, serving
from support.webhooks import Receiver

KEY = "the-operators-key"
CALLS = {
    "APPROVAL": ToolCall("refund", {}),
    "QUESTION": ToolCall("ask", {}),
    "CALLBACK": ToolCall("pay", {}),
}


@tool(needs_approval=True)
def refund() -> str:
    """Waits for a person."""
    return "Refunded."


@tool
def ask():
    """Waits for an answer."""
    return Ask("Which?")


@tool
def pay():
    """Waits for a callback."""
    return Callback()


def reply(request):
    return CALLS.get(request.messages[-1].content, "Done.")


def read_samples(page):
    """Each route's name, its sample, and the variables that the page explains."""
    page.locator(".routes summary").first.wait_for()
    count = page.locator(".routes details").evaluate_all("all => all.map((each) => (each.open = true)).length")
    expect(page.locator(".sample")).to_have_count(count)
    return page.locator(".routes details").evaluate_all("""all => all.map((each) => [
        [...each.querySelectorAll("summary :is(.method, code)")].map((part) => part.textContent).join(" "),
        each.querySelector(".sample").innerText,
        [...each.querySelectorAll(".example > small")].map((line) => line.textContent),
    ])""")


def variables_for(names, http):
    """What the page says that each variable is. A job that a sample uses up is made for that sample."""
    client = http.client

    def ended():
        (job := client.submit("Go.")).result(60)
        return job

    def cancelled():
        (job := client.submit("Later.", delay=600)).cancel()
        return job

    def delivery():
        cancelled()
        return wait_until(lambda: client.webhook("shop").failed())[0].id

    def replay():
        (job := ended().replay()).result(60)
        return job.id

    makers = {
        "KEY": lambda: KEY,
        "JOB": lambda: client.jobs(session="ticket-9")[0].id,
        "RUNNING_JOB": lambda: client.submit("Later.", delay=600).id,
        "ENDED_JOB": lambda: ended().id,
        "FAILED_JOB": lambda: cancelled().id,
        "REPLAY": replay,
        "UPDATE": lambda: http.get("/v1/updates?consumer=shop").json()["items"][0]["id"],
        "KEY_ID": lambda: client.tenant("acme").keys()[0].id,
        "ENDPOINT": lambda: "shop",
        "DELIVERY": delivery,
    }
    values = {name: makers[name]() for name in names - {"WAITING_JOB", *CALLS}}
    for kind in names & CALLS.keys():
        job = client.submit(kind)
        values |= {"WAITING_JOB": job.id, kind: parked(job, kind.lower()).call_id}
    return values


def test_every_sample_runs_as_shown_in_the_pages_order(host, connection, visit, monkeypatch, tmp_path):
    need_program("curl")
    (tmp_path / ".curlrc").write_text('silent\nwrite-out = "\\n%{http_code}"\n')
    agent = Agent("assistant", model=ScriptedModel(reply), tools=[refund, ask, pay])
    with Receiver(lambda request: 500) as receiver:
        settings = receiver.env("shop", give_up_seconds=0, statuses="cancelled") | {"AIRWING_API_KEYS": KEY}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        with serving([agent], connection) as client:
            http = host(client)
            http.headers["authorization"] = f"Bearer {KEY}"
            samples = read_samples(visit(http, "docs"))
            paths = http.get("/openapi.json").json()["paths"]
            routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
            assert sorted(route for route, *_ in samples) == sorted(routes)
            failures = []
            for route, command, legend in samples:
                explained = {match[1] for line in legend if (match := re.match(r"(\w+) is \w", line))}
                env = {"PATH": os.environ["PATH"], "CURL_HOME": str(tmp_path), **variables_for(explained, http)}
                ran = subprocess.run(["sh", "-uc", command], env=env, capture_output=True, text=True, timeout=60)
                if not re.search(r"\n20[014]$", ran.stdout) or re.search("RUN_ERROR|stream_error", ran.stdout):
                    failures.append(f"{route}\n{command}\n{ran.stdout}{ran.stderr}")
            assert not failures, "\n\n".join(failures)


def event_classes(base=Event):
    for each in base.__subclasses__():
        if each.__module__.startswith("airwing."):
            yield from [each, *event_classes(each)]


def test_the_page_has_every_event_type_and_sends_no_key_to_a_server_without_keys(web, visit):
    page = visit(web(), "#/api?text=events")
    page.get_by_text("job_started").wait_for()
    rows = page.locator(".event-types > div").evaluate_all(
        "all => all.map((row) => [...row.querySelectorAll('dt, .tag')].map((each) => each.textContent))"
    )
    shown = {name: rest for name, *rest in rows}
    real = {each.type: each for each in event_classes()} | {f"job.{status}": JobInfo for status in JobStatus}
    assert shown.keys() == real.keys() | {"stream_error"}
    for name, record in real.items():
        assert set(shown[name]) <= {field.name for field in fields(record)}, name

    page.get_by_label("Find a route or an event").fill("get /v1/usage")
    [(_, command, legend)] = read_samples(page)
    assert "Authorization" not in command and legend == []
    expect(page.get_by_role("button", name="Copy the sample", exact=True)).to_be_visible()
    assert_accessible(page)
