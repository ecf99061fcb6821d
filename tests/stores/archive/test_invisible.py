"""Whatever is done with an archived session has the result that it had in Redis."""

import pytest

from airwing.client import ConfigError, Conflict, NotFound, SessionBusy
from airwing.stores.archive import restore
from airwing.workers.process import log_loader
from support.agents import call, script
from support.archives import everything, fill, tiers_on
from support.redis_server import wait_until
from support.serving import parked
from support.stored import dump, everything_in


def test_every_read_gives_the_same_in_each_tier_and_redis_keeps_only_markers(tiers):
    fill(tiers)
    before, keys = everything(tiers.client), dump(tiers.redis, tiers.namespace)
    changes = [update.to_dict() for update in tiers.client.updates("before", timeout=0)]
    assert len(before["jobs"]) == 8 and all(before["listings"][n] for n in (0, *range(2, 11)))

    tiers.archive_all()
    assert tiers.kinds() == {"archived"} and "Größe" not in everything_in(tiers.redis, tiers.namespace)
    assert everything(tiers.client) == before and not tiers.live()
    assert [update.to_dict() for update in tiers.client.updates("after", timeout=0)] == changes

    for session in before["sessions"]:
        tiers.archive.redis.thread.wait(tiers.stores.sessions.reserve(session.id))
        assert (tiers.client.jobs(), tiers.client.sessions()) == (before["jobs"], before["sessions"])
    assert everything(tiers.client) == before
    back = dump(tiers.redis, tiers.namespace)
    for name, value in keys.items():
        if name.startswith("v1:session:"):
            assert back[name]["hash"].items() >= value["hash"].items()
        elif name.split(":")[-2:][0] in ("job", "input", "log", "inbox", "unread", "idempotency", "ended", "session"):
            assert back[name] == value, name

    tiers.archive_all()
    assert tiers.client.session("chat").export() in (each[0] for each in before["each session"])
    assert tiers.client.jobs() == before["jobs"] and tiers.kinds() == {"archived"}


def test_a_new_job_brings_its_session_back_with_all_that_it_knew(tiers):
    fill(tiers), tiers.archive_all()
    reads = [
        call("recall_notes"),
        call("get_todo"),
        call("read_file", path="out.md"),
        call("search_history", query="Deep"),
    ]
    job = tiers.client.submit(script(reads), session="chat", files={"new.txt": "New.", "again.txt": ""})
    job.result(60)
    seen = [message.content for message in job.context().messages]
    results = [event.content for event in job.events() if event.type == "call_finished"]
    assert [r for r, text in zip(results, ("inside", "Plan", "Written.", "Deep."), strict=True) if text not in r] == []
    info = job.info()
    assert "Unread." in seen and (info.agent, info.mode, info.knowledge_filter) == (
        "waiter",
        "navigator",
        {"acl": ["all"]},
    )
    assert tiers.live() == {"chat"}
    tiers.archive_all()
    assert [tiers.client.session("chat").read_file(path) for path in ("new.txt", "out.md")] == ["New.", "Written."]


def test_keys_decisions_retries_and_forks_work_as_before(tiers):
    jobs = fill(tiers)
    waits = [event.call_id for event in jobs["decided"].events() if event.type == "call_waiting"]
    tiers.archive_all()

    same = {"idempotency_key": "anywhere", "group": "batch", "metadata": {"user": 8}}
    assert tiers.submit("STRASSE 100%_sure.", **same).id == jobs["keyed"].id
    with pytest.raises(Conflict, match=jobs["keyed"].id):
        tiers.submit("Other.", **same)
    assert jobs["keyed"].cancel() is False and jobs["decided"].deny(waits[0], "No.") is None
    jobs["decided"].resolve(waits[1], "green")
    for late in (
        lambda job: job.send("Hi."),
        lambda job: job.approve(waits[0]),
        lambda job: job.resolve(waits[1], "red"),
    ):
        with pytest.raises(Conflict):
            late(jobs["decided"])
    with pytest.raises(Conflict, match="exists already"):
        tiers.client.session("chat").fork(name="fork")
    with pytest.raises(NotFound):
        tiers.client.job("unknown").info()
    assert not tiers.live()

    with pytest.raises(Conflict, match=jobs["first"].id):
        tiers.submit("Other.", session="chat", idempotency_key="in-session")
    tiers.archive_all()
    copy = tiers.client.session("chat").fork(name="copy")
    assert (copy.read_file("out.md"), copy.notes()[0].key) == ("Written.", "Größe")
    retry = jobs["unstarted"].retry()
    assert retry.result(60).output == "Never."
    tiers.archive_all()
    assert jobs["unstarted"].retry().id == retry.id and not tiers.live()


def test_the_fork_of_an_archived_childs_session_has_its_ancestors_retention(sqlite_tiers):
    tiers = sqlite_tiers
    job = tiers.run(call("delegate", task=script("Done.")), mode="navigator", retention=5_000)
    tiers.archive_all()
    tiers.client.session(tiers.client.jobs(parent=job.id)[0].session).fork(name="fork")
    assert tiers.redis.hget(tiers.key("session:fork"), "retention") == b"5000000"


@pytest.mark.parametrize(
    ("database_url", "back"), [("postgres", None), ("sqlite", "chat"), ("sqlite", "child")], indirect=["database_url"]
)
def test_deleting_leaves_nothing_in_either_tier(tiers, back):
    jobs = fill(tiers)
    child = tiers.client.jobs(parent=jobs["first"].id)[0]
    tiers.archive_all()
    if back:
        tiers.run("Again.", session=child.session if back == "child" else back)
    assert tiers.client.session("chat").delete() and not tiers.client.session("chat").delete()
    assert {job.id for job in tiers.client.jobs()} == {jobs[name].id for name in ("keyed", "grouped", "unstarted")}
    with pytest.raises(NotFound):
        tiers.client.job(child.id).info()
    assert tiers.client.session("fork").read_file("out.md") == "Written."

    for session in tiers.client.sessions():
        tiers.client.session(session.id).delete()
    assert tiers.rows() == {}
    tiers.collect_all()
    assert tiers.kinds() == set() and tiers.client.group("batch").info().jobs == 0
    assert tiers.redis.pttl(tiers.key("group:batch")) > 0
    assert tiers.run("Anew.", idempotency_key="anywhere").id != jobs["keyed"].id


def test_retention_applies_to_the_archive_and_starts_again_with_a_new_job(tiers, monkeypatch):
    delegate = call("delegate", task=script("Done."))
    for name in ("old", "renewed"):
        tiers.run(delegate, session=name, mode="navigator", retention=1_000, files={"a.txt": "A."})
    tiers.run("Kept.", session="kept", retention=0)
    tiers.archive_all()
    tiers.run("Again.", session="renewed")

    real = tiers.archive.attach
    monkeypatch.setattr(tiers.archive, "attach", lambda: real()._replace(millis=real().millis + 2_000_000))
    tiers.collect_all()
    assert {session.id.partition("-")[0] for session in tiers.client.sessions() if not session.parent} == {
        "renewed",
        "kept",
    }
    assert len(tiers.client.sessions()) == 3 and tiers.client.session("renewed").read_file("a.txt") == "A."


def test_what_is_unfinished_stays_and_so_does_the_child_that_it_may_read(sqlite_tiers):
    tiers = sqlite_tiers
    job = tiers.submit([call("delegate", task=script("Done.")), call("build", label="a")], mode="navigator")
    (child,) = wait_until(lambda: tiers.client.jobs(parent=job.id, status="succeeded"))
    other, delayed = tiers.run("Done."), tiers.submit("Later.", delay=3_600)
    tiers.archive_all(but=(staying := {job.id, child.id, delayed.id}))
    assert tiers.live() == staying and other.result().output == "Done."
    with pytest.raises(SessionBusy):
        tiers.client.session(job.id).delete()
    parked(job, "callback"), job.cancel(), delayed.cancel()
    tiers.archive_all()


def test_a_large_session_moves_in_batches_both_ways(tiers, monkeypatch):
    for _ in range(130):
        tiers.submit("Never.", session="long", delay=3_600, metadata={"n": 1}).cancel()
    tiers.run(*(call("add_todo", item=f"{n}") for n in range(30)), "Done.", session="long")
    big = tiers.submit(call("nap", seconds=3_600), session="long")
    parked(big, "sleep"), big.send(bytes(range(256)).hex() * 8_000), big.cancel()
    before = tiers.client.session("long").export()
    tiers.archive_all()
    assert tiers.client.session("long").export() == before and tiers.kinds() == {"archived"}
    monkeypatch.setattr(restore, "BATCH_UNITS", 10)
    tiers.submit("Never.", session="long", delay=3_600).cancel()
    after = tiers.client.session("long").export()
    assert after == before | {"jobs": [*before["jobs"], after["jobs"][-1]]}


def test_a_snapshot_is_made_anew_and_reads_the_restored_log(sqlite_tiers, monkeypatch):
    tiers, store = sqlite_tiers, sqlite_tiers.stores.sessions
    monkeypatch.setattr(log_loader, "LONG_LOG", 4)
    pages, read = [], store.read_blocking
    monkeypatch.setattr(store, "read_blocking", lambda *given: pages.append(read(*given)) or pages[-1])
    options = {"session": "s", "mode": "navigator"}
    tiers.run([call("add_todo", item=f"Plan {n}") for n in range(40)], "The word is quince.", **options)
    assert "snapshot" in tiers.kinds()
    before = tiers.client.session("s").events()
    tiers.archive_all()
    assert tiers.kinds() == {"archived"}
    tiers.run("Back.", **options)
    job = tiers.run(call("search_history", query="word"), "Done.", **options)
    assert "quince" in next(event.content for event in job.events() if event.type == "call_finished")
    assert pages and pages[0][: len(before)] == before


def test_a_client_without_the_database_is_told_and_starts_nothing_afresh(sqlite_tiers, tmp_path):
    tiers = sqlite_tiers
    jobs = fill(tiers)
    tiers.archive_all()
    tiers.run("Back.", session="fork")
    wrong = f"sqlite:///{tmp_path}/other.db"
    for client, error in (
        (tiers.other_client(), "Set AIRWING_DATABASE_URL"),
        (tiers.other_client(database_url=wrong), "not the archive"),
    ):
        for use in (
            lambda c: c.submit("Go.", session="chat"),
            lambda c: c.submit("Go.", session="chat", files={"a": "A."}),
            lambda c: c.submit("Go.", idempotency_key="anywhere"),
            lambda c: c.job(jobs["first"].id).result(),
            lambda c: c.session("chat").events(),
            lambda c: c.session("chat").delete(),
            lambda c: c.session("fork").read_file("out.md"),
            lambda c: list(c.group("batch").as_completed()),
            lambda c: list(c.updates("new", timeout=0)),
            lambda c: c.jobs(),
            lambda c: c.jobs(text="zz"),
            lambda c: c.sessions(),
        ):
            with pytest.raises(ConfigError, match=error):
                use(client)
        assert len(client.jobs(limit=1, session="fork")) == 1 and client.jobs(status="queued") == []
    assert tiers.live() == {"fork"}


def test_notes_and_files_in_stores_of_ones_own_are_left_where_they_are(redis_server, namespace, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(
        "from airwing.stores import RedisBlobStore, RedisNoteStore\n"
        f"blobs = lambda: RedisBlobStore({redis_server.url!r}, namespace={namespace!r})\n"
        f"notes = lambda name, most: RedisNoteStore(name, {redis_server.url!r}, most, namespace={namespace!r})\n"
    )
    own = {"blob_store": f"{tmp_path}/own.py:blobs", "note_store": f"{tmp_path}/own.py:notes"}
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/a.db", **own) as tiers:
        tiers.run(call("save_note", key="k", content="Kept."), session="s", files={"a.txt": "A."})
        tiers.archive_all()
        session = tiers.client.session("s")
        assert (session.read_file("a.txt"), session.notes()[0].content) == ("A.", "Kept.")
        assert tiers.kinds() == {"archived", "blobs", "notes", "note-order"}
        with pytest.raises(ConfigError, match="AIRWING_SESSION_STORE"):
            tiers.other_client(database_url="sqlite:///a.db", session_store="airwing.stores.InMemorySessionStore")
