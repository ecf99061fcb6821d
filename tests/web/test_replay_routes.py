from airwing.records.disclosure import WITHHELD
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from support.agents import actor, call, script


def test_a_tenant_replays_its_own_job_and_is_not_shown_the_operators_errors(web, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-operators-key")
    http = web(actor, Agent("broken", model=ScriptedModel([])))
    own, rival = (
        {"authorization": f"Bearer {http.client.tenant(n).create_key('k').secret}"} for n in ("acme", "rival")
    )
    http.headers.update(own)
    http.output(job := http.submit(script(call("get_todo"), "Done."), agent="actor"))
    replay = http.post(f"/v1/jobs/{job}/replay").json()["id"]
    http.output(replay)
    pair = http.get(f"/v1/jobs/{replay}/comparison").json()
    assert (pair["original"]["id"], pair["same_output"], pair["replay"]["calls"][0]["handling"]) == (job, True, "run")

    body = {"agent": "broken", "idempotency_key": "k"}
    [failed] = {http.post(f"/v1/jobs/{job}/replay", json=body).json()["id"] for _ in range(2)}
    http.events(failed)
    assert http.get(f"/v1/jobs/{failed}/comparison").json()["replay"]["error"] == WITHHELD
    assert http.get(f"/v1/jobs/{job}/comparison").status_code == 409
    assert http.post(f"/v1/jobs/{job}/replay", headers=rival).status_code == 404
    assert http.get(f"/v1/jobs/{replay}/comparison", headers=rival).status_code == 404
