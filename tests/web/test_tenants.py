"""Tenants' keys: who a request is, what it is told, and what it cannot take from others."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import quote

import pytest

from airwing.client import AsyncClient, Client, ConfigError, StoreUnavailable
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.config.settings import load_settings
from airwing.records import ModelError, ToolCall
from airwing.records.tenants import SCOPES
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.web import create_app, gate, guesses, pruning
from airwing.workers import Agent
from support.neighbours import ASSISTANT
from support.redis_server import wait_until
from support.serving import pending

OPERATOR = {"authorization": "Bearer the-operators-key"}
LATER = {"prompt": "Go.", "delay": 600}


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def key_of(http, tenant="acme", scopes=SCOPES):
    return bearer(http.client.tenant(tenant).create_key("ann", scopes).secret)


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-operators-key")


def test_the_operator_makes_caps_and_erases_a_tenant_while_the_server_runs(keyed, web):
    http, name = web(ASSISTANT), "Zoë & co/eu"
    http.headers.update(OPERATOR)
    url = f"/v1/tenants/{quote(name, safe='')}"
    assert [http.get(url).status_code, http.patch(url, json={"max_cost": None}).status_code] == [404, 404]
    http.patch(url, json={"max_queued": 1, "max_cost": 5, "agents": ["assistant"]}).raise_for_status()
    assert http.patch(url, json={"weight": 0, "max_queued": None}).status_code == 400
    changed = http.patch(url, json={"max_cost": None, "weight": 3}).json()
    assert (changed["max_cost"], changed["max_queued"], changed["weight"]) == (None, 1, 3)
    assert [tenant["name"] for tenant in http.walk("/v1/tenants")] == [name]

    assert http.post(f"{url}/keys", json={"name": "none", "scopes": []}).status_code == 400
    made = http.post(f"{url}/keys", json={"name": "shop", "scopes": ["submit", "read"]}).json()
    assert http.walk(f"{url}/keys") == [made | {"secret": None}]
    key = bearer(made["secret"])
    assert http.post("/v1/jobs", json={"prompt": "Go.", "agent": "other"}, headers=key).status_code == 403
    assert http.output(http.post("/v1/jobs", json={"prompt": "Go."}, headers=key).json()["id"])
    assert http.post("/v1/jobs", json=LATER, headers=key).json()["tenant"] == name
    full = http.post("/v1/jobs", json=LATER, headers=key)
    assert (full.status_code, full.json()["error"]["code"], full.headers["retry-after"]) == (429, "queue_full", "1")

    me = http.get("/v1/me", headers=key).json()
    assert (me["tenant"], me["key"], me["scopes"]) == (name, "shop", ["read", "submit"])
    assert (me["account"]["queued"], me["account"]["max_queued"], "weight" in me["account"]) == (1, 1, False)
    assert http.get("/v1/me").json() == {"tenant": None, "key": None, "scopes": [*SCOPES, "operator"], "account": None}
    http.submit(delay=600)
    assert [len(http.walk("/v1/jobs", **query)) for query in ({}, {"tenant": name})] == [3, 2]
    assert [row["tenant"] for row in http.walk("/v1/usage", by="tenant")] == [name]

    report = http.delete(url).json()
    assert (report["jobs"], report["cancelled"], report["keys"]) == (2, 1, 1)
    assert [http.get("/v1/me", headers=key).status_code, http.get(url).status_code] == [401, 404]


def test_without_the_operators_keys_a_wrong_key_is_never_the_operator(web):
    http = web()

    def tenant(*values, **others):
        answer = http.get("/v1/me", headers=[*(("authorization", value) for value in values), *others.items()])
        return answer.json()["tenant"] if answer.is_success else answer.status_code

    assert [tenant(), tenant("Bearer any"), tenant("Basic YTpi"), tenant("Bearer awk_1")] == [None, None, None, 401]
    handle = http.client.tenant("acme")
    key = handle.create_key("ann")
    assert [tenant(), tenant(f"Bearer {key.secret}")] == [None, "acme"]
    assert {tenant(value) for value in (f"Bearer {key.secret[1:]}", "Bearer", "", key.secret)} == {401}
    assert tenant("Bearer any", f"Bearer {key.secret}") == 401
    assert tenant(f"Bearer {key.secret}", host="rebound.example") == 403
    assert http.delete(f"/v1/tenants/acme/keys/{key.id}").status_code == 204
    assert tenant(f"Bearer {key.secret}") == 401
    handle.erase()
    assert tenant(f"Bearer {key.secret}") == 401


def test_only_the_operator_acts_as_a_tenant_or_says_who_decided(web):
    http, name = web(ASSISTANT), "Zoë 100%"
    acting, key = {"airwing-tenant": quote(name)}, key_of(http, name)
    for headers, by in ((acting, "bob"), (key, "ann"), (key | acting, "ann")):
        job = http.client.job(http.post("/v1/jobs", json={"prompt": "Wait."}, headers=headers).json()["id"])
        http.post(f"/v1/jobs/{job.id}/calls/{pending(job)[0].id}/approve", json={"by": "bob"}, headers=headers)
        assert ([e.by for e in job.events() if e.type == "call_decided"], job.info().tenant) == ([by], name)
    assert http.get("/v1/jobs", headers=key | {"airwing-tenant": "other"}).status_code == 403
    for values in ([""], ["%ff"], ["é".encode()], ["a%1Fb"], ["a" * 129], ["a", "b"]):
        assert http.get("/v1/jobs", headers=[("airwing-tenant", each) for each in values]).status_code == 400, values


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_key_that_goes_closes_its_streams_polls_and_uploads(serve, host, how):
    http = host(serve())
    tenant = http.client.tenant("acme")
    key, kept = tenant.create_key("ann"), key_of(http, "other")
    job, others = (http.client.for_tenant(name).submit("Go.", delay=600) for name in ("acme", "other"))
    poll, upload = (HTTPConnection("127.0.0.1", http.base_url.port, timeout=60) for _ in range(2))
    poll.request("GET", f"/v1/jobs/{job.id}/result?timeout=300", headers=bearer(key.secret))
    upload.request("POST", "/v1/jobs", headers=bearer(key.secret) | {"content-length": "20"})
    with http.follow(job.id, bearer(key.secret)) as frames, http.follow(others.id, kept) as other_frames:
        tenant.revoke_key(key.id) if how == "revoke" else tenant.erase()
        last, polled = list(frames)[-1], poll.getresponse().status
        if how == "revoke":  # an erasure also ends the job, which may be noticed first
            assert (last["event"], last["data"]["error"]["code"], polled) == ("stream_error", "unauthorized", 401)
        assert upload.getresponse().status == 401
        others.cancel()
        assert list(other_frames)[-1]["event"] == "job_ended"
    poll.close()
    upload.close()


def test_wrong_keys_wait_and_take_nothing_from_valid_ones(keyed, web, monkeypatch):
    held, release, sleep = [], threading.Event(), asyncio.sleep

    class Gated:
        @staticmethod
        async def sleep(seconds):
            held.append(seconds)
            while not release.is_set():
                await sleep(0.01)

    monkeypatch.setattr(guesses, "asyncio", Gated)
    monkeypatch.setattr(guesses, "MAX_HELD", 2)
    monkeypatch.setattr(gate, "MAX_OPEN_REQUESTS", 2)
    http = web()

    def status(headers):
        return http.get("/v1/me", headers=headers).status_code

    assert {status(bearer(f"awk_{n}")) for n in range(guesses.PROMPT_REFUSALS)} == {401} and not held
    with ThreadPoolExecutor() as pool:
        try:
            slowed = pool.map(status, [bearer("awk_wrong"), bearer("wrong")])
            wait_until(lambda: held == [guesses.DELAY_SECONDS] * 2)
            assert [status(each) for each in (OPERATOR, key_of(http), {}, bearer("wrong"))] == [200, 200, 401, 429]
        finally:
            release.set()
        assert list(slowed) == [401, 401]
    monkeypatch.setattr(guesses, "WINDOW_SECONDS", 0)
    assert status(bearer("wrong")) == 401 and len(held) == 2


def test_one_tenant_cannot_take_all_of_the_open_requests(web, monkeypatch):
    monkeypatch.setattr(gate, "MAX_OPEN_PER_TENANT", 1)
    http = web()
    job, keys = http.client.for_tenant("acme").submit("Go.", delay=600), [key_of(http), key_of(http, "other"), {}]
    with http.follow(job.id, key_of(http)):
        assert [http.get("/v1/jobs", headers=key).status_code for key in keys] == [429, 200, 200]
    wait_until(lambda: http.get("/v1/jobs", headers=keys[0]).status_code == 200)


def test_deleting_a_session_by_its_retention_needs_the_scope_of_deleting(web):
    http = web()
    submit, manage = key_of(http, scopes=["submit"]), key_of(http, scopes=["submit", "manage"])
    tries = [(submit, {"session": "s"}), (submit, {}), (manage, {"session": "s"})]
    answers = [http.post("/v1/jobs", json=LATER | {"retention": 1} | more, headers=key) for key, more in tries]
    assert [answer.status_code for answer in answers] == [403, 201, 201]


def test_a_tenant_chooses_no_embedding_model_but_the_servers(web, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", "zq_missing:Model")
    http = web()
    key = key_of(http)

    def change(model):
        return http.patch("/v1/collections/c", json={"embedding_model": model}, headers=key)

    refusals = [change(model) for model in ("os:getcwd", f"local:{tmp_path}", "ollama:a", "openai:a", "?")]
    assert {(answer.status_code, answer.text) for answer in refusals} == {(403, refusals[0].text)}
    assert change(None).status_code == 200
    broken = change("zq_missing:Model")
    assert (broken.json()["error"]["code"], "zq_" in broken.text) == ("config_error", False)


def test_no_error_shows_a_tenant_the_operators_details(web, monkeypatch):
    @tool
    def breaks() -> str:
        """Raises."""
        raise RuntimeError("It broke.")

    def reply(request):
        if request.messages[-1].role == "tool":
            raise ModelError("Check zq-detail.", "auth")
        return ToolCall("breaks")

    http = web(Agent("assistant", model=ScriptedModel(reply), tools=[breaks]))
    key, acting = key_of(http), {"airwing-tenant": "acme"}
    job = http.post("/v1/jobs", json={"prompt": "Go.", "session": "s"}, headers=key).json()["id"]
    worker = http.events(job)[0]["worker"]
    paths = ["jobs", *(f"jobs/{job}{end}" for end in ("", "/result", "/events")), "sessions/s/events"]
    for method, path in [*(("GET", path) for path in [*paths, "sessions/s/export"]), ("POST", f"jobs/{job}/cancel")]:
        own, operators = (http.request(method, f"/v1/{path}", headers=each).text for each in (key, acting))
        assert "zq-detail" in operators and "model_auth" in own, path
        assert not [detail for detail in ("zq-detail", "Traceback", worker) if detail in own], path

    async def down(*_):
        raise StoreUnavailable("Redis at zq-detail is down.")

    store = backend_of(inner(http.client)).stores.sessions
    for owner, name in ((store, "job"), (store.tenants, "find_key")):  # after the key is checked, and while it is
        monkeypatch.setattr(owner, name, down)
        answers = [http.get(f"/v1/jobs/{job}", headers=each) for each in (key, {})]
        assert [(each.status_code, "zq-detail" in each.text) for each in answers] == [(503, False), (503, True)]


def test_the_server_frees_its_index_of_an_erased_collection(host, redis_server, namespace, monkeypatch, tmp_path):
    monkeypatch.setattr(pruning, "PRUNE_SECONDS", 0.05)
    monkeypatch.setenv("AIRWING_DATA_DIR", str(folder := tmp_path / "server"))
    http = host(AsyncClient(redis_server.url, namespace=namespace))
    monkeypatch.setenv("AIRWING_DATA_DIR", str(tmp_path / "elsewhere"))
    http.client = Client(redis_server.url, namespace=namespace)
    http.client.for_tenant("acme").knowledge("c").add("a", "Some words.")
    assert http.get("/v1/collections/c/search?query=words", headers=key_of(http)).json()["items"]
    assert list(folder.rglob("meta.json"))
    http.client.tenant("acme").erase()
    wait_until(lambda: not any("meta.json" in files for _, _, files in os.walk(folder)))


def test_cors_lets_in_the_listed_origins_alone(keyed, web, monkeypatch):
    def allowed(http, origin):
        asks = {"access-control-request-method": "DELETE", "access-control-request-headers": "authorization"}
        answers = [
            http.options("/v1/jobs", headers={"origin": origin, **asks}),
            http.get("/v1/jobs", headers={"origin": origin, **key_of(http)}),
            http.get("/v1/jobs", headers={"origin": origin}),
        ]
        return [each.status_code for each in answers if each.headers.get("access-control-allow-origin") == origin]

    assert allowed(web(), "https://app.example") == []
    monkeypatch.setenv("AIRWING_CORS_ORIGINS", "https://App.example:443/, http://localhost:3000")
    http = web()
    assert allowed(http, "https://app.example") == allowed(http, "http://localhost:3000") == [200, 200, 401]
    assert allowed(http, "https://other.example") == []

    monkeypatch.delenv("AIRWING_API_KEYS")
    with pytest.raises(ConfigError, match="needs AIRWING_API_KEYS"):
        create_app(inner(http.client))
    for wrong in ("app.example", "https://app.example/path", "https://*.example", "null"):
        with pytest.raises(ConfigError, match="AIRWING_CORS_ORIGINS"):
            load_settings(cors_origins=wrong)
