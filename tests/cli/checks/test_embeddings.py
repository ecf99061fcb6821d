"""What `airwing doctor` says of the embedding model."""

import pytest

from support.embedding_server import KEY, EmbeddingServer, error


@pytest.fixture
def server():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def doctor(invoke, server):
    def run(model, *arguments):
        result = invoke("doctor", "--json", *arguments, AIRWING_EMBEDDING_MODEL=model, **server.env)
        assert KEY not in result.stdout
        found = [f for f in result.data["findings"] if f["check"] in ("embeddings", "price")]
        return [f"{f['status']}: {f['message']}" for f in found if not f["message"].startswith("offline")]

    return run


def test_a_working_model_has_its_dimensions_and_price(doctor):
    works, price = doctor("openai:text-embedding-3-small", "--models")
    assert works.startswith("ok") and "256 dimensions" in works and "$0.02 per million" in price


def test_a_refused_key_fails_and_an_unknown_price_warns(doctor, server):
    server.fault = lambda _: error(401, f"Bad key {KEY}")
    refused, price = doctor("openai:own", "--models")
    assert refused.startswith("fail") and "OPENAI_API_KEY" in refused and price.startswith("warn")


def test_a_malformed_name_fails_and_none_is_not_mentioned(doctor):
    assert doctor("minilm", "--models")[0].startswith("fail: 'minilm' names no embedding model")
    assert doctor("", "--models") == []


def test_no_request_sends_none(doctor, server):
    assert doctor("openai:own", "--no-request")[0].startswith("unknown") and not server.requests
