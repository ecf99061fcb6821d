"""`airwing migrate` on a namespace whose sessions are in the archive."""

import pytest
from sqlalchemy import insert

from airwing.client import Client
from airwing.config.settings import load_settings
from airwing.records import ConfigError
from airwing.stores.archive import tables
from airwing.stores.migration.locations import Locations
from airwing.stores.migration.stranding import require_nothing_stranded
from support.agents import call
from support.archives import tiers_on

NOTES = [call("save_note", key=key, content=f"About {key}.") for key in "ab"]


@pytest.fixture
def archived(use, invoke, redis_server, namespace, tmp_path):
    """`archived(work, **settings)` migrates to the settings, does the work with a worker, and archives all."""

    def archived(work, **settings):
        use(database_url=(url := f"sqlite:///{tmp_path}/a.db"), **settings)
        assert invoke("migrate").exit_code == 0
        with tiers_on(redis_server, namespace, url) as tiers:
            work(tiers)
            tiers.archive_all()
        return tiers

    return archived


def test_archived_files_move_to_a_bucket_and_back(archived, use, invoke, tmp_path):
    tiers = archived(lambda tiers: tiers.run("Done.", session="s", files={"a.txt": "Given."}))
    with tiers.archive.write() as connection:  # as a move leaves it that stopped before Redis heard of the copy
        connection.execute(insert(tables.FILES).values(namespace=tiers.namespace, scope="x", name="y", data=b"z"))
    bucket = (tmp_path / "bucket").as_uri()
    for url, words in (("", "Set AIRWING_DATABASE_URL"), ("sqlite:///other.db", "not the archive")):
        use(blob_url=bucket, database_url=url)
        for options in ((), ("--record-only",)):
            assert (refused := invoke("migrate", *options)).exit_code == 2 and words in refused.stderr
        findings = invoke("doctor", "--json", AIRWING_MODEL="offline").data["findings"]
        assert {each["check"] for each in findings if words in each["message"]} == {"archive", "stores"}

    def read(tiers):
        assert tiers.client.session("s").read_file("a.txt") == "Given."
        assert "Given." in tiers.run(call("read_file", path="a.txt"), session="s").result().output

    assert archived(read, blob_url=bucket).rows()["airwing_files"] == 1
    assert archived(read).rows()["airwing_files"] > 1
    assert not [path for path in (tmp_path / "bucket").rglob("*") if path.is_file()]


@pytest.mark.parametrize("stores", [("", "sql", ""), ("sql", "", "sql")])
def test_the_notes_of_archived_sessions_follow_the_note_store(archived, stores):
    def save(tiers):
        for name in ("used", "idle"):
            tiers.run(NOTES, session=name, mode="navigator")

    def recall(tiers, name="used"):
        assert [{note.key for note in tiers.client.session(each).notes()} for each in ("used", "idle")] == [{*"ab"}] * 2
        output = tiers.run(call("recall_notes"), session=name).result().output
        assert "About a." in output and "About b." in output

    archived(save, note_store=stores[0])
    archived(recall, note_store=stores[1])
    tiers = archived(lambda tiers: (recall(tiers), recall(tiers, "idle")), note_store=stores[2])
    assert tiers.client.session("used").delete() and tiers.client.session("idle").delete()
    assert tiers.rows() == {} and not list(tiers.stores.notes.notebooks())


def test_a_client_with_the_old_note_store_does_not_restore_notes_to_it(archived, use, tmp_path, connection):
    archived(lambda tiers: tiers.run(NOTES, session="s", mode="navigator"))
    stale = Client()
    use(database_url=f"sqlite:///{tmp_path}/a.db", note_store="sql")
    require_nothing_stranded(Locations(connection, load_settings()))
    with pytest.raises(ConfigError, match="keeps its notes in the SQL database"):
        stale.submit("Go on.", session="s")
