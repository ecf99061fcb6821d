"""Files in a folder and in a real S3 server."""

import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airwing.records import ConfigError, StoreUnavailable
from airwing.stores.objects.blobs import ObjectBlobStore
from airwing.stores.redis.blobs import RedisBlobStore
from airwing.testing import BlobListerSuite, BlobRemoverSuite, BlobStoreSuite
from support.redis_server import free_port
from support.s3 import KEY_ID, SECRET, s3_variables


@pytest.fixture(params=["file", "s3"])
def url(request, tmp_path):
    return tmp_path.as_uri() if request.param == "file" else request.getfixturevalue("s3_url")


class TestObjects(BlobStoreSuite, BlobRemoverSuite, BlobListerSuite):
    @pytest.fixture(autouse=True)
    def connect(self, url, namespace):
        self.store = ObjectBlobStore(url, namespace)

    def make_store(self):
        return self.store


class TestRedisListing(BlobListerSuite):
    @pytest.fixture(autouse=True)
    def connect(self, connection):
        self.store = RedisBlobStore(connection)

    def make_store(self):
        return self.store


def calls(store):
    yield from (lambda: store.get("s", "n"), lambda: store.remove("s", "n"), lambda: store.delete("s"))
    yield lambda: list(store.scopes())


def test_names_stay_inside_their_scope_and_namespace(url, namespace):
    store, names = ObjectBlobStore(url, namespace), ["", ".", "..", "../b/x", "a/b", "A", "a", "=41", "%2f", "é\0"]
    for name in names:
        store.put(name, name, name.encode())
    ObjectBlobStore(url, f"{namespace}x").delete("a")
    assert {scope: list(store.names(scope)) for scope in store.scopes()} == {name: [name] for name in names}
    for name in names:
        assert store.get(name, name) == name.encode()
        store.delete(name)
        assert store.get(name, name) is None


def test_a_missing_bucket_or_folder_is_not_a_missing_file(url, namespace):
    missing = "s3://missing" if url.startswith("s3") else f"{url}/missing"
    for call in calls(ObjectBlobStore(missing, namespace)):
        with pytest.raises(ConfigError, match="AIRWING_BLOB_URL"):
            call()


def test_wrong_credentials_are_not_a_missing_file(s3_server, s3_url, namespace, monkeypatch):
    if not s3_server.checks_keys:
        pytest.skip("moto takes any key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
    for call in calls(ObjectBlobStore(s3_url, namespace)):
        with pytest.raises(ConfigError, match="403 SignatureDoesNotMatch"):
            call()


@pytest.mark.parametrize("fault", ["down", "silent"])
def test_an_outage_is_unavailable(fault, monkeypatch):
    monkeypatch.setattr("airwing.stores.objects.bucket.SILENCE_SECONDS", 0.05)
    monkeypatch.setattr("airwing.stores.objects.bucket._RETRIES", 0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name, value in s3_variables(silent.getsockname()[1] if fault == "silent" else free_port()).items():
            monkeypatch.setenv(name, value)
        store = ObjectBlobStore("s3://files", "n")
        for call in (*calls(store), lambda: store.put("s", "n", b"")):
            with pytest.raises(StoreUnavailable, match="s3://files"):
                call()


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
@pytest.mark.parametrize(
    ("status", "code", "error"),
    [(503, "SlowDown", StoreUnavailable), (403, "Denied", ConfigError), (404, "ContainerNotFound", ConfigError)],
)
def test_each_clouds_errors_are_told_apart_and_quote_no_secret(scheme, status, code, error, monkeypatch):
    class Refuses(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code><Message>{KEY_ID} {SECRET}</Message></Error>".encode())

    monkeypatch.setattr("airwing.stores.objects.bucket._RETRIES", 0)
    with HTTPServer(("127.0.0.1", 0), Refuses) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        here = f"http://127.0.0.1:{server.server_port}"
        # Unsigned, so that neither cloud's client looks for a token.
        google = {"GOOGLE_BASE_URL": here, "GOOGLE_SKIP_SIGNATURE": "true", "HOME": os.devnull}
        google["GOOGLE_SERVICE_ACCOUNT_KEY"] = (
            f'{{"gcs_base_url": "{here}", "disable_oauth": true, "client_email": "", "private_key": "", '
            '"private_key_id": ""}'
        )
        azure = {"AZURE_STORAGE_ENDPOINT": here, "AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_STORAGE_ACCOUNT_KEY": "a2V5"}
        for name, value in (s3_variables(server.server_port) | google | azure).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(error, match=f"{status} {code}") as caught:
            ObjectBlobStore(f"{scheme}://files", "n").get("s", "n")
        server.shutdown()
    assert SECRET not in str(caught.value) and KEY_ID not in str(caught.value)


@pytest.mark.parametrize("url", ["s3://id:hunter2@b", "az://c?sig=hunter2", "file://rel", "s3://b/../x", "/a", "s3://"])
def test_a_url_that_cannot_work_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="AIRWING_BLOB_URL must be") as caught:
        ObjectBlobStore(url, "n")
    assert "hunter2" not in str(caught.value)


def test_a_child_that_is_forked_after_use_and_its_parent_both_go_on(s3_url, namespace):
    code = f"""if True:
        import os, signal
        from airwing.stores.objects.blobs import ObjectBlobStore
        store = ObjectBlobStore({s3_url!r}, {namespace!r})
        store.put("s", "parent", b"one")
        if not (child := os.fork()):
            signal.alarm(100)
            store.put("s", "child", store.get("s", "parent") * 2_000_000)
            os._exit(store.get("s", "missing") is not None)
        print(os.waitpid(child, 0)[1], len(store.get("s", "child")))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "0 6000000\n"


def test_a_file_is_synced_before_it_appears_and_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    store, visible = ObjectBlobStore(tmp_path.as_uri(), "n"), []
    monkeypatch.setattr(os, "fsync", lambda _: visible.append(list(store.names("s"))))
    store.put("s", "first", b"data")
    assert visible == [[], *[["first"]] * 5]  # the file, and then each folder up to the root

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreUnavailable, match="No space"):
        store.put("s", "second", b"data")
    assert [path.name for path in (tmp_path / "n/v1/blobs/s").iterdir()] == ["first"]
