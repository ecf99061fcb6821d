"""The routes for operators' questions, and the metrics' label `agent`."""

from prometheus_client.parser import text_string_to_metric_families

from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.records import ModelReply, Usage
from airwing.records.metrics import model_call_counts
from airwing.testing import ScriptedModel
from airwing.testing.session_rig import WORKER
from airwing.workers import Agent

SPENT = Usage(input_tokens=10, cost=0.5)


def test_jobs_sessions_and_usage_are_listed(web):
    http = web(Agent("assistant", model=ScriptedModel(lambda request: ModelReply(content="Done.", usage=SPENT))))
    http.output(refund := http.submit("Refund it.", session="one", metadata={"user": 42}))
    http.output(http.submit("Hello.", session="two", mode="pilot"))
    for query in ({"text": "REFUND"}, {"metadata": '{"user": 42}', "since": "2001-01-01T00:00+02:00"}):
        assert [job["id"] for job in http.walk("/v1/jobs", limit=1, **query)] == [refund]
    assert http.walk("/v1/jobs", until="2001-01-01") == http.walk("/v1/usage", until="2001-01-01") == []
    sessions = http.walk("/v1/sessions", limit=1)
    assert [(session["id"], session["title"]) for session in sessions] == [("two", "Hello."), ("one", "Refund it.")]
    for by in ("mode,model", ["mode", "model"]):
        rows = [(row["day"], row["mode"], row["cost"]) for row in http.walk("/v1/usage", by=by, limit=1)]
        assert rows == [(None, "copilot", 0.5), (None, "pilot", 0.5)]
    assert all(row["day"] and row["agent"] == "assistant" for row in http.walk("/v1/usage"))

    for path, words in [
        ("jobs?metadata=user", "metadata is not JSON"),
        ("jobs?metadata=[1]", "metadata must be a dict"),
        ("jobs?since=7d", "since must be a date"),
        ("usage?by=tool", "Unknown dimension"),
        ("usage?sinse=2026-01-01", "sinse"),
    ]:
        response = http.get(f"/v1/{path}")
        assert response.status_code == 400 and words in response.text


def test_cost_has_the_label_agent_and_earlier_counts_keep_their_series(web):
    http = web()
    store = backend_of(inner(http.client)).stores.sessions
    store.renew(WORKER, 60, [], {"nanodollars:openai:old": 10**9, "nanodollars:openai:gpt": 2 * 10**9})
    for model in ("openai:gpt", "openai:new"):
        store.renew(WORKER, 60, [], model_call_counts(model, SPENT, 1, "a:b%"))
    samples = [
        sample for family in text_string_to_metric_families(http.get("/metrics").text) for sample in family.samples
    ]
    assert {(s.labels["model"], s.labels.get("agent")): s.value for s in samples if "cost_dollars" in s.name} == {
        ("openai:old", None): 1,
        ("openai:gpt", None): 2,
        ("openai:gpt", "a:b%"): 0.5,
        ("openai:new", "a:b%"): 0.5,
    }
