"""`airwing migrate`, and the record that keeps processes from stranding data."""

import itertools
from dataclasses import replace

import pytest

from airwing.client import Client
from airwing.config.settings import load_settings
from airwing.records import ConfigError, StoreUnavailable
from airwing.records.knowledge import Document
from airwing.stores import Vectors
from airwing.stores.migration import migrate, movers
from airwing.stores.migration.locations import KINDS, Locations
from airwing.stores.migration.stranding import require_nothing_stranded
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.redis.locations import LocationRecord

OWN = {
    "blob_store": "support.own_stores.blobs",
    "document_store": "support.own_stores:documents",
    "note_store": "support.own_stores.Notes",
}


@pytest.fixture
def moved(tmp_path):
    stores = {"document_store": "sql", "note_store": "sql"}
    return {"blob_url": (tmp_path / "bucket").as_uri(), "database_url": f"sqlite:///{tmp_path}/a.db", **stores}


def locations():
    settings = load_settings()
    return Locations(RedisConnection(settings.redis_url.get_secret_value(), settings.namespace), settings)


def start_worker():
    require_nothing_stranded(locations())


def fill():
    blobs, documents, notes = map(locations().open_wanted, KINDS)
    for scope, name, data in (("a", "empty", b""), ("a", "binary", b"\0\xff"), ("b", "x-at", b"y")):
        blobs.put(scope, name, data)
    documents.set_language("empty", "german")
    documents.set_embedding_model("c", "m")
    given = [Document("k", "\0é", "Title", "/source", {"acl": ["a"], "n": 1}), Document("lacks vectors", "text")]
    documents.put("c", [*given, Document("removed", "text")])
    documents.remove("c", "removed")
    documents.put_vectors("c", "m", {"k": Vectors(given[0].digest, (b"1", b"2"))})
    for key, importance in (("used", 3), ("z", 3), ("vital", 5), ("a", 3)):
        notes("named:team", 10).save(key, f"about {key}\0", importance, 7)
    notes("named:team", 10).recall("used")
    return contents()


def contents():
    """All that the stores of the settings hold."""
    blobs, documents, notes = map(locations().open_wanted, KINDS)
    found = {(scope, name): blobs.get(scope, name) for scope in blobs.scopes() for name in blobs.names(scope)}
    for name in documents.collections():
        keys = sorted(documents.manifest(name))
        head = replace(documents.head(name), id="", cursor="")
        found["collection", name] = head, [documents.get(name, key) for key in keys], documents.vectors(name, keys)
    for name in notes.notebooks():
        found["notebook", name] = [replace(note, used_at=None) for note in notes(name, 10).recall()]
    return found


def test_everything_moves_to_each_kind_of_store_and_back(use, invoke, moved, postgres, s3_url):
    start_worker()
    expected, before = fill(), {}
    server = moved | {"database_url": postgres.url().replace("postgres@", "postgres:hunter2@"), "blob_url": s3_url}
    for settings in (moved, server, OWN, {}):
        old = ("--from-database", before["database_url"]) if "database_url" in before else ()
        use(**settings)
        with pytest.raises(ConfigError, match="run `airwing migrate`"):
            start_worker()
        assert [move["kind"] for move in invoke("migrate", "--dry-run", "--json").data] == list(KINDS)
        assert contents() == {}
        assert [move["moved"] for move in invoke("migrate", "--json", *old).data] == [3, 2, 4]
        start_worker()
        assert contents() == expected and "Nothing to move" in invoke("migrate").stdout
        assert "hunter2" not in str([locations().record.read(kind) for kind in KINDS])
        use(**before)
        assert contents() == {}
        before = settings


@pytest.mark.parametrize("then", ["goes on", "turns around"])
def test_a_run_that_stops_after_any_step_loses_nothing(use, invoke, moved, monkeypatch, then):
    monkeypatch.setattr(migrate, "THREADS", 1)
    countdown = [-1]

    def stopping(step):
        def run(*arguments):
            step(*arguments)
            countdown[0] -= 1
            if countdown[0] == 0:
                raise StoreUnavailable("Stopped.")

        return run

    for mover, name in itertools.product(movers.MOVERS.values(), ("copy", "delete")):
        monkeypatch.setattr(mover, name, stopping(getattr(mover, name)))
    for name in ("begin_move", "settle"):
        monkeypatch.setattr(LocationRecord, name, stopping(getattr(LocationRecord, name)))
    plain = {"database_url": moved["database_url"]}
    for steps in itertools.count(1):
        monkeypatch.setenv("AIRWING_NAMESPACE", f"{load_settings().namespace[:13]}-{steps}")
        use(**plain)
        expected, countdown[0] = fill(), steps
        use(**moved)
        if invoke("migrate").exit_code == 0:
            break
        use(**moved if then == "goes on" else plain)
        assert invoke("migrate").exit_code == 0
        start_worker()
        assert contents() == expected
    assert steps == 20


def test_nobody_uses_a_store_while_its_data_moves(use, invoke, moved, monkeypatch):
    expected, old_client, copy, tried = fill(), Client(), movers.NoteMover.copy, []
    use(**moved)

    def copy_among_others(*arguments):
        for client in (old_client, Client()):
            with pytest.raises(StoreUnavailable, match="being moved"):
                client.notebook("team").save("late", "text")
        with pytest.raises(ConfigError, match="is running"):
            start_worker()
        with pytest.raises(Exception, match="Another `airwing migrate`"):
            migrate.Migration(locations(), {}, print).run()
        tried.append(copy(*arguments))

    monkeypatch.setattr(movers.NoteMover, "copy", copy_among_others)
    assert invoke("migrate").exit_code == 0 and tried
    for write in (
        lambda: old_client.submit("Hi", files={"a.txt": "text"}),
        lambda: old_client.knowledge().add("k", "t"),
    ):
        with pytest.raises(ConfigError, match="Give it the workers' settings"):
            write()
    assert contents() == expected and not Client().jobs()


@pytest.mark.parametrize(
    ("store", "message"), [("WrapsTheStockBlobs", "in the same place"), ("Forgets", "does not read back")]
)
def test_nothing_is_deleted_for_a_store_that_would_not_keep_it(use, invoke, store, message):
    expected = fill()
    use(blob_store=f"support.own_stores.{store}")
    assert "--from files=redis" in invoke("migrate").stdout
    assert message in invoke("migrate", "--from", "files=redis").stderr
    use()
    assert invoke("migrate").exit_code == 0 and contents() == expected


@pytest.mark.parametrize(
    "lost", ["documents.SqlDocumentStore.put", "documents.SqlDocumentStore.put_vectors", "notes.SqlNoteStore.save"]
)
def test_a_write_that_the_new_store_loses_is_noticed(use, invoke, moved, monkeypatch, lost):
    expected = fill()
    use(**moved)
    with monkeypatch.context() as patch:
        patch.setattr(f"airwing.stores.sql.{lost}", lambda *_: None)
        assert "does not read back" in invoke("migrate").stderr
    assert invoke("migrate").exit_code == 0 and contents() == expected


def test_a_move_that_has_deleted_cannot_turn_back_from_a_store_that_cannot_be_listed(use, invoke, monkeypatch):
    def fail(*_):
        raise StoreUnavailable("Stopped.")

    start_worker()
    fill()
    use(blob_store="support.own_stores.ReleasedBlobs")
    monkeypatch.setattr(LocationRecord, "settle", fail)
    assert invoke("migrate").exit_code == 6
    use()
    assert "finish the move" in invoke("migrate").stderr


def test_a_store_written_for_0_1_starts_and_is_then_not_left_unnoticed(use, invoke, moved):
    fill()
    use(blob_store="support.own_stores.ReleasedBlobs")
    start_worker()
    use(blob_url=moved["blob_url"])
    with pytest.raises(ConfigError, match="cannot list its files"):
        start_worker()
    assert "--record-only" in invoke("migrate").stderr
    assert invoke("migrate", "--record-only").exit_code == 0
    start_worker()
    assert invoke("migrate", "--from", "files=redis", "--json").data[0]["moved"] == 3


def test_an_empty_store_is_left_by_a_worker_but_not_by_a_client(use, moved):
    start_worker()
    use(**moved)
    with pytest.raises(ConfigError, match="keeps its notes in Redis"):
        Client().notebook("team").save("k", "text")
    start_worker()
    Client().notebook("team").save("k", "text")
    use(**moved | {"database_url": "sqlite:///another.db"})
    with pytest.raises(ConfigError, match="--from-database"):
        start_worker()


def test_with_no_record_a_client_neither_hides_old_data_nor_has_its_own_stranded(use, moved):
    Client().notebook("team").save("k", "text")
    use(**moved)
    with pytest.raises(ConfigError, match="notes are in Redis"):
        Client().notebook("team").recall()
    Client().submit("Hi", files={"a.txt": "text"})
    use()
    with pytest.raises(ConfigError, match="files are in file://"):
        start_worker()


def test_doctor_checks_the_database_the_bucket_and_stranding(use, invoke, moved, tmp_path):
    def findings(**changes):
        use(**moved | changes)
        found = invoke("doctor", "--json", AIRWING_MODEL="offline").data["findings"]
        return [
            f"{each['check']} {each['status']}" for each in found if each["check"] in ("database", "bucket", "stores")
        ]

    assert findings() == ["database ok", "bucket ok", "stores ok", "stores ok", "stores ok"]
    assert locations().record.read("files") == (None, None)
    use()
    Client().notebook("team").save("k", "text")
    assert findings(blob_url=f"{moved['blob_url']}/missing")[1:] == [
        "bucket fail",
        "stores ok",
        "stores ok",
        "stores fail",
    ]
    (tmp_path / "text.db").write_text("This is no database. " * 100)
    assert findings(database_url="sqlite:///text.db")[0] == "database fail"
