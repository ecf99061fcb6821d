"""The chaos driver's audit of the archive can fail."""

from sqlalchemy import delete

from airwing.client.blocking import THREAD, inner
from airwing.stores.archive import tables
from support.agents import call
from support.audit_archive import check_listing, check_sessions, contents_of, row_counts, secrets_in_archive


def test_the_audit_finds_a_lost_note_a_lost_job_and_a_secret(sqlite_tiers):
    def read(name):
        return THREAD.wait(contents_of(inner(client).session(name)))

    def faults(then):
        return {kind for kind, _ in (*check_sessions(read, {"chat": then}), *check_listing(client, {job.id}))}

    client, archive = sqlite_tiers.client, sqlite_tiers.archive
    job = sqlite_tiers.run(call("save_note", key="k", content="secret-1"), session="chat", mode="navigator")
    before = read("chat")
    sqlite_tiers.archive_all()
    assert (faults(before), secrets_in_archive(archive)) == (set(), {"secret-1"})
    assert faults(before._replace(events=before.events[1:], files={("gone.txt", 0)})) == {"log changed", "file lost"}

    with archive.write() as connection:
        for table in (tables.NOTES, tables.JOBS):
            connection.execute(delete(table))
    assert faults(before) == {"note lost", "not listed once"}
    assert row_counts(archive) == {"airwing_sessions": 1, "airwing_events": 1}
