"""The database is down, or one of the two tiers comes back from an older backup."""

import sqlite3
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from airwing.client import NotFound, StoreUnavailable
from airwing.client.blocking import inner
from airwing.stores.archive import cleanup
from airwing.stores.archive.archiver import Archiver
from airwing.web import create_app
from support.agents import call
from support.archives import fill, tiers_on
from support.postgres import PostgresServer
from support.serving import parked


def test_while_the_database_is_down_live_work_goes_on_and_nothing_reads_as_empty(redis_server, namespace, invoke):
    with PostgresServer() as server, tiers_on(redis_server, namespace, server.url()) as tiers:
        client, jobs = tiers.client, fill(tiers)
        tiers.archive_all()
        tiers.run("Back.", session="fork")
        waiting = tiers.submit(call("build", label="z"), session="live", files={"a.txt": "A."})
        call_id, before = parked(waiting, "callback").call_id, client.session("chat").export()
        commands = [("jobs",), ("sessions",), ("show", jobs["first"].id), ("sessions", "export", "chat")]
        routes = ["jobs", "sessions", f"jobs/{jobs['first'].id}", "sessions/chat/files/out.md"]

        def statuses():
            with TestClient(create_app(inner(client)), "http://localhost", client=("127.0.0.1", 1)) as http:
                answers = {http.get(f"/v1/{route}").status_code for route in routes}
            return answers | {invoke(*command, **tiers.env).exit_code for command in commands}

        assert statuses() == {200, 0}
        server.kill()

        waiting.resolve(call_id, "green")
        assert waiting.result(60).output == "green"
        new = tiers.run(call("read_file", path="b.txt"), session="new", files={"b.txt": "Bee."}, idempotency_key="k")
        assert "Bee." in new.result().output and tiers.run("Keyed.", idempotency_key="unused")
        assert client.jobs(session="new")[0].id == new.id and client.usage()
        reader = tiers.submit(call("read_file", path="out.md"), session="fork")  # its files stayed in the database
        parked(grouped := tiers.submit(call("nap", seconds=3_600), group="batch"), "sleep")
        with pytest.raises(NotFound):
            client.job("unknown").info()
        chat, first = client.session("chat"), jobs["first"]
        for use in (
            *(client.jobs, client.sessions, first.info, jobs["unstarted"].retry),
            *(chat.events, chat.files, chat.notes, chat.todos, chat.export, chat.fork, chat.delete),
            client.job(first.id).result,  # a handle that has reached its job would wait
            lambda: list(client.job(first.id).events()),
            lambda: client.jobs(text="no such title"),
            lambda: client.session("fork").read_file("out.md"),
            lambda: tiers.archive.redis.thread.wait(tiers.stores.sessions.ended_in("batch", 0, 10)),
            client.group("batch").cancel,
            lambda: tiers.submit("Afresh?", session="chat"),
            lambda: tiers.submit("Afresh?", session="chat", files={"c.txt": "C."}),
            lambda: tiers.submit("Twice?", idempotency_key="anywhere"),
            Archiver(tiers.archive, 0).work,
        ):
            with pytest.raises(StoreUnavailable, match="Cannot use the database"):
                use()
        assert statuses() == {503, 6} and grouped.info().status == "cancelled"
        assert {"fork", "live", "new"} <= tiers.live() and "chat" not in tiers.live()

        server.start()
        assert "Written." in reader.result(60).output and chat.export() == before
        listed = client.jobs()
        tiers.archive_all()
        assert client.jobs() == listed and "Bee." in new.result().output


class Backups:
    """Backups of each tier, under names."""

    def __init__(self, tiers, file):
        self._tiers, self._file, self._keys = tiers, file, {}

    def take(self, name):
        redis = self._tiers.redis
        self._keys[name] = {key: redis.dump(key) for key in redis.keys(f"{self._tiers.namespace}:*")}
        with closing(sqlite3.connect(self._file)) as database:
            database.execute("VACUUM INTO ?", [f"{self._file}.{name}"])

    def restore(self, *, redis=None, database=None):
        if redis:
            with self._tiers.redis.pipeline() as pipe:
                pipe.delete(*self._tiers.redis.keys(f"{self._tiers.namespace}:*"))
                for key, value in self._keys.get(redis, {}).items():
                    value and pipe.restore(key, 0, value)
                pipe.execute()
        if database:
            with (
                closing(sqlite3.connect(f"{self._file}.{database}")) as backup,
                closing(sqlite3.connect(self._file)) as target,
            ):
                backup.backup(target)


@pytest.fixture
def backups(sqlite_tiers, tmp_path):
    """Between "early" and "late", each session but `same` goes the way of its name."""
    tiers = sqlite_tiers
    backups = Backups(tiers, tmp_path / "airwing.db")
    for name in ("same", "continued", "deleted"):
        tiers.run("One.", session=name, files={"a.txt": "A."}, retention=1_000)
    tiers.archive_all()
    finished = tiers.submit(call("build", label="x"), call("effect", label="once"), session="finished")
    call_id = parked(finished, "callback").call_id
    backups.take("early")

    finished.resolve(call_id, "green"), finished.result(60)
    tiers.run("Two.", session="continued", files={"b.txt": "B."})
    tiers.run(call("save_note", key="k", content="Kept."), session="new", mode="navigator", files={"c.txt": "C."})
    tiers.run("Keyed.", idempotency_key="k", group="batch")
    tiers.client.session("deleted").delete()
    tiers.archive_all()
    backups.take("late")
    return backups


def exports(client, *names):
    return [client.session(name).export() for name in names]


def archive_finding(invoke, tiers):
    findings = invoke("doctor", "--json", "--no-request", AIRWING_MODEL="offline", **tiers.env).data["findings"]
    (found,) = [each for each in findings if each["check"] == "archive"]
    return f"{found['status']}: {found['message']}"


def test_backups_of_one_moment_restore_together(sqlite_tiers, backups, invoke):
    tiers, names = sqlite_tiers, ("same", "continued", "finished", "new")
    late = exports(tiers.client, *names), tiers.client.jobs()
    backups.restore(redis="early", database="early")
    assert {session.id for session in tiers.client.sessions()} == {"same", "continued", "deleted", "finished"}
    assert tiers.client.session("deleted").read_file("a.txt") == "A."
    assert archive_finding(invoke, tiers).startswith("ok: It has 3 sessions")
    backups.restore(redis="late", database="late")
    assert (exports(tiers.client, *names), tiers.client.jobs()) == late


@pytest.mark.parametrize("redis", ["early", "empty"])
def test_an_older_redis_takes_in_what_was_archived_since(sqlite_tiers, backups, invoke, tmp_path, redis):
    tiers, client, names = sqlite_tiers, sqlite_tiers.client, ("same", "continued", "finished", "new")
    before, jobs = exports(client, *names), client.jobs()
    backups.restore(redis=redis)
    assert "Redis is older" in archive_finding(invoke, tiers) or redis == "early"

    Archiver(tiers.archive, 0).prepare()
    assert exports(client, *names) == before and not tiers.live()
    assert client.jobs() == jobs and tiers.submit("Keyed.", idempotency_key="k", group="batch").id == jobs[0].id
    if redis == "early":  # Redis does not know of the deletion
        with pytest.raises(StoreUnavailable, match="lacks it"):
            client.session("deleted").events()
        assert client.session("deleted").delete()
    latest = tiers.run(call("read_file", path="b.txt"), session="continued")
    tiers.archive_all()
    assert "B." in latest.result().output and client.jobs()[0].id == latest.id
    assert (tmp_path / "effects.log").read_text().split() == ["x", "once"]
    assert archive_finding(invoke, tiers).startswith("ok: It has 5 sessions")


def test_a_session_that_went_on_before_redis_had_caught_up_keeps_its_new_course(sqlite_tiers, backups, caplog):
    tiers = sqlite_tiers
    backups.restore(redis="early")
    job = tiers.run("Another start.", session="new")
    Archiver(tiers.archive, 0).prepare()
    assert "'new' has been used since" in caplog.text
    tiers.archive_all()
    assert [found.id for found in tiers.client.jobs(session="new")] == [job.id]
    assert [session.id for session in tiers.client.sessions()].count("new") == 1


def test_an_older_database_names_what_it_lacks_and_a_deletion_frees_the_name(sqlite_tiers, backups, invoke):
    tiers, client = sqlite_tiers, sqlite_tiers.client
    same, (keyed,) = exports(client, "same"), client.jobs(group="batch")
    backups.restore(database="early")
    assert archive_finding(invoke, tiers).startswith("fail: The database lacks 4 archived sessions")
    assert exports(client, "same") == same and "deleted" not in [session.id for session in client.sessions()]
    with pytest.raises(StoreUnavailable, match="lacks it"):
        tiers.submit("Keyed.", idempotency_key="k", group="batch")

    for name in ("continued", "new", "finished", keyed.session):
        for use in (client.session(name).events, lambda name=name: tiers.submit("Afresh?", session=name)):
            with pytest.raises(StoreUnavailable, match="lacks it"):
                use()
        assert client.session(name).delete() and not client.session(name).delete()
    assert [job.session for job in client.jobs()] == [session.id for session in client.sessions()] == ["same"]
    assert archive_finding(invoke, tiers).startswith("ok: It has 1 session.")

    # The newer backup turns up. Its copy of `new` expires, and must not take the name's new session with it.
    anew = tiers.run("Anew.", session="new", retention=0)
    backups.restore(database="late")
    while cleanup.expire_due(tiers.archive, 2**50):
        pass
    tiers.collect_all()
    assert [job.id for job in client.jobs()] == [anew.id] and tiers.rows() == {}
    tiers.archive_all()
    assert anew.result().output == "Anew." and tiers.archive.state().sessions == 1
