"""Remote calls are paced, counted and charged like model calls."""

import json

import pytest

from airwing.client import JobFailed, Limits
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.config.rate_limits import PACE_SHARE
from airwing.config.settings import load_settings
from airwing.stores.bundle import redis_stores
from airwing.stores.knowledge.embedders.service import EmbedderUnavailable, Embeddings
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import tool
from airwing.workers import Agent
from support.embedding_server import TOKENS_PER_TEXT, error
from support.redis_server import wait_until
from support.serving import steps_in

MODEL = "openai:small"


@pytest.fixture
def limit(monkeypatch):
    return lambda **rates: monkeypatch.setenv("AIRWING_RATE_LIMITS", json.dumps({"OpenAI:Small": rates}))


@pytest.fixture
def priced(monkeypatch):
    """A cent a text."""
    monkeypatch.setenv("AIRWING_PRICES", json.dumps({MODEL: {"input": 10_000 / TOKENS_PER_TEXT, "output": 0}}))


@tool
def look_up(count: int) -> str:
    """Embed so many texts."""
    return str(len(Embeddings().embed(MODEL, [f"text {number}" for number in range(count)])))


def looking_up(count):
    model = ScriptedModel(lambda request: "Done." if steps_in(request) else ToolCall("look_up", {"count": count}))
    return Agent("seeker", model=model, tools=[look_up])


def test_clients_share_the_fleets_timeline_and_a_query_gives_a_far_turn_back(server, connection, limit, clock):
    limit(requests_per_minute=0.6 / PACE_SHARE)
    first, second = (redis_stores(connection, load_settings()) for _ in range(2))
    first.embeddings.embed_query(MODEL, "car")
    for _ in range(3):
        with pytest.raises(EmbedderUnavailable, match="rate limit"):
            second.embeddings.embed_query(MODEL, "dog")
    assert len(server.requests) == 1
    assert 50 < connection.thread.wait(first.sessions.pace(MODEL, 0)) <= 100
    assert second.embeddings.embed(MODEL, ["dog"]).any() and 50 < clock.slept[-1] <= 100


def test_a_bulk_add_books_a_second_at_a_time_and_corrects_its_estimate(server, limit, clock):
    limit(tokens_per_minute=60 * 500 / PACE_SHARE)
    Embeddings().embed(MODEL, [f"{number:199}".replace(" ", "x") for number in range(30)])
    assert [len(request.texts) for request in server.requests] == [10, 10, 10]
    assert clock.slept == pytest.approx([0, 2, 2])


def test_a_clients_calls_are_in_the_fleets_counts(server, connection, priced, clock):
    stores = redis_stores(connection, load_settings())
    server.fail(error(429, "Slow down."))
    stores.embeddings.embed(MODEL, ["a", "b"])
    server.edit = lambda reply: reply.pop("usage")
    stores.embeddings.embed_query(MODEL, "x" * 399)
    counts = connection.thread.wait(stores.sessions.counts())
    assert counts.pop(f"tokens:input:{MODEL}") == 300 and counts.pop(f"nanodollars:{MODEL}") == 30_000_000
    assert counts.pop(f"model_faults:rate_limited:{MODEL}") == 1 and counts.pop(f"model:sum:{MODEL}")
    assert sum(counts.values()) == 2


def test_a_tools_embeddings_count_once_in_its_job_its_group_and_the_metrics(server, priced, serve):
    client = serve(looking_up(3))
    usage = (job := client.submit("Go.", agent="seeker", group="g")).result(30).usage
    replies = [event.usage for event in job.events(follow=False) if event.type == "model_replied"]
    assert usage.input_tokens == sum(reply.input_tokens for reply in replies) + 300 and usage.cost == 0.03
    assert client.group("g").usage() == usage
    assert [(row.agent, row.cost) for row in client.usage(["agent", "model"]) if row.model == MODEL] == [
        ("seeker", 0.03)
    ]
    store = backend_of(inner(client)).stores.sessions
    wait_until(lambda: THREAD.wait(store.counts()).get(f"tokens:input:{MODEL}") == 300)


def test_embeddings_count_toward_a_cost_limit(server, priced):
    with pytest.raises(JobFailed) as caught:
        looking_up(3).run("Go.", limits=Limits(max_cost=0.02))
    assert caught.value.reason == "max_cost"


def test_an_unpriced_embedding_model_fails_no_job(server):
    usage = looking_up(90).run("Go.", limits=Limits(max_cost=1)).usage
    assert usage.cost == 0 and usage.input_tokens > 9_000


def test_an_unpriced_embedding_model_shows_in_the_totals(server, serve):
    (client := serve(looking_up(3))).submit("Go.", agent="seeker").result(30)
    assert [(row.cost, row.unpriced_tokens) for row in client.usage(())] == [(None, 300)]


def test_a_known_model_has_the_tables_price(server, connection):
    stores = redis_stores(connection, load_settings())
    stores.embeddings.embed_query(name := "openai:text-embedding-3-small", "car")
    assert connection.thread.wait(stores.sessions.counts())[f"nanodollars:{name}"] == 2_000


def test_a_call_has_a_span(server, monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    (provider := TracerProvider()).add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    monkeypatch.setattr("airwing.stores.knowledge.embedders.metered._tracer", provider.get_tracer("test"))
    server.fail(error(429, "Slow down.", retry_after=0))
    looking_up(2).run("Go.", session="traced")
    failed, span = exporter.get_finished_spans()
    assert failed.attributes["error.type"] == "rate_limited" and span.name == "embeddings small"
    assert (span.attributes["gen_ai.usage.input_tokens"], span.attributes["gen_ai.conversation.id"]) == (200, "traced")


def test_a_tenant_pays_for_its_embeddings_outside_jobs_and_gets_none_past_its_cap(server, priced, serve):
    client = serve(looking_up(3))
    client.knowledge("handbook").set_embedding_model(MODEL)
    client.knowledge("handbook").add("rules", "The rules.")
    client.knowledge("handbook").search("What are the rules?")  # which the tenant must not get from the cache
    tenant, acme = client.tenant("acme", shared_knowledge=["handbook"]), client.for_tenant("acme")
    acme.knowledge().set_embedding_model(MODEL)
    before = tenant.info().cost
    acme.knowledge().add_many({"a": "A car.", "b": "A dog."})
    acme.knowledge("handbook").search("What are the rules?")
    acme.submit("Go.", agent="seeker").result(30)
    assert tenant.info().cost - before == pytest.approx(0.06)
    assert [(row.tenant, row.cost) for row in client.usage(["tenant"])] == [("acme", tenant.info().cost)]

    client.tenant("acme", max_cost=0.05)
    sent = len(server.requests)
    acme.knowledge().add("c", "A cat.")
    hits = acme.knowledge().search("cat")
    assert [hit.key for hit in hits] == ["c"] and "has spent" in hits.notice and len(server.requests) == sent
    assert client.knowledge("handbook").search("regulations").notice is None
