"""Remote models, against a server on loopback."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from airwing.records import ConfigError
from airwing.stores.knowledge.embedders import loaded
from airwing.stores.knowledge.embedders.service import EmbedderUnavailable, Embeddings
from support.embedders import POISON, Toy
from support.embedding_server import KEY, EmbeddingServer, error

MODEL = "openai:small"
WORDS = [f"word{number}" for number in range(200)]
embeddings = Embeddings()


def embeds_rightly(words=WORDS[:5], model=MODEL):
    return np.array_equal(embeddings.embed(model, words), [Toy().vector(word) for word in words])


def test_requests_keep_to_the_apis_limits(server):
    assert embeds_rightly(["", *WORDS]) and embeddings.is_remote(MODEL)
    assert [len(request.texts) for request in server.requests] == [96, 96, 8]
    first = server.requests[0]
    assert (first.path, first.body["model"]) == ("/v1/embeddings", "small")
    assert first.headers["authorization"] == f"Bearer {KEY}"
    embeddings.embed(MODEL, [f"{number}" + "語" * 20_000 for number in range(10)])
    assert max(len("".join(request.texts).encode()) for request in server.requests) <= 200_000


@pytest.mark.parametrize(
    "edit",
    [
        lambda reply: reply["data"].reverse(),
        lambda reply: [item.pop("index") for item in reply["data"]],
        lambda reply: reply["data"][0].pop("index"),
        lambda reply: reply.pop("usage"),
        lambda reply: reply.update(usage=None),
        lambda reply: reply.update(data=reply["data"][:1]),
    ],
    ids=["reordered", "no index", "no zero", "no usage", "null usage", "one at a time"],
)
@pytest.mark.parametrize("base64", [True, False])
def test_replies_vary(server, edit, base64):
    server.edit, server.base64 = edit, base64
    assert embeds_rightly()


@pytest.mark.parametrize("message", ["Unknown field encoding_format", "Bad request"])
def test_a_server_that_refuses_base64_is_not_asked_again(server, message):
    server.fault = lambda request: "encoding_format" in request.body and error(422, message)
    assert embeds_rightly()
    server.requests.clear()
    assert embeds_rightly() and len(server.requests) == 1


def test_a_smaller_batch_size_is_found_once(server):
    server.fault = lambda request: len(request.texts) > 32 and error(413, "batch size 96 > maximum allowed 32")
    assert embeds_rightly(WORDS)
    assert [size for request in server.requests if (size := len(request.texts)) > 32] == [96, 48]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 8192 tokens, however you requested 9000 tokens."),
        error(500, "input (601 tokens) is too large to process. increase the physical batch size"),
        error(500, "Internal error"),
    ],
)
def test_an_overlong_text_is_embedded_by_its_start(server, refusal):
    server.fault = lambda request: max(map(len, request.texts)) > 500 and refusal
    rows = embeddings.embed(MODEL, ["cat", "car " * 200 + "dog " * 200, "dog"])
    assert np.allclose(rows, [Toy().vector(word) for word in ("cat", "car", "dog")], atol=0.02)


def test_a_text_that_is_always_refused_gets_zeros(server):
    server.fault = lambda request: POISON in request.texts and error(400, "Flagged.")
    assert embeddings.embed(MODEL, ["cat", POISON]).any(axis=1).tolist() == [True, False]
    assert embeds_rightly()


def test_documents_wait_as_long_as_the_server_asks(server, clock):
    server.fail(error(429, "Slow down.", retry_after=20), error(503, "Loading."), error(500, "No.", retry_after=3))
    assert embeds_rightly() and clock.slept == [20, pytest.approx(1, abs=0.25), 3]


def test_a_query_does_not_wait_long_and_nobody_asks_before_the_named_time(server, clock):
    server.fail(error(429, "Slow down.", retry_after=20))
    for seconds in (0, 19):
        clock.now += seconds
        with pytest.raises(EmbedderUnavailable, match="rate limited"):
            embeddings.embed_query(MODEL, "car")
    assert len(server.requests) == 1 and not clock.slept
    clock.now += 2
    assert embeddings.embed_query(MODEL, "car").any()


@pytest.mark.parametrize(("status", "requests"), [(503, 6), (500, 7)])
def test_retries_end(server, clock, status, requests):
    server.fault = lambda _: error(status, "Down.")
    with pytest.raises(EmbedderUnavailable) as caught:
        embeddings.embed(MODEL, WORDS)
    assert len(server.requests) == requests and not caught.value.permanent
    assert embeddings.check(MODEL) == MODEL


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "refused the key.*OPENAI_API_KEY"),
        (error(404, "The model `small` does not exist"), "not found"),
        (error(429, "insufficient_quota"), "no quota"),
        (error(501, "Start it with `--embeddings`"), "--embeddings"),
        (error(307, "Moved", location="/elsewhere"), "OPENAI_BASE_URL"),
        (error(400, f"No embeddings for {KEY}"), "refused the request"),
        ((200, "<html>", {}), "holds no embeddings"),
        ((200, {"error": {"code": 401, "message": "No."}}, {}), "refused the key"),
    ],
)
def test_what_waiting_will_not_fix_is_named_without_the_key(server, caplog, reply, cause):
    server.fault = lambda _: reply
    with pytest.raises(EmbedderUnavailable) as caught:
        embeddings.embed(MODEL, WORDS)
    assert caught.value.permanent and len(server.requests) <= 3
    with pytest.raises(ConfigError, match=cause) as checked:
        embeddings.check(MODEL)
    assert KEY not in f"{caught.value.explained()} {checked.value} {caplog.text}"
    assert {request.path for request in server.requests} == {"/v1/embeddings"}


def test_a_server_that_is_gone_is_an_outage(monkeypatch):
    with EmbeddingServer() as gone:
        monkeypatch.setenv("OPENAI_BASE_URL", gone.url)
    with pytest.raises(EmbedderUnavailable, match="cannot be reached"):
        embeddings.embed(MODEL, ["a"])
    assert embeddings.check(MODEL) == MODEL


def test_a_hang_is_not_retried(server, monkeypatch):
    embeddings.check(MODEL)
    monkeypatch.setattr(loaded, "QUERY", replace(loaded.QUERY, call_seconds=0.05))
    done = threading.Event()
    server.fault = lambda _: done.wait() and None
    with pytest.raises(EmbedderUnavailable, match="did not answer"):
        embeddings.embed_query(MODEL, "a")
    done.set()
    assert len(server.requests) <= 2


def test_the_address_and_key_may_be_in_dotenv_and_the_environment_wins(server, monkeypatch):
    Path(".env").write_text(f"OPENAI_BASE_URL={server.url}/\nOPENAI_API_KEY=from-the-file\n")
    assert embeds_rightly()
    monkeypatch.delenv("OPENAI_API_KEY")
    assert embeds_rightly()
    assert [request.headers["authorization"] for request in server.requests] == [
        f"Bearer {KEY}",
        "Bearer from-the-file",
    ]


def test_a_named_endpoint_gets_only_its_own_key_and_its_url_is_not_logged(server, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("AIRWING_PROVIDERS__LAB__PROTOCOL", "chat")
    monkeypatch.setenv("AIRWING_PROVIDERS__LAB__BASE_URL", f"{server.url}?code=in-the-address")
    assert embeddings.check("Lab:bge") == "lab:bge" and embeds_rightly(model="lab:bge")
    assert server.requests[0].path == "/v1/embeddings?code=in-the-address"
    assert "authorization" not in server.requests[0].headers and "in-the-address" not in caplog.text


def test_another_compatible_provider_uses_its_own_variables(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
    assert embeds_rightly(model="ollama:nomic:latest")
    assert server.requests[0].body["model"] == "nomic:latest" and "authorization" not in server.requests[0].headers
