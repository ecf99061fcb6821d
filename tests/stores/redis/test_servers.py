"""Redis servers that Airwing cannot use, and the spellings of TLS options."""

import json
import os
import socketserver
import subprocess
import sys
import threading

import hiredis
import pytest

from airwing.client import Client, ConfigError, StoreUnavailable
from support.fleet import Fleet
from support.redis_server import RedisServer, free_port, need_program

NO_KEYS = "ERR Lua scripts without any input keys are not supported."
UNDECLARED = "refuses Lua scripts that do not declare their keys"


@pytest.fixture
def refusing():
    """A stand-in that answers each script with `error`, finds no field of a hash, and answers all else with OK."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            reader = hiredis.Reader()
            while data := self.request.recv(1 << 16):
                reader.feed(data)
                for command in iter(reader.gets, False):
                    reply = f"-{server.error}" if command[0].startswith(b"EVAL") else "+OK"
                    if command[0] == b"HMGET":
                        reply = f"*{len(command) - 2}" + "\r\n$-1" * (len(command) - 2)
                    self.request.sendall(f"{reply}\r\n".encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.error = True, NO_KEYS
        server.url = f"redis://127.0.0.1:{server.server_address[1]}/0"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (NO_KEYS, UNDECLARED),
        ("ERR Error running script: script tried accessing undeclared key, key: cluster:format", UNDECLARED),
        ("ERR Script attempted to access a non local key in a cluster node", "is a Cluster"),
        ("CROSSSLOT Keys in request don't hash to the same slot", "is a Cluster"),
        ("ERR unknown command 'EVALSHA', with args beginning with: 'private'", "does not run Lua scripts"),
    ],
)
def test_a_client_names_why_its_scripts_are_refused(refusing, error, cause):
    refusing.error, client = error, Client(refusing.url)
    for use in (lambda: client.submit("Hi."), client.jobs, lambda: client.notebook("n").save("k", "v")):
        with pytest.raises(ConfigError, match=cause) as caught:
            use()
        assert "private" not in str(caught.value)


def test_a_worker_and_the_doctor_name_it_too(refusing, tmp_path):
    with Fleet(refusing.url, "airwing", tmp_path) as fleet:
        worker = fleet.start(wait=False)
        command = [sys.executable, "-m", "airwing.cli", "doctor", "--json"]
        doctor = subprocess.run(command, env=os.environ | fleet.env, cwd=tmp_path, capture_output=True)
        assert worker.wait(60) and UNDECLARED in worker.output() and "Traceback" not in worker.output()
    failed = [f for f in json.loads(doctor.stdout)["findings"] if (f["check"], f["status"]) == ("redis", "fail")]
    assert len(failed) == 1 and UNDECLARED in failed[0]["message"]


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The URL of a Redis with a self-signed certificate, and that certificate."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = ["req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([need_program("openssl"), *request, "-keyout", key, "-out", certificate], check=True)
    files = ("--tls-cert-file", certificate, "--tls-key-file", key)
    with RedisServer(folder, "--tls-port", str(port), "--tls-auth-clients", "no", *files):
        yield f"rediss://127.0.0.1:{port}/0", certificate


@pytest.mark.parametrize("spelling", ["required", "CERT_REQUIRED", "optional", "CERT_OPTIONAL", "ssl.CERT_REQUIRED"])
def test_each_spelling_that_asks_for_it_checks_the_certificate(tls, namespace, spelling):
    url = f"{tls[0]}?ssl_cert_reqs={spelling}"
    assert not Client(f"{url}&ssl_ca_certs={tls[1]}", namespace=namespace).jobs()
    with pytest.raises(StoreUnavailable, match="certificate verify failed"):
        Client(url).jobs()


@pytest.mark.parametrize("query", ["none", "CERT_NONE", "CERT_REQUIRED&ssl_ca_certs={}"])
def test_a_job_runs_through_the_stores_and_the_broker(tls, namespace, tmp_path, query):
    with Fleet(f"{tls[0]}?ssl_cert_reqs={query.format(tls[1])}", namespace, tmp_path) as fleet:
        fleet.start()
        assert fleet.client.submit("Hi.").result(60).output


def test_an_unknown_spelling_is_refused():
    with pytest.raises(ConfigError, match="ssl_cert_reqs must be required, optional or none"):
        Client("rediss://127.0.0.1?ssl_cert_reqs=off").jobs()
