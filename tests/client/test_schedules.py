import asyncio
import signal
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from airwing.cli.connection import backend
from airwing.client import Client, ConfigError, Conflict, Forbidden, InvalidInput, Limits, NotFound
from airwing.client.blocking import THREAD
from airwing.stores.queue import contents
from airwing.stores.queue.schedules import submit_tick
from airwing.stores.redis import schedules as stored
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from airwing.workers.services import schedules as service
from support.fixtures import invoke  # noqa: F401
from support.redis_server import wait_until
from support.schedules import YEARLY, make_due


@pytest.fixture
def client(redis_server, namespace):
    """It has no worker, so its jobs stay queued, and `tick` does a worker's part."""
    return Client(redis_server.url, namespace=namespace)


def tick(client, name, seconds_ago=1):
    make_due(client, name, seconds_ago)
    fleet = backend(client).fleet
    THREAD.wait(service.submit_due_ticks(fleet.stores.sessions.schedules, fleet))
    return client.schedule(name).info()


def claim(client):
    return THREAD.wait(backend(client).stores.sessions.schedules.claim_due())


def submit_claimed(client, *claims):
    own = backend(client)

    async def race():
        await asyncio.gather(*(submit_tick(own.stores.sessions.schedules, own.queue, own.settings, c) for c in claims))

    THREAD.wait(race())


def test_a_tick_submits_the_job_with_all_its_options(serve, monkeypatch, tmp_path):
    monkeypatch.setattr(service, "POLL_SECONDS", 0.02)
    client = serve(Agent("a", model=ScriptedModel(lambda _: "Done.")))
    (path := tmp_path / "old.txt").write_bytes("café".encode("cp1252"))
    options = {"files": {"a.md": "né", "b.txt": path}, "encoding": "cp1252", "knowledge": "k", "priority": "low"}
    options |= {"metadata": {"team": 1}, "limits": Limits(max_steps=3), "knowledge_filter": {"acl": "all"}}
    made = client.schedule("daily/report", "Report.", cron=YEARLY, timezone="Asia/Tokyo", agent="a", **options).info()
    assert (made.next_at.month, made.next_at.day, made.next_at.hour, made.jobs) == (12, 31, 15, 0)
    assert made.options["files"] == ["a.md", "b.txt"] and made.options["limits"] == {"max_steps": 3}
    path.unlink()
    make_due(client, "daily/report")
    info = wait_until(lambda: (info := client.schedule("daily/report").info()).jobs and info)
    assert client.job(info.last_job).result(60).output == "Done." and info.next_at == made.next_at
    [job] = client.jobs(metadata={"schedule": "daily/report"})
    assert (job.id, job.priority, job.limits.max_steps, job.knowledge) == (info.last_job, "low", 3, ("k",))
    assert job.knowledge_filter == {"acl": ["all"]}
    assert (job.metadata["team"], datetime.fromisoformat(job.metadata["tick"])) == (1, info.last_at)
    assert [client.session(job.session).read_file(name) for name in ("a.md", "b.txt")] == ["né", "café"]


def test_a_tick_gets_the_files_that_a_submit_would_and_parses_none(client, monkeypatch, tmp_path):
    (page := tmp_path / "page.html").write_text("<h1>Prices</h1><p>Tea is <b>3</b>.</p>")
    (table := tmp_path / "table.csv").write_text("a,b\n")
    files = {"page": page, "table": table, "raw.bin": bytes(range(256)), "empty": b"", "plain.md": "né"}
    submitted = client.submit("Go.", files=files)
    client.schedule("s", "Go.", cron=YEARLY, files=files)
    monkeypatch.delattr(contents, "read_bytes")
    inputs = [
        THREAD.wait(backend(client).stores.sessions.input(id)) for id in (submitted.id, tick(client, "s").last_job)
    ]
    assert inputs[0] == inputs[1] and [bool(file.original) for file in inputs[1].files].count(True) >= 2


def test_new_times_that_begin_with_a_tick_just_taken_go_on_from_their_own_next(client):
    client.schedule("s", "Go.", cron=YEARLY)
    taken = round(tick(client, "s").last_at.timestamp() * 1000)
    records, firsts = backend(client).stores.sessions.schedules, iter([taken])
    definition = replace(THREAD.wait(records.definition("s"))[0], cron="@hourly")
    assert THREAD.wait(records.save("s", definition, lambda after: next(firsts, after + 3_600_000)))
    info = client.schedule("s").info()
    assert (info.cron, info.next_at - info.last_at) == ("@hourly", timedelta(hours=1))


def test_of_the_workers_that_race_for_a_tick_or_stall_with_it_one_submits(client, monkeypatch):
    monkeypatch.setattr(stored, "CLAIM_SECONDS", 0)
    schedule = client.schedule("s", "Go.", cron=YEARLY, files={"a": "text"})
    make_due(client, "s")
    *racing, stalled = [claim(client)[0] for _ in range(5)]
    submit_claimed(client, *racing)
    [job] = client.jobs()
    client.job(job.id).cancel()
    client.session(job.session).delete()
    submit_claimed(client, stalled)
    assert (client.jobs(), client.sessions(), schedule.info().jobs, schedule.info().skipped) == ([], [], 1, 0)


@pytest.mark.parametrize("change", ["pause", "delete", "replace"])
def test_a_worker_that_read_a_schedule_before_it_changed_submits_nothing(client, change):
    schedule = client.schedule("s", "Old.", cron=YEARLY)
    make_due(client, "s")
    [due] = claim(client)
    getattr(schedule, change, lambda: client.schedule("s", "New.", cron="0 0 2 1 *"))()
    submit_claimed(client, due)
    assert client.jobs() == []
    submit_claimed(client, *claim(client))
    assert [job.title for job in client.jobs()] == (["New."] if change == "replace" else [])


def test_each_tick_has_one_job_through_killed_workers(fleet):
    """Each schedule has five ticks due, and workers are killed while they go through them."""
    client, names = fleet.client, [f"s{number}" for number in range(40)]
    for name in names:
        client.schedule(name, "Go.", cron="0 0 1 1 *", delay=600)
        client.schedule(name, "Go.", cron="* * * * *", delay=600)
        make_due(client, name, 300)
    for done in (1, 60):
        workers = [fleet.fork(wait=False) for _ in range(2)]
        wait_until(lambda done=done: sum(each.jobs for each in client.schedules()) >= done, 60)
        for worker in workers:
            worker.signal_all(signal.SIGKILL)
    for name in names:  # so that the dead workers' claims need not run out
        client.schedule(name, "Go.", cron="* * * * *", delay=600)
    fleet.fork()
    now = datetime.now(UTC)
    wait_until(lambda: all(each.next_at > now for each in client.schedules()), 60)
    for name in names:
        client.schedule(name).pause()
    jobs = Counter((job.metadata["schedule"], job.metadata["tick"]) for job in client.jobs(limit=1_000))
    assert set(jobs.values()) == {1}
    for info in client.schedules():
        times = sorted(datetime.fromisoformat(time) for name, time in jobs if name == info.name)
        assert len(times) == info.jobs >= 6 and (info.missed, info.skipped) == (0, 0)
        assert times[1:] == [times[1] + timedelta(minutes=step) for step in range(len(times) - 1)]


def test_after_an_outage_only_the_latest_tick_of_a_daily_schedule_gets_a_job(client):
    hour = (datetime.now(UTC).hour + 12) % 24
    client.schedule("s", "Go.", cron=f"0 {hour} * * *")
    info = tick(client, "s", seconds_ago=3 * 86_400)
    assert (info.jobs, info.missed, info.next_at - info.last_at) == (1, 3, timedelta(1))


@pytest.mark.parametrize(
    ("options", "statuses", "skipped"),
    [
        ({}, [("queued", "no_worker")] * 2, 0),
        ({"session": "s"}, [("queued", "session_busy"), ("queued", "no_worker")], 0),
        ({"if_busy": "reject"}, [("queued", "no_worker")], 1),
        ({"if_busy": "reject", "session": "s"}, [("queued", "no_worker")], 1),
        ({"if_busy": "interrupt"}, [("queued", "no_worker"), ("cancelled", "interrupted")], 0),
        ({"if_busy": "interrupt", "session": "s"}, [("queued", "no_worker"), ("cancelled", "interrupted")], 0),
        (
            {"if_busy": "interrupt", "session": "s", "delay": 99},
            [("queued", "delayed"), ("cancelled", "interrupted")],
            0,
        ),
    ],
)
def test_if_busy_says_what_happens_to_a_tick_whose_last_job_is_unfinished(client, options, statuses, skipped):
    client.schedule("s", "Go.", cron=YEARLY, **options)
    first, second = tick(client, "s"), tick(client, "s")
    assert [(job.status, job.reason) for job in client.jobs()] == statuses
    assert (second.skipped, first.last_job in (second.last_error or "")) == (skipped, bool(skipped))
    client.job(second.last_job).cancel()
    assert tick(client, "s").last_error is None


def test_setting_a_schedule_again_keeps_its_pause_and_counts_and_a_pause_drops_its_ticks(client):
    schedule = client.schedule("s", "Go.", cron=YEARLY)
    before = tick(client, "s")
    make_due(client, "s")
    schedule.pause()
    again = client.schedule("s", "Again.", cron=YEARLY).info()
    assert (again.paused, again.next_at, again.jobs, again.prompt, claim(client)) == (True, None, 1, "Again.", [])
    schedule.resume()
    assert (schedule.info().next_at, claim(client)) == (before.next_at, [])
    schedule.delete()
    for method in (schedule.info, schedule.pause, schedule.resume):
        with pytest.raises(NotFound, match="no schedule 's'"):
            method()
    assert len(client.jobs()) == 1


def test_a_tenants_schedules_are_its_own_count_toward_its_caps_and_are_erased(client, redis_server, namespace):
    tenant, acme, other = client.tenant("acme", max_queued=1, agents=["a"]), *map(client.for_tenant, ["acme", "acme "])
    for each, name in [(client, "acme"), (acme, "b"), (acme, "a"), (other, "a")]:
        each.schedule(name, "Secret.", cron=YEARLY, agent="a", files={"f": "Secret."})
    for options, name in [
        ({"agent": "b"}, "agent 'b'"),
        ({}, "agent 'assistant'"),
        ({"agent": "a", "mode": "x"}, "mode"),
    ]:
        with pytest.raises(Forbidden, match=f"cannot use the {name}"):  # since every tick would be
            acme.schedule("c", "Go.", cron=YEARLY, **options)
    acme.schedule("c", "Go.", cron=YEARLY, session="inherits its agent").delete()
    assert [each.name for each in acme.schedules()] == ["a", "b"]
    assert [each.name for each in acme.schedules(cursor=acme.schedules(limit=1).cursor)] == ["b"]
    rest = client.schedules(cursor=client.schedules(limit=2).cursor)
    assert [(each.tenant, each.name) for each in rest] == [("acme", "b"), ("acme ", "a")]
    assert client.job(tick(acme, "a").last_job).info().tenant == "acme"
    assert "limit of 1 queued jobs" in tick(acme, "b").last_error
    assert tenant.erase().schedules == 2
    assert [each.tenant for each in client.schedules()] == [None, "acme "]
    assert not redis_server.redis.keys(f"{namespace}:*acme\x1f*")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cron": None}, "needs a prompt and cron="),
        ({"idempotency_key": "k"}, "takes no idempotency_key"),
        ({"metadata": {"tick": 1}}, "'tick' itself"),
        ({"priority": "urgent"}, "Unknown priority"),
        ({"agnet": "a"}, "Did you mean 'agent'"),
        ({"files": {"a": "x" * (3 << 20)}}, "files are over the limit"),
        ({"prompt": "x" * (1 << 20)}, "prompt is over the limit"),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_made(client, options, message):
    with pytest.raises(InvalidInput, match=message):
        client.schedule("s", **{"prompt": "Go.", "cron": YEARLY, **options})
    assert client.schedules() == []


def test_there_is_a_limit_to_a_tenants_schedules(client, monkeypatch):
    monkeypatch.setattr(stored, "MAX_TENANT_SCHEDULES", 1)
    for each, name in [(client, "a"), (client, "b"), (client.for_tenant("t"), "a"), (client.for_tenant("t"), "a")]:
        each.schedule(name, "Go.", cron=YEARLY)
    with pytest.raises(InvalidInput, match="the limit"):
        client.for_tenant("t").schedule("b", "Go.", cron=YEARLY)


def test_a_store_without_schedules_says_so():
    with pytest.raises(ConfigError, match="Schedules need Airwing's own session store"):
        stored.require_schedules(object())


def test_the_commands(invoke, redis_server, namespace):  # noqa: F811
    def run(*arguments):
        return invoke("schedules", *arguments, AIRWING_REDIS_URL=redis_server.url, AIRWING_NAMESPACE=namespace)

    made = run("set", "s", "Go.", "--cron", "30 9 1 1 *", "--timezone", "Asia/Tokyo", "--max-steps", 3)
    assert "09:30 JST" in made.stdout and "No worker is running" in made.stderr
    assert run("pause", "s").exit_code == 0 and "paused" in run("list").stdout
    assert "09:30 JST" in run("resume", "s").stderr
    make_due(Client(redis_server.url, namespace=namespace), "s", 60)
    assert "(overdue)" in run("list").stdout and "overdue" not in made.stdout
    assert run("show", "s", "--json").data["options"] == {"limits": {"max_steps": 3}}
    assert [run("delete", "s").exit_code for _ in range(2)] == [0, 4]


def test_start_at_is_a_time_with_a_zone_and_a_repeat_is_the_same_job(client, redis_server, namespace):
    at = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    job = client.submit("Go.", start_at=at, idempotency_key="k")
    assert client.submit("Go.", start_at=at.isoformat(), idempotency_key="k").id == job.id
    assert 0 <= redis_server.redis.zscore(f"{namespace}:v1:timers", job.id) / 1000 - at.timestamp() + 0.01 < 60
    with pytest.raises(Conflict):
        client.submit("Go.", start_at=at + timedelta(1), idempotency_key="k")
    assert client.submit("Go.", start_at="2001-01-01T00:00Z").info().reason == "no_worker"
    for options, message in [
        ({"start_at": datetime.now()}, "needs a time zone"),
        ({"start_at": "2030-01-01"}, "needs a time zone"),
        ({"start_at": "tomorrow"}, "must be a date or a time"),
        ({"start_at": "9000-01-01T00:00Z"}, "ten years"),
        ({"start_at": at, "delay": 1}, "not both"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            client.submit("Go.", **options)
