"""A bucket and the SQL stores, through real workers."""

import signal
import subprocess
import sys

import pytest

from airwing.client import Client
from airwing.config.settings import load_settings
from airwing.records import StoreUnavailable
from airwing.stores.objects.blobs import ObjectBlobStore
from airwing.stores.sql.database import Database
from airwing.stores.sql.documents import SqlDocumentStore
from airwing.stores.sql.notes import SqlNotebooks
from support.agents import call, script
from support.embedders import TOY
from support.postgres import PostgresServer
from support.redis_server import wait_until

ACTOR = {"agent": "actor", "mode": "navigator"}
SAVE = call("save_note", key="plan", content="Ship on Friday")


def test_a_fleet_goes_on_after_a_migration(use, invoke, forking_fleet, database_url, s3_url):
    worker, client = forking_fleet.fork("--mode", "navigator"), Client()
    client.knowledge().add("de", "Refunds take five days.", metadata={"locale": "de"})
    client.knowledge().add("fr", "Refunds take nine days.", metadata={"locale": "fr"})
    client.submit(script(SAVE), session="s", files={"a.txt": "Old file."}, **ACTOR).result(60)

    use(database_url=database_url, blob_url=s3_url, document_store="sql", note_store="sql")
    refused = forking_fleet.fork(wait=False)
    assert refused.wait(60) == 2 and "run `airwing migrate`" in refused.output()
    assert "Stop all workers first" in invoke("migrate").stderr
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0 and invoke("migrate").exit_code == 0

    forking_fleet.fork("--mode", "navigator")
    client = Client()

    def result(*steps, **options):
        return client.submit(script(*steps), session="s", **ACTOR, **options).result(60).output

    assert "Old file." in result(call("write_file", path="b.txt", content="New."), call("read_file", path="a.txt"))
    assert "Ship on Friday" in result(call("recall_notes"))
    found = result(call("search_knowledge", query="refunds"), knowledge_filter={"locale": "de"})
    assert "five days" in found and "nine days" not in found
    assert client.session("s").fork().read_file("b.txt") == "New."


def test_while_the_database_is_down_other_jobs_go_on_and_a_deletion_is_kept(use, forking_fleet, tmp_path, namespace):
    with PostgresServer() as server:
        use(database_url=server.url(), blob_url=(tmp_path / "bucket").as_uri(), document_store="sql", note_store="sql")
        notebooks = SqlNotebooks(Database(server.url()), namespace)
        blobs = ObjectBlobStore(load_settings().blob_url.get_secret_value(), namespace)
        first, client = forking_fleet.fork("--mode", "navigator"), Client()
        client.submit(script(SAVE), session="s", files={"a.txt": "text"}, **ACTOR).result(60)
        assert len(notebooks.notebooks()) == len(list(blobs.scopes())) == 1

        server.kill()
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == 0
        forking_fleet.fork("--mode", "navigator")
        waiting = client.submit(script(SAVE, "Saved."), notebook="team", **ACTOR)
        assert client.submit(script(call("effect", label="a"), "Done."), **ACTOR).result(60).output == "Done."
        with pytest.raises(StoreUnavailable):
            client.notebook("team").recall()
        with pytest.raises(StoreUnavailable):
            client.session("s").delete()

        server.start()
        assert waiting.result(60).output == "Saved."
        wait_until(lambda: notebooks.notebooks() == ["named:team"] and not list(blobs.scopes()))


def test_a_prefork_worker_embeds_documents_in_sql_and_writes_to_a_bucket(use, forking_fleet, postgres, s3_url):
    use(database_url=postgres.url(), blob_url=s3_url, document_store="sql")
    client = Client()
    client.knowledge().add("cars", "The automobile is in the garage.")
    store = SqlDocumentStore(Database(postgres.url()), load_settings().namespace)
    store.set_embedding_model("default", TOY)
    forking_fleet.start("--pool", "prefork", "--concurrency", "1", celery=True, AIRWING_MODE="navigator")
    wait_until(lambda: store.vectors("default", ["cars"]))
    steps = call("write_file", path="a.txt", content="text"), call("search_knowledge", query="vehicle")
    assert "garage" in client.submit(script(*steps), session="s", **ACTOR).result(60).output
    assert client.session("s").read_file("a.txt") == "text"


def test_a_client_without_them_loads_neither_sqlalchemy_nor_obstore(use):
    code = (
        "import sys, airwing.client as c; c.Client().collections(); print({'sqlalchemy', 'obstore'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
