"""The stored format: its fixtures stay readable, and its page is complete."""

import json
import re
from dataclasses import fields
from functools import partial
from pathlib import Path

import pytest

from airwing.client import Client, JobFailed, UnsupportedVersion
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.client.keys import find_key
from airwing.records.log import LOGGED
from airwing.stores.redis.keys import FORMAT_VERSION, KEY_VERSION
from support.agents import call, script
from support.postgres import database_from
from support.redis_server import RedisServer, wait_until
from support.stored import load, read_everything
from support.webhooks import Receiver

ROOT, FORMATS = Path(__file__).parents[2], Path(__file__).with_name("formats")
PAGE = ROOT / "docs/reference/storage.md"
LATER_TAGS = {"knowledge_filtered/1", "images_enabled/1", "images_masked/1"}  # added since the fixture was written
LATER_TAGS |= {"call_rewritten/1", "call_resolved/1", "call_waiting/2", "call_decided/2", "replay_opened/1"}
LATER_TAGS |= {"history_imported/1", "history_checked/1"}


def fixture_of(version):
    """Format 2's file has only what archiving changed in format 1's keys. All reads must give the same."""
    found = json.loads((FORMATS / f"v{version}.json").read_text("utf-8"))
    if version != 2:
        return found
    first = fixture_of(1)
    return first | {"keys": {name: value for name, value in (first["keys"] | found).items() if value}}


@pytest.fixture
def namespace():
    """The fixtures' own, since a large document names its pieces by their whole key."""
    return "airwing"


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


def as_far_as(found, expected):
    """`found` without the fields that were added since `expected` was written."""
    if isinstance(found, dict) and isinstance(expected, dict) and expected:
        return {name: as_far_as(value, expected[name]) for name, value in found.items() if name in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return [*map(as_far_as, found, expected)]
    return found


def test_a_stored_tenant_keeps_its_data_its_key_and_its_place_in_the_queue(forking_fleet, redis_server, namespace):
    stored, operator = json.loads((FORMATS / "tenants-v2.json").read_text("utf-8")), forking_fleet.client
    load(redis_server.redis, namespace, stored["keys"])
    acme, [info] = operator.for_tenant("acme"), operator.tenants()
    assert (info.name, info.weight, info.max_running, info.agents, info.queued) == ("acme", 2, 1, ("actor",), 2)
    assert THREAD.wait(find_key(inner(operator), stored["secret"])).scopes == ("read",)
    assert (acme.knowledge().keys(), acme.notebook("team").keys(), operator.collections()) == (["rules"], ["owner"], [])
    assert (acme.group("batch").info().ended, acme.usage([])[0].calls, len(acme.session("chat").events())) == (1, 1, 3)
    assert [update.tenant for update in operator.updates("new", timeout=0)] == ["acme"] * 5
    assert acme.submit(script("Ready."), idempotency_key="once", agent="actor", retention=0).id == acme.jobs()[1].id
    forking_fleet.start()
    assert [acme.job(job.id).result(60).output for job in acme.jobs()] == ["Held.", "Ready.", "Ended."]


def test_a_stored_schedule_ticks(forking_fleet, redis_server, namespace):
    load(redis_server.redis, namespace, json.loads((FORMATS / "schedules.json").read_text("utf-8")))
    client = forking_fleet.client
    listed = [(each.tenant, each.name, each.paused, each.timezone) for each in client.schedules()]
    assert listed == [("acme", "paused", True, "UTC"), (None, "due", False, "Europe/Paris")]
    forking_fleet.fork()
    job = client.job(wait_until(lambda: client.schedule("due").info().last_job))
    assert "Bytes." in job.result(60).output and job.info().limits.max_steps == 5


def test_a_stored_webhook_sends_what_is_pending_and_resends_what_gave_up(forking_fleet, redis_server, namespace):
    load(redis_server.redis, namespace, stored := json.loads((FORMATS / "webhooks.json").read_text("utf-8")))
    client = forking_fleet.client
    [info], [failed] = client.webhooks(), client.webhook("app").failed()
    assert (info.name, info.statuses, info.pending, info.failed, info.errors) == ("app", ("cancelled",), 1, 1, 2)
    assert (failed.type, failed.tenant, failed.attempts, failed.error) == ("job.cancelled", None, 1, "HTTP 500.")

    due = "v1:webhook-due:app"  # ending the back-off, so that the test does not depend on today's date
    redis_server.redis.zadd(f"{namespace}:{due}", dict.fromkeys(stored[due]["zset"], 0))
    with Receiver() as receiver:
        forking_fleet.fork(**receiver.env(statuses="cancelled"))
        wait_until(receiver.accepted)
        assert client.webhook("app").resend(failed.id)
        wait_until(lambda: client.webhook("app").info().delivered == 2)
    pending, resent = receiver.accepted()
    assert (pending.data["tenant"], resent.id, resent.data["id"]) == ("acme", failed.id, failed.job_id)
    for request in (pending, resent):
        assert request.body.decode() == stored[f"v1:delivery:{request.id}"]["hash"]["body"]
    assert [(each.pending, each.failed) for each in client.webhooks()] == [(0, 0)]


@pytest.mark.parametrize(("version", "database"), [(1, None), (2, "sqlite"), (2, "postgres")])
def test_stored_data_reads_as_it_did_and_its_unfinished_jobs_finish(
    forking_fleet, redis_server, namespace, version, database, request, monkeypatch
):
    if database:
        url = "sqlite:///a.db" if database == "sqlite" else request.getfixturevalue("postgres").new_database()
        monkeypatch.setenv("AIRWING_DATABASE_URL", database_from((FORMATS / "archive-v1.sql").read_text("utf-8"), url))
    fixture, client, redis = fixture_of(version), Client(redis_server.url, namespace=namespace), redis_server.redis
    assert ("v1:session:finished" in fixture["keys"]) == (not database)
    load(redis, namespace, fixture["keys"])

    def set_deadlines(millis, *kinds):
        """So that the test does not depend on today's date."""
        for kind in kinds:
            for member in redis.zrange(key := f"{namespace}:v{KEY_VERSION}:{kind}", 0, -1):
                redis.zadd(key, {member: millis})

    set_deadlines(2**50, "heartbeats", "idle", "leases", "timers")
    assert as_far_as(read_everything(client), fixture["reads"]) == fixture["reads"]
    assert {session.id for session in client.sessions()} == set(fixture["reads"]["sessions"])
    (done,), (running,) = client.jobs(session="finished"), client.jobs(status="running")
    assert (client.job(done.id).result().output, done.metadata, done.steps) == ("Done.", {"user": 42}, 7)
    assert [client.session("fork").read_file("report.md", n) for n in (1, 2)] == ["First.", "Second."]
    assert client.session("finished").todos() == [{"item": "Plan", "done": True}]
    assert [(hit.key, hit.title) for hit in client.knowledge("handbook").search("Tag")] == [("refunds", "Erstattung")]
    assert "Summary of earlier" in str(client.job(client.jobs(agent="reader")[0].id).context().messages)
    assert next(e.text for e in client.job(running.id).events(deltas=True) if e.type == "text_delta") == "Half a rep"
    (failed,) = client.jobs(status="failed")
    same = {"agent": "actor", "mode": "navigator", "limits": failed.limits, "notebook": "team"}
    assert client.submit(script(call("get_todo")), idempotency_key="anywhere", **same).id == failed.id

    set_deadlines(0, "heartbeats", "leases", "timers")
    set_deadlines(2**50, "ready:navigator:1")  # the sweeper will not resend it, so the stored message must do
    unfinished = [job for job in client.jobs() if not job.status.ended]
    forking_fleet.fork("--mode", "navigator", AIRWING_AGENTS=str(FORMATS / "agents.py"))
    (waiting,) = client.jobs(status="waiting")
    assert THREAD.wait(backend_of(inner(client)).stores.sessions.pending_jobs(None, 10)) == ([waiting], 1)
    client.job(waiting.id).approve(waiting.pending[0].id)
    assert sorted(client.job(job.id).result(60).output for job in unfinished) == [
        f"{which} done."
        for which in ("Delayed job", "Held job", "Next in line", "Queued job", "Running job", "Waiting job")
    ]
    assert sorted(forking_fleet.effects()) == ["approved", "queued"]
    assert "Unread." in [getattr(event, "content", None) for event in client.job(waiting.id).events()]
    assert "A fact." in client.submit(script(call("recall_notes")), session="fork").result(60).output
    wait_until(lambda: not redis.exists(f"{namespace}:v{KEY_VERSION}:garbage"))


def kinds_in_the_code():
    lua = "".join(path.read_text() for path in (ROOT / "stores/redis/lua").rglob("*.lua"))
    python = "".join(path.read_text() for path in (ROOT / "stores/redis").glob("*.py"))
    kinds = {*re.findall(r"\b(?:key|load|due|batch)\('([a-z-]*[a-z])'", lua), "celery"}
    kinds |= {*re.findall(r'\b_?keys\("([a-z-]+)"', python), *re.findall(r'"(doc-[a-z]+)"', python)}
    indexes = re.findall(r"'(\w+)'", " ".join(re.findall(r"index in ipairs\(\{(.*)\}\)", lua)))
    return (kinds | {f"by-{index}" for index in indexes}) - {"signal", "nothing"}  # a channel, and a key never made


def test_the_page_and_the_fixture_have_every_kind_of_key_and_every_field():
    keys, page = fixture_of(1)["keys"] | fixture_of(FORMAT_VERSION)["keys"], PAGE.read_text()
    stored = {name.split(":")[1]: next(iter(value)) for name, value in keys.items() if name != "format"}
    assert set(stored) <= kinds_in_the_code()  # a later release may add kinds
    rows = {
        tuple(row) for row in re.findall(r"^\| `([a-z-]+)[:`].*?\| (string|hash|list|set|zset|stream) ", page, re.M)
    }
    assert rows >= set(stored.items()) and {kind for kind, _ in rows} == {"format", *kinds_in_the_code()}
    for name, value in keys.items():
        if re.match(r"v\d+:(job|session|group|doc-head):", name):
            assert not [field for field in value["hash"] if f"`{field.partition(':')[0]}" not in page]


@pytest.mark.parametrize("kind", LOGGED, ids=lambda kind: kind.type)
def test_the_page_and_the_fixture_have_every_type_of_event(kind):
    tag = f"{kind.type}/{kind.version}"
    assert tag in LATER_TAGS or f'"{tag} ' in (FORMATS / f"v{KEY_VERSION}.json").read_text("utf-8")
    row = next(line for line in PAGE.read_text().splitlines() if line.startswith(f"| `{tag}`"))
    assert set(re.findall(r"`(\w+)[`=]", row)) == {field.name for field in fields(kind)} - {"id", "job_id", "time"}


def test_newer_data_is_refused_by_name(forking_fleet, redis_server, namespace):
    client, redis = forking_fleet.client, redis_server.redis
    forking_fleet.fork(AIRWING_DEFER_SECONDS="0")
    client.submit(script("Done."), agent="actor", session="s").result(60)
    log = f"{namespace}:v1:log:{redis.hget(f'{namespace}:v1:session:s', 'scope').decode()}"
    redis.xadd(log, {"j": "later", "e": 'job_started/99 {"new": 1}'}, f"{redis.xlen(log) + 1}-1")
    assert client.session("s").events()[-1].to_dict().items() >= {"type": "unknown", "tag": "job_started/99"}.items()
    with pytest.raises(JobFailed, match=r"unsupported_version.*job_started/99"):
        client.submit(script("Again."), session="s").result(60)

    redis.set(f"{namespace}:format", FORMAT_VERSION + 1)
    writes = client.knowledge().add, client.notebook("team").save
    for use in (client.jobs, partial(client.submit, "Hello."), *(partial(write, "k", "Text.") for write in writes)):
        with pytest.raises(UnsupportedVersion, match=f"holds format {FORMAT_VERSION + 1}"):
            use()
    late = forking_fleet.fork(wait=False)
    assert late.wait(60) != 0 and "Upgrade it" in late.output()
