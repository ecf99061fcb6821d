"""Archiving, restoring and deleting, cut off or overtaken before and after each of their writes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from sqlalchemy import update

from airwing.client import NotFound, SessionBusy
from airwing.stores.archive import mover, restore, tables
from airwing.stores.archive.mover import Mover
from airwing.stores.redis import sessions
from support.agents import call, script

READS = ("archive/attach", "archive/known", "archive/scan", "archive/read")


class Crash(BaseException):
    pass


class Points:
    """Calls `action` at one of the points before and after each write of the `victim` client's."""

    def __init__(self, monkeypatch, victim):
        self.archive = archive = victim.stores.sessions.archive
        self._left, self._action, self.crashed = None, None, False
        script, write, start = archive.script, archive.write, sessions.start

        def scripted(name, /, *rest, **named):
            with self._around(name not in READS):
                return script(name, *rest, **named)

        @contextmanager
        def written():
            with self._around(), write() as connection:
                yield connection

        async def started(connection, *arguments):
            with self._around(connection is archive.redis):
                return await start(connection, *arguments)

        monkeypatch.setattr(archive, "script", scripted)
        monkeypatch.setattr(archive, "write", written)
        monkeypatch.setattr(sessions, "start", started)

    @contextmanager
    def _around(self, is_write=True):
        is_write and self._point()
        yield
        is_write and self._point()

    def _point(self):
        if self.crashed:
            raise Crash
        self._left -= 1
        if self._left == -1:
            with ThreadPoolExecutor(1) as other:
                other.submit(self._action).result()

    def crash(self):
        self.crashed = True
        raise Crash

    def reached(self, point, work, action):
        self._left, self._action, self.crashed = point, action, False
        with suppress(Crash, SessionBusy):  # a deletion that a new job has overtaken
            work()
        return self._left < 0


class Scene:
    """A session with a file, a note, a cancelled job that has an unread message, and perhaps a child."""

    def __init__(self, tiers, name, with_child):
        self.tiers, self.name, self.session = tiers, name, tiers.client.session(name)
        steps = [call("save_note", key="k", content="Kept."), *[call("delegate", task=script("Deep."))] * with_child]
        self.first = tiers.run(
            steps, "Done.", session=name, mode="navigator", files={"a.txt": "A."}, idempotency_key="k"
        )
        self.cancelled = tiers.submit("Retried.", session=name, delay=3_600)
        self.cancelled.send("Unread."), self.cancelled.cancel()
        self.before, self.events = self.session.export(), list(self.first.events())
        self.child = with_child and tiers.client.jobs(parent=self.first.id)[0].id
        self.added, self.fork, self.followed = [], None, False

    def submit(self):
        with suppress(NotFound):
            self.added.append(self.tiers.submit("More.", session=self.name))

    def retry(self):
        with suppress(NotFound):
            self.added.append(self.cancelled.retry())

    def make_fork(self):
        with suppress(NotFound):
            self.fork = self.session.fork()

    def follow(self):
        with suppress(NotFound):
            assert list(self.first.events()) == self.events
            self.followed = True

    def second_archiver(self):
        for _ in range(3):
            for name in self.tiers.redis.zrange(self.tiers.key("archivable"), 0, -1):
                self.tiers.redis.zadd(self.tiers.key("archivable"), {name: 0}, xx=True)  # as if its claim had run out
            Mover(self.tiers.archive, 0).move_batch()

    def delete(self):
        with suppress(SessionBusy):
            self.session.delete()

    def settle(self):
        for job in self.added:
            job.result(60)
        for restorer in self.tiers.redis.keys(self.tiers.key("restorer:*")):
            self.tiers.redis.delete(restorer)
        self.tiers.finish_deferred()

    def check_whole(self):
        now, known = self.session.export(), len(self.before["events"])
        assert [job["id"] for job in now["jobs"]] == [self.first.id, self.cancelled.id, *(job.id for job in self.added)]
        if self.added:
            assert now["events"][:known] == self.before["events"] and "Unread." in str(now["events"][known:])
            assert (now["notes"], now["blobs"]) == (self.before["notes"], self.before["blobs"])
        else:
            assert now == self.before
        assert not self.child or self.tiers.client.job(self.child).result().output == "Deep."
        if self.fork:
            assert (self.fork.export()["events"], self.fork.read_file("a.txt")) == (self.before["events"], "A.")

    def check_deleted(self):
        assert {job.id for job in self.tiers.client.jobs()} == {job.id for job in self.added}
        with pytest.raises(NotFound):
            self.tiers.client.job(self.child or self.first.id).info()

    def remove(self):
        for name in (*(session.id for session in self.tiers.client.sessions()), self.name):
            self.tiers.client.session(name).delete()
        self.tiers.collect_all()
        assert self.tiers.rows() == {} and self.tiers.kinds() == set()
        assert not self.tiers.client.sessions()


def each_point(tiers, monkeypatch, operation, rival):
    """Yields a scene for each point, after the operation has met its rival there."""
    victim = tiers.twin()
    points = Points(monkeypatch, victim)
    monkeypatch.setattr(restore, "BATCH_UNITS", 1.5)
    for point in count():
        # A child doubles the points. A retry and a fork do not touch it, and meet its move as a submit does.
        scene = Scene(tiers, f"s{point}", with_child=rival not in ("retry", "make_fork"))
        if operation != "archive":
            tiers.archive_all()

        def archive():
            while True:
                Mover(points.archive, 0).move_batch()
                if not tiers.live() or not (waiting := tiers.redis.zrange(tiers.key("archivable"), 0, -1)):
                    return
                tiers.redis.zadd(tiers.key("archivable"), dict.fromkeys(waiting, 0), xx=True)

        def action(scene=scene):
            for restorer in tiers.redis.keys(tiers.key("restorer:*")):
                tiers.redis.delete(restorer)  # as if the victim had stalled for long
            scene.follow()  # it changes nothing, so it can go with every rival
            getattr(scene, rival)()

        on_own_loop = victim.archive.redis.thread.wait
        work = {
            "archive": archive,
            "restore": lambda name=scene.name, run=on_own_loop: run(victim.stores.sessions.reserve(name)),
            "delete": lambda name=scene.name, run=on_own_loop: run(victim.stores.delete_session(name)),
        }[operation]
        reached = points.reached(point, work, points.crash if rival == "crash" else action)
        scene.settle()
        if reached:
            yield scene
        scene.remove()
        if not reached:
            assert point >= 6
            return


RIVALS = ["crash", "submit", "retry", "make_fork", "second_archiver"]


# SQLite has one writer at a time, so Postgres adds something only where both sides write to the database.
MOVES = [("sqlite", operation, rival) for operation in ("archive", "restore") for rival in RIVALS]
MOVES += [("postgres", "archive", "second_archiver")]


@pytest.mark.parametrize(("database_url", "operation", "rival"), MOVES, indirect=["database_url"])
def test_a_move_loses_nothing(tiers, monkeypatch, operation, rival):
    for scene in each_point(tiers, monkeypatch, operation, rival):
        assert scene.followed == (rival != "crash")
        assert len(scene.added) == (rival in ("submit", "retry")) and bool(scene.fork) == (rival == "make_fork")
        scene.check_whole()
        tiers.archive_all()
        scene.check_whole()


@pytest.mark.parametrize("rival", RIVALS)
def test_a_deletion_is_whole_or_has_not_begun(sqlite_tiers, monkeypatch, rival):
    tiers, outcomes = sqlite_tiers, set()
    for scene in each_point(tiers, monkeypatch, "delete", rival):
        tiers.collect_all()
        survived = scene.first.id in {job.id for job in tiers.client.jobs()}
        scene.check_whole() if survived else scene.check_deleted()
        outcomes.add(survived)
    assert False in outcomes


@pytest.mark.parametrize("operation", ["archive", "restore"])
def test_a_session_that_is_deleted_while_it_moves_stays_deleted(sqlite_tiers, monkeypatch, operation):
    for scene in each_point(sqlite_tiers, monkeypatch, operation, "delete"):
        scene.check_deleted()


@pytest.mark.parametrize("table", [tables.EVENTS, tables.FILES])
def test_a_copy_that_reads_back_wrong_is_not_dropped(tiers, monkeypatch, table, caplog):
    tiers.run("Done.", session="s", files={"a.txt": "A."})
    write = tiers.archive.write

    @contextmanager
    def garbling():
        with write() as connection:
            yield connection
            connection.execute(update(table).where(*tiers.archive.where(table)).values(data=b"garbled"))

    monkeypatch.setattr(tiers.archive, "write", garbling)
    assert Mover(tiers.archive, 0).move_batch()[0] == 0 and "did not read back" in caplog.text
    assert tiers.live() == {"s"} and tiers.client.session("s").read_file("a.txt") == "A."
    monkeypatch.undo()
    tiers.archive_all()
    assert tiers.client.session("s").read_file("a.txt") == "A."


def test_a_slow_copy_keeps_its_claim(sqlite_tiers, monkeypatch):
    tiers, renewed = sqlite_tiers, threading.Event()
    tiers.run("Done.", session="s")
    monkeypatch.setattr(mover, "LEASE_SECONDS", 0.03)
    script = tiers.archive.script

    def slowly(name, /, *rest, **named):
        answer = script(name, *rest, **named)
        if name == "archive/postpone":
            renewed.set()
        elif name == "archive/read":
            first = tiers.redis.zscore(tiers.key("archivable"), "s")
            renewed.clear()
            assert renewed.wait(30) and tiers.redis.zscore(tiers.key("archivable"), "s") > first
        return answer

    monkeypatch.setattr(tiers.archive, "script", slowly)
    assert Mover(tiers.archive, 0).move_batch()[0] == 1


def test_a_mover_asks_to_go_on_only_if_it_left_due_sessions_behind(sqlite_tiers, monkeypatch):
    monkeypatch.setattr(mover, "BATCH_SESSIONS", 2)
    for name in "abc":
        sqlite_tiers.run("Done.", session=name)
    assert [Mover(sqlite_tiers.archive, 0).move_batch() for _ in range(2)] == [(2, True), (1, False)]
