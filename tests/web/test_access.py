"""Keys, the guards of a server without keys, and the limits."""

import re
from http.client import HTTPConnection

import httpx2
import pytest
from fastapi import FastAPI

from airwing.testing.client import AsyncInMemoryClient
from airwing.web import create_app, gate

OPEN = ["/", "/docs", "/openapi.json", "/healthz", "/readyz", "/static/js/main.js"]


def test_every_route_with_data_needs_a_key(web, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "first-key, second-key")
    http = web()
    assert [path for path in OPEN if http.get(path).is_error] == []
    routes = [(m, path) for path, methods in http.get("/openapi.json").json()["paths"].items() for m in methods]
    for method, path in [route for route in routes if route[1] not in OPEN]:
        response = http.request(method, re.sub(r"{\w+}", "x", path))
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path

    def status(header):
        return http.get("/v1/jobs", headers={"authorization": header, "host": "airwing.example"}).status_code

    assert [status("Bearer first-key"), status("bearer second-key")] == [200, 200]
    wrong = ["Bearer", "Bearer first", "Bearer first-key2", "Basic first-key", "first-key", "Bearer é".encode()]
    assert {status(header) for header in wrong} == {401}
    assert http.get("/v1/workers?key=first-key&access_token=first-key").status_code == 401


def test_without_keys_no_other_site_can_drive_it(web):
    http = web()
    port = http.base_url.port

    def status(headers):
        return http.post("/v1/jobs", json={"prompt": "p", "delay": 600}, headers=headers).status_code

    for headers in [
        {"host": f"rebound.example:{port}", "origin": f"http://rebound.example:{port}"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "localhost@rebound.example"},
        {"origin": "https://other.example"},
        {"origin": f"http://127.0.0.1:{port + 1}"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ]:
        assert status(headers) == 403, headers
    assert http.walk("/v1/jobs") == []
    for host in (f"localhost:{port}", f"[::1]:{port}", "127.0.0.1", "airwing.localhost"):
        assert status({"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}) == 201
    assert http.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200  # a link to the console


@pytest.mark.parametrize(("peer", "status"), [("192.0.2.1", 403), ("::ffff:127.0.0.1", 200)])
async def test_without_keys_the_app_refuses_another_machine_whatever_serves_it(peer, status):
    async with AsyncInMemoryClient() as client:
        transport = httpx2.ASGITransport(create_app(client), client=(peer, 1))  # no socket: the peer is only a label
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
            assert (await http.get("/v1/jobs")).status_code == status


def test_a_body_past_the_limit_is_refused_unread(web, monkeypatch):
    http = web()
    connection = HTTPConnection("127.0.0.1", http.base_url.port, timeout=60)
    connection.request("POST", "/v1/jobs", headers={"content-length": str(gate.MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()

    monkeypatch.setattr(gate, "MAX_BODY_BYTES", 1_000)
    response = http.post("/v1/jobs", content=iter([b" " * 600] * 2), headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def test_requests_past_the_limit_are_told_to_come_back_and_the_server_stays_healthy(web, monkeypatch):
    http = web()
    job = http.submit(delay=600)
    with http.follow(job):
        monkeypatch.setattr(gate, "MAX_OPEN_REQUESTS", 1)
        response = http.get("/v1/jobs")
        assert [http.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 503]
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_every_response_has_the_strict_policy(web):
    http = web()
    for path in [*OPEN, "/v1/jobs", "/nope"]:
        policy = http.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_it_can_be_mounted_in_another_app(web, monkeypatch):
    def wrap(app):
        outer = FastAPI()
        outer.state.stopping = app.state.stopping
        outer.mount("/agents", app)
        return outer

    monkeypatch.setenv("AIRWING_API_KEYS", "the-key")
    http = web(wrap=wrap)
    assert [path for path in OPEN if http.get(f"/agents{path}", follow_redirects=True).is_error] == []
    assert http.get("/agents/v1/collections/a%2Fb").status_code == 401
    assert http.get("/agents/v1/collections/a%2Fb", headers={"authorization": "Bearer the-key"}).json()["name"] == "a/b"
