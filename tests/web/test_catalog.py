"""The agents and modes on offer, and the backlog by agent."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from airwing.client import Client
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.records import WorkerInfo
from airwing.records.codec import dump
from airwing.records.transitions import Lease, Ready
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from support.release import release  # noqa: F401

CLERK = Agent("clerk", model=ScriptedModel(["Done."]), description="Handles refunds.")
READER = replace(CLERK, name="reader", description="", tool_groups=["files"])
OLD = WorkerInfo(id="old", modes=("pilot",), agents=("clerk",), concurrency=1, running=0, started_at=datetime.now(UTC))


@pytest.fixture
def idle(host, redis_server, namespace):
    """A server on Redis with no worker. `store` is its session store."""
    with Client(redis_server.url, namespace=namespace) as client:
        http = host(client)
        http.store = backend_of(inner(client)).stores.sessions
        yield http


def by_name(items):
    return {item.pop("name"): item for item in items}


def test_the_catalog_has_what_workers_advertise_and_a_tenant_gets_only_what_it_may_use(web):
    http = web(CLERK, READER)
    catalog = http.get("/v1/catalog").json()
    agents, modes = by_name(catalog["agents"]), by_name(catalog["modes"])
    assert agents["clerk"] == {"description": "Handles refunds.", "modes": sorted(modes), "tool_groups": None}
    assert agents["reader"] == {"description": "", "modes": ["copilot", "navigator"], "tool_groups": ["files"]}
    assert modes["pilot"] == {"tool_groups": ["planning"], "served": True}
    assert (catalog["default_agent"], catalog["default_mode"]) == ("assistant", "copilot")

    key = http.client.tenant("acme", agents=["clerk", "reader"], modes=["pilot"]).create_key("form", ["submit"])
    own = http.get("/v1/catalog", headers={"authorization": f"Bearer {key.secret}"})
    assert [(agent["name"], agent["modes"]) for agent in own.json()["agents"]] == [("clerk", ["pilot"])]
    assert [mode["name"] for mode in own.json()["modes"]] == ["pilot"]
    assert http.get("/v1/catalog", headers={"airwing-tenant": "acme"}).json() == own.json()


def test_the_catalog_follows_the_newest_worker_and_skips_private_queues_and_draining_workers(idle):
    groups = {"pilot": ("planning", "crm")}
    idle.store.renew(OLD, 60, [], {})
    assert by_name(idle.get("/v1/catalog").json()["modes"])["pilot"] == {"tool_groups": ["planning"], "served": True}
    for worker in (
        replace(
            OLD, id="a", started_at=OLD.started_at + timedelta(1), mode_groups=groups, descriptions={"clerk": "New"}
        ),
        replace(OLD, id="run", modes=("run-1",), agents=("private",), mode_groups=groups),
        replace(OLD, id="leaving", modes=("copilot",), agents=("gone",), draining=True),
    ):
        idle.store.renew(worker, 60, [], {})
    catalog = idle.get("/v1/catalog").json()
    assert catalog["agents"] == [{"name": "clerk", "description": "New", "modes": ["pilot"], "tool_groups": None}]
    assert [(m["name"], m["tool_groups"]) for m in catalog["modes"] if m["served"]] == [("pilot", ["planning", "crm"])]


def test_version_0_1_reads_what_a_worker_advertises(web, release, tmp_path):  # noqa: F811
    (worker,) = web(CLERK, READER).client.workers()
    assert worker.mode_groups and worker.agent_groups and worker.descriptions
    read = (
        "import sys, json; from airwing.records import WorkerInfo, codec;"
        "print(json.dumps(codec.load(WorkerInfo, sys.stdin.read()).agents))"
    )
    printed = subprocess.check_output([sys.executable, "-c", read], input=dump(worker), env=release, cwd=tmp_path)
    assert json.loads(printed) == list(worker.agents)


def test_the_backlog_counts_jobs_that_a_lost_worker_left_and_those_whose_agent_no_worker_has(idle, connection):
    left = idle.client.submit("Left.", agent="clerk", mode="pilot")
    assert connection.thread.wait(idle.store.claim(Ready(left.id, "pilot", 0, 0), Lease(left.id, "w", "t", 0), None))
    idle.client.submit("Ready.", agent="clerk", mode="pilot")
    idle.client.submit("Not due.", agent="clerk", mode="pilot", delay=600)
    idle.client.tenant("acme", weight=1)
    for client in (idle.client, idle.client.for_tenant("acme")):
        client.submit("Mistyped.", agent="clerc", mode="pilot")
    idle.store.renew(OLD, 60, [], {})
    idle.client.submit("In no lane, since that worker claims by id.", agent="clerc", mode="pilot")
    assert idle.walk("/v1/backlog", limit=1) == [
        {"mode": "pilot", "agent": "clerc", "ready": 3, "abandoned": 0, "workers": 0},
        {"mode": "pilot", "agent": "clerk", "ready": 1, "abandoned": 1, "workers": 1},
    ]
    assert idle.get("/v1/backlog", headers={"airwing-tenant": "acme"}).status_code == 403
