"""The three example applications, run as their READMEs say, on real workers and a real Redis."""

import base64
import json
import random
import re
import runpy
import signal
import socket
import sqlite3
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx2
import pytest
from dotenv import dotenv_values

from support.agents import call, script
from support.collector import span_collector
from support.model_server import Call, ModelServer
from support.redis_server import free_port, wait_until
from support.stored import everything_in

EXAMPLES = Path(__file__).parents[2] / "examples"
DESK = EXAMPLES / "support_desk"


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


class Browser(httpx2.Client):
    def send_form(self, path, **fields):
        return self.post(path, data={"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields})

    def converse(self, ticket, text, **decision):
        """Send a message, follow its stream, and decide from within it. Gives the streamed text and the events."""
        for form_key in [uuid.uuid4().hex] * 2:
            assert self.send_form(f"/tickets/{ticket}/messages/", text=text, form_key=form_key).status_code == 302
        stream, events = re.findall(r'data-stream="(.*?)"', self.get(f"/tickets/{ticket}/").text)[-1], []
        with self.stream("GET", stream) as response:
            for line in response.iter_lines():
                if line.startswith("data: "):
                    events.append(event := json.loads(line[6:]))
                    if event["type"] == "call_waiting":
                        decide = stream.replace("stream", "decide")
                        wait_until(lambda: "waiting" in self.get("/").text)
                        assert self.send_form(decide, call_id=event["call_id"], **decision).status_code == 204
        return "".join(event.get("text", "") for event in events if event["type"] == "text_delta"), events


@pytest.fixture
def desk(fleet, own_broker, launch):
    """A browser that is logged in to the desk, with the desk's own `processes`. No worker runs yet."""
    fleet.env |= {
        "AIRWING_AGENTS": "desk.agents",
        "AIRWING_MODEL": "",
        "DJANGO_SETTINGS_MODULE": "desk.settings",
        "DESK_BROKER_URL": own_broker.url,
        "CELERY_BROKER_URL": own_broker.url,
        "PYTHONPATH": str(DESK),
    }
    seed = launch(DESK / "manage.py", "seed", **fleet.env)
    assert seed.wait(60) == 0
    site = launch(DESK / "manage.py", "runserver", "--noreload", port := free_port(), **fleet.env)
    follower = launch(DESK / "manage.py", "follow_jobs", **fleet.env)
    wait_until(lambda: listens(port), 60)
    with Browser(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as browser:
        assert browser.get("/", follow_redirects=True).url.path == "/login/"
        browser.send_form("/login/", username="staff", password=seed.output().split()[-1])
        browser.processes, browser.keys = [site, follower], re.findall(r"awk_\w+", seed.output())
        yield browser


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_the_support_desk(desk, fleet, redis_server, namespace, own_broker, launch, tmp_path, pool):
    fleet.start(*(["--pool", pool, "--concurrency", "1"] if pool == "prefork" else []), celery=pool == "prefork")
    reply, events = desk.converse(1, "Please refund order 1.", approve="")
    assert reply == events[-1]["output"] == "Refunded $49.00. Your terms say: Refunds reach your card within 3 days."
    assert [(e["verdict"], e["by"]) for e in events if e["type"] == "call_decided"] == [("approved", "staff")]
    assert desk.converse(1, "And order 2?")[0] == "Sorry. This customer has no order 2."
    assert "Their reason: Too late" in desk.converse(2, "Refund order 2.", reason="Too late")[0]
    jobs = fleet.client.jobs(session="ticket-1", tenant="customer-1")
    assert len(jobs) == 2 and desk.get(f"/tickets/2/jobs/{jobs[0].id}/stream/").status_code == 404

    with closing(sqlite3.connect(tmp_path / "desk.sqlite3")) as database:
        assert database.execute("select order_id, cents from desk_refund").fetchall() == [(1, 4900)]
    # With no worker of the desk's yet, its tasks lie on its own broker: the tool's one, and the five of follow_jobs.
    wait_until(lambda: own_broker.redis.llen("celery") == 6)
    queued = [json.loads(message)["headers"]["task"] for message in own_broker.redis.lrange("celery", 0, -1)]
    assert queued.count("desk.tasks.send_receipt") == 1 and all(task.startswith("desk.") for task in queued)
    assert all(key.endswith(b"celery") for key in own_broker.redis.keys())  # noqa: SIM118
    assert not redis_server.redis.keys("*celery:celery*") and not redis_server.redis.exists("celery")

    mailer = launch("-m", "celery", "-A", "desk", "worker", "--pool", "solo", "--without-mingle", **fleet.env)
    wait_until(lambda: mailer.output().count("Subject:") == 6, 60)
    assert "We have refunded $49.00 for a kettle." in mailer.output()
    assert (mailer.output().count("needs you"), mailer.output().count("Re: ticket")) == (2, 3)
    if pool == "threads":
        stored = partial(everything_in, redis_server.redis, namespace)
        check_customers_are_kept_apart_and_one_is_erased(desk, fleet, launch, mailer, stored)


def check_customers_are_kept_apart_and_one_is_erased(desk, fleet, launch, mailer, stored):
    """Goes on with a desk that is running, since starting one takes most of a test's time."""
    operator, globex = fleet.client, fleet.client.for_tenant("customer-2")
    (key,) = operator.tenant("customer-2").keys()
    assert len({*desk.keys}) == 2 and key.scopes == ("read", "submit")
    # What a customer could send with its key: another's ticket, another's order, and the metadata to match.
    forged = globex.submit("Refund order 1.", agent="support", session="ticket-1", metadata={"customer": 1})
    assert forged.result(60).output == "Sorry. This customer has no order 1."
    assert globex.submit("Refunds?", agent="support", knowledge="terms").result(60).output.endswith("next invoice.")
    for ticket in (1, 2):
        assert desk.converse(ticket, "When are you open?")[0] == "The desk is open from 9 to 5 on weekdays."
    wait_until(lambda: mailer.output().count("from 9 to 5") == 2, 60)
    assert "no order 1" not in mailer.output(), "nobody is mailed about the forged ticket"

    assert desk.send_form("/tickets/2/messages/", text="Refund order 2.").status_code == 302
    wait_until(lambda: globex.jobs(status="waiting"), 60)
    assert [desk.send_form("/tickets/2/messages/", text="Well?").status_code for _ in range(4)] == [302] * 3 + [429]

    marks = re.compile("customer-2|next invoice|a lamp|ticket-2|Well")
    assert len({*marks.findall(stored())}) == 5
    erasure = launch(DESK / "manage.py", "erase_customer", "customer-2", **fleet.env)
    assert erasure.wait(60) == 0 and "jobs=8, cancelled=4, sessions=3, collections=1" in erasure.output()
    assert not marks.findall(stored())
    assert desk.send_form("/tickets/2/messages/", text="Hello?").status_code == 404
    assert [tenant.name for tenant in operator.tenants()] == ["customer-1"]
    assert desk.converse(1, "Hello.")[0].endswith("Which order is this about?")


def test_the_support_desk_keeps_no_card_number(desk, fleet, redis_server, namespace, own_broker):
    """One comes by the prompt, one by a tool's result (the order's note), and one by the reason for a denial."""
    with span_collector() as collector:
        capture = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
        worker = fleet.start("--log-level", "debug", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **capture)
        reply, _ = desk.converse(1, "Refund order 1 to 4111 1111 1111 1111.", reason="We charged 378282246310005.")
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
    wait_until(lambda: own_broker.redis.llen("celery") == 2)  # the alert and the reply
    tasks = [base64.b64decode(json.loads(message)["body"]) for message in own_broker.redis.lrange("celery", 0, -1)]
    places = {
        "Redis": everything_in(redis_server.redis, namespace),
        "traces": str(collector.spans),
        "logs": "".join(process.output() for process in (worker, *desk.processes)),
        "tasks": str(tasks),
        "pages": reply + desk.get("/tickets/1/").text,
    }
    cards = re.compile("4111 1111|5555-5555-5555|378282246310005")
    assert [name for name, text in places.items() if cards.search(text)] == []
    for redacted in ("Refund order 1 to [card].", "declined, use [card].", "We charged [card]."):
        assert redacted in places["Redis"] and redacted in places["traces"]
    assert "We charged [card]." in places["tasks"] and fleet.client.jobs()[0].id in worker.output()


def test_the_desks_pattern_takes_cards_as_people_type_them_and_leaves_other_numbers():
    hook = runpy.run_path(DESK / "desk/guardrails.py")["redact_cards"]
    cards = [
        *("4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111 - 1111  1111\u20131111"),
        *("2223\u00a00031\u00a02200\u00a03222", "6205 5000 0000 0000 004", "4111 1111 1111 1111 123"),
        *("3782 822463 10005", "3782 8224 6310 005", "378282246310005", "3056-930902-5904"),
    ]
    for card in cards:
        assert hook.on_input(None, f"Order 7 {card} 12/29, or{card}.", "prompt") == "Order 7 [card] 12/29, or[card]."
    others = "100234, #4111, 302-3456789-1234567, 2026123100001234, +44 20 7946 0958, 9400 1000 0000 0000 0000 00"
    assert hook.on_input(None, others, "prompt") == others


def test_the_nightly_batch_stops_at_its_cap_and_a_second_run_finishes_it(fleet, launch):
    folder = EXAMPLES / "nightly_batch"
    fleet.env |= dotenv_values(folder / "settings.env") | {"AIRWING_AGENTS": str(folder / "agents.py")}
    for worker in [fleet.start(wait=False, AIRWING_MODEL="") for _ in range(2)]:
        fleet.ready(worker)

    def run(cap):
        options = ["--items", 100, "--max-cost", cap, "--max-running", 4, "--night", "night"]
        batch = launch(folder / "batch.py", *options, **fleet.env)
        return batch.wait(90), batch.output()

    code, report = run(0.03)
    assert code == 1 and "Not assessed (group_max_cost)" in report
    group, jobs = fleet.client.group("night"), fleet.client.jobs(group="night")
    calls = [e.usage.cost for job in jobs for e in fleet.client.job(job.id).events() if e.type == "model_replied"]
    assert 0.03 <= group.usage().cost <= 0.03 + 4 * max(calls)

    code, report = run(5)
    late = [random.Random(number).randint(0, 10) for number in range(100)]
    assert code == 0 and "Assessed 100 of 100" in report and f"Late deliveries: {sum(late)}\n" in report
    assert f"Risk high: {sum(count > 8 for count in late)}\n" in report
    assert len(fleet.client.jobs(group="night", status="succeeded", limit=1000)) == 100


def test_the_investigator_is_steered_and_outlives_a_restart_of_every_worker(fleet, launch):
    folder, client = EXAMPLES / "investigator", fleet.client
    fleet.env |= {"AIRWING_AGENTS": str(folder / "agents.py"), "AIRWING_MODEL": "", "AIRWING_MODE": "navigator"}
    brief = {"AIRWING_LEASE_SECONDS": "2", "AIRWING_DRAIN_SECONDS": "0", "SEARCH_SECONDS": "3600"}
    killed, drained = (fleet.start("--concurrency", "2", wait=False, **brief) for _ in range(2))
    follower = launch(folder / "investigate.py", "--lines", 20_000, **fleet.env)
    job = client.job(wait_until(lambda: re.search(r"airwing send (\w+)", follower.output()), 60)[1])
    wait_until(lambda: len(client.jobs(parent=job.id, status="running")) == 3, 60)

    job.send('Also look for "pool exhausted".')
    killed.kill()
    drained.send_signal(signal.SIGTERM)
    killed.wait(), drained.wait(60)
    fleet.start("--concurrency", "1", wait=False, SEARCH_SECONDS="0")

    assert follower.wait(90) == 0
    assert "3 lines with pool exhausted, the first in db.log (line 10001): WARN pool exhausted" in follower.output()
    assert "3 lines with ERROR, the first in web.log (line 10001)" in follower.output()
    children = client.jobs(parent=job.id)
    assert [child.status for child in children] == ["succeeded"] * 6 and max(c.attempts for c in children) > 1


def test_an_example_asks_the_model_that_is_set(fleet, launch):
    answer = '{"risk": "low", "late_deliveries": 7, "source": "supplier-00000"}'
    with ModelServer([Call("search_knowledge", {"query": "deliveries"}), answer]) as server:
        fleet.env |= {"AIRWING_AGENTS": str(EXAMPLES / "nightly_batch/agents.py"), "AIRWING_MODEL": "openai:test"}
        fleet.start(wait=False, AIRWING_PRICES='{"openai:test": {"input": 1, "output": 1}}', **server.env)
        batch = launch(EXAMPLES / "nightly_batch/batch.py", "--items", 1, **fleet.env)
        assert batch.wait(90) == 0 and "Late deliveries: 7" in batch.output()


OWN_APP = """
import os
from celery import Celery, shared_task
from airwing.workers import Agent
from support.agents import FollowsScript

app = Celery("own", broker=os.environ["OWN_BROKER"], backend=os.environ["OWN_BROKER"])

@shared_task
def double(number):
    return 2 * number

def ask_the_app(number: int):
    return double.delay(number).get(60)

agent = Agent("caller", model=FollowsScript(), tools=[ask_the_app])
"""


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_a_tool_can_wait_for_a_shared_task_of_a_plain_celery_app(fleet, own_broker, launch, tmp_path, pool):
    (tmp_path / "own.py").write_text(OWN_APP)
    fleet.env |= {"AIRWING_AGENTS": "own", "OWN_BROKER": own_broker.url, "PYTHONPATH": str(Path(__file__).parents[1])}
    launch("-m", "celery", "-A", "own", "worker", "--pool", "solo", "--without-mingle", **fleet.env)
    worker = fleet.start("--pool", pool, "--concurrency", "1", celery=True, wait=False)
    assert fleet.client.submit(script(call("ask_the_app", number=21)), agent="caller").result(90).output == "42"
    assert (f"-{worker.pid}-" in fleet.client.workers()[0].id) == (pool == "threads"), "prefork runs jobs in a child"
