"""The feed of updates, and the webhooks' routes."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from airwing.client.blocking import inner
from airwing.client.client import backend_of
from support.redis_server import wait_until
from support.webhooks import Receiver


def later(client, **options):
    return client.submit("Later.", delay=600, **options)


def poll(http, headers=None, **params):
    response = http.get("/v1/updates", params={"consumer": "billing", **params}, headers=headers)
    return response.raise_for_status().json()["items"]


def ack(http, updates, headers=None):
    body = {"consumer": "billing", "ids": [update["id"] for update in updates]}
    return http.post("/v1/updates/ack", json=body, headers=headers).status_code


def bearer(http, tenant, *scopes):
    return {"authorization": f"Bearer {http.client.tenant(tenant).create_key('a key', scopes).secret}"}


def is_polling(http, topic="changes"):
    return topic in backend_of(inner(http.client)).stores.sessions._signals


def test_updates_are_those_of_the_client_and_come_until_acknowledged(web):
    later((http := web()).client, metadata={"order": 7}).cancel()
    first, second = poll(http)
    assert [first, second] == [update.to_dict() for update in http.client.updates("other", timeout=0)]
    assert poll(http, limit=1) == [first] and poll(http) == [first, second] and poll(http, shared=True) == []
    assert ack(http, [first]) == ack(http, [first, {"id": "unknown"}]) == 204
    assert [update.to_dict() for update in http.client.updates("billing", timeout=0)] == poll(http) == [second]
    assert ack(http, [second]) == 204 and poll(http, timeout=0.05) == []


def test_a_long_poll_ends_at_the_first_update_and_an_abandoned_one_takes_none(web):
    http = web()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(poll, http, timeout=80)
        wait_until(lambda: is_polling(http))
        job = later(http.client)
        assert [update["job_id"] for update in waiting.result()] == [job.id]
    with pytest.raises(httpx2.ReadTimeout):
        http.get("/v1/updates?consumer=billing&shared=true&timeout=80", timeout=0.3)
    job.cancel()
    wait_until(lambda: not is_polling(http))
    assert [update["status"] for update in poll(http, shared=True)] == ["cancelled"]


def test_a_tenants_key_reads_and_acknowledges_only_its_own_updates(web):
    http = web()
    jobs = {name: later(http.client.for_tenant(name)).id for name in ("acme", "globex")}
    acme, globex, blind = bearer(http, "acme", "read"), bearer(http, "globex", "read"), bearer(http, "acme", "submit")
    everything, own = poll(http), poll(http, acme)
    assert [update["job_id"] for update in everything] == [*jobs.values()]
    assert ack(http, everything + own, globex) == 204
    assert poll(http) == everything and poll(http, acme) == own == poll(http, {"Airwing-Tenant": "acme"})
    assert [[update["job_id"] for update in poll(http, key)] for key in (acme, globex)] == [
        [id] for id in jobs.values()
    ]
    assert ack(http, own, blind) == http.get("/v1/updates?consumer=a", headers=blind).status_code == 403
    assert http.get("/v1/updates", params={"consumer": "globex\x1fbilling"}, headers=acme).status_code == 400


def test_bad_requests_for_updates_are_refused(web):
    http = web()
    for query in ("", "consumer=", "consumer=a&timeout=301", "consumer=a&limit=101", "consumer=a&timeout=nan"):
        assert http.get(f"/v1/updates?{query}").json()["error"]["code"] == "invalid_input", query
    assert ack(http, [{"id": "1-1"}] * 1_001) == ack(http, [{"id": ""}]) == ack(http, [{"id": 1}]) == 400


def test_the_operator_alone_sees_webhooks_and_resends_their_deliveries(web, monkeypatch):
    with Receiver(lambda request: 500) as receiver:
        for name, value in receiver.env(give_up_seconds=0).items():
            monkeypatch.setenv(name, value)
        http = web()
        jobs = [later(http.client.for_tenant("acme")).id for _ in range(2)]
        wait_until(lambda: [info["failed"] for info in http.walk("/v1/webhooks")] == [2])
        failed = http.walk("/v1/webhooks/app/failed", limit=1)
        assert sorted(each["job_id"] for each in failed) == sorted(jobs)
        metrics = http.get("/metrics").text
        assert 'airwing_webhook_failed{webhook="app"} 2.0' in metrics
        assert 'airwing_webhook_attempts_total{outcome="error",webhook="app"} 2.0' in metrics

        one, key = f"/app/failed/{failed[0]['id']}/resend", bearer(http, "acme", "read", "submit", "decide", "manage")
        routes = {"GET": ["", "/app", "/app/failed"], "POST": [one, "/app/resend"], "DELETE": ["/app"]}
        for method, path in ((method, path) for method, paths in routes.items() for path in paths):
            assert http.request(method, f"/v1/webhooks{path}", headers=key).status_code == 403
            assert not path or http.request(method, f"/v1/webhooks/x{path[1:]}").status_code == 404

        receiver.answer = lambda request: 200
        assert [http.post(f"/v1/webhooks{path}").json() for path in routes["POST"]] == [{"resent": 1}] * 2
        wait_until(lambda: http.get("/v1/webhooks/app").json()["delivered"] == 2)
        assert http.delete("/v1/webhooks/app").status_code == 204
        assert sum(info["delivered"] for info in http.walk("/v1/webhooks")) == 0
