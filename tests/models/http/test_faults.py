"""Each way that a call can fail is a ModelError of the right kind, with no key in it."""

import socket
import traceback

import pytest

from airwing.models import ModelError, ModelReply, Usage, UserMessage, resolve_model
from airwing.models.providers.anthropic_messages import MessagesReplyBuilder
from airwing.records.provider_errors import ProviderError
from support.model_server import KEY, MODELS, Call, HttpError, Reply
from support.model_server.asking import ask


async def failure(model, *messages, **fields):
    with pytest.raises(ModelError) as caught:
        await ask(model, *messages, **fields)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return caught.value


async def test_a_stream_that_goes_wrong_midway_is_transient(server, model):
    faults = {"break": "broke", "truncate": "ended before", "error": "Overloaded", "garbage": "malformed"}
    for fault, words in faults.items():
        server.reply = [Reply("word " * 30, [Call("lookup")], fault=fault), "fine"]
        error = await failure(model)
        assert error.kind == "transient" and words in str(error)
        assert (await ask(model)).content == "fine"


@pytest.mark.parametrize("name", MODELS)
async def test_a_stall_times_out_even_with_keep_alives(server, name):
    model = resolve_model(name, timeout=0.05)
    for reply in (Reply("word " * 30, fault="stall"), Reply("word " * 30, fault="pings"), Reply(delay=600)):
        server.reply = lambda _, reply=reply: reply
        error = await failure(model)
        assert error.kind == "transient" and "sent nothing" in str(error)


async def test_a_whole_reply_counts_even_if_its_body_never_ends(server, model, monkeypatch):
    monkeypatch.setattr("airwing.models.http.transport.LINGER_SECONDS", 0.01)
    server.reply = [Reply("whole", fault="linger")]
    assert (await ask(model)).content == "whole"


async def test_a_connection_closed_as_it_is_reused_is_replaced_once(server, model):
    server.reply = ["first", Reply(fault="hang_up"), "second", Reply(fault="hang_up"), Reply(fault="hang_up"), "unused"]
    assert [(await ask(model)).content for _ in range(2)] == ["first", "second"]
    assert (await failure(model)).kind == "transient"


async def test_statuses_have_their_kinds(server, model):
    for error, kind, wait in [
        (HttpError(429, headers={"Retry-After": "7"}), "rate_limited", 7),
        (HttpError(529), "transient", None),
        (HttpError(502, body=b"<html>Bad \x1b[31mgateway</html>"), "transient", None),
        (HttpError(200, "Overloaded"), "transient", None),
        (HttpError(200, body=b"<html>Sign in</html>"), "transient", None),
        (HttpError(404, "No such model"), "not_found", None),
        (HttpError(402), "quota", None),
        (HttpError(400, f"Bad header {KEY}"), "rejected", None),
        (HttpError(307, headers={"location": f"{server.url}/elsewhere"}), "rejected", None),
    ]:
        server.reply = [error]
        raised = await failure(model)
        assert (raised.kind, raised.retry_after) == (kind, wait) and str(raised).isprintable()


@pytest.mark.parametrize("name", MODELS)
async def test_a_wrong_key_is_named_but_not_shown(server, monkeypatch, name):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "hunter2hunter2")
    error = await failure(resolve_model(name))
    assert error.kind == "auth" and "_API_KEY" in str(error) and "hunter2" not in str(error)
    assert error.__context__ is None and "hunter2" in server.refusals[0]


async def test_an_overlong_request_is_an_overflow(server, model):
    server.window = 500
    error = await failure(model, UserMessage("word " * 500))
    assert (error.kind, error.window) == ("overflow", None if model.name == "openai:test" else 500)


async def test_a_reply_has_a_size_limit(server, model, monkeypatch):
    monkeypatch.setattr("airwing.models.http.transport.MAX_RESPONSE_BYTES", 5_000)
    server.reply = [Reply("word " * 2_000)]
    error = await failure(model)
    assert error.kind == "rejected" and "5,000 bytes" in str(error)


async def test_a_server_that_is_down_is_named(server, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_BASE_URL", url := f"http://127.0.0.1:{unused.getsockname()[1]}")
        error = await failure(resolve_model("ollama:test"))
    assert error.kind == "transient" and url in str(error) and "OLLAMA_BASE_URL" in str(error)


def explained(status, message, headers=None):
    return ProviderError({"error": {"message": message}}, status, headers).explain("m", "KEY", [])


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192),
        (400, "Input tokens exceed the configured limit of 272,000 tokens.", 272_000),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000", 200_000),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1_048_576),
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072),
        (400, "Input is too long for requested model.", None),
        (500, "Context size has been exceeded.", None),
        (413, "Request Entity Too Large", None),
        (429, "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 41000.", 30_000),
        (None, "Your input exceeds the context window of this model.", None),
    ],
)
def test_overflow_in_each_wording(status, message, window):
    error = explained(status, message)
    assert (error.kind, error.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "You exceeded your current quota, please check your plan and billing details.", "quota"),
        (429, "You exceeded your current quota, please check your plan. Please retry in 12.5s.", "rate_limited"),
        (400, "Your credit balance is too low to access the Anthropic API.", "quota"),
        (400, "You have reached your specified API usage limits.", "quota"),
        (400, "API key not valid. Please pass a valid API key.", "auth"),
        (429, "This request would exceed the rate limit of 30,000 input tokens per minute.", "rate_limited"),
        (400, "max_tokens: 99999 > 8192, which is the maximum allowed number of output tokens", "rejected"),
    ],
)
def test_quota_auth_and_rate_limits_are_told_apart(status, message, kind):
    assert explained(status, message).kind == kind


@pytest.mark.parametrize("code", ["bio_policy", "misalignment_policy_violation", "data_residency_mismatch"])
def test_a_policys_refusal_inside_a_stream_is_not_retried(code):
    assert ProviderError({"code": code, "message": "Blocked."}).explain("m", "KEY", []).kind == "rejected"


def test_a_reply_that_failed_its_schema_is_paid_for_and_not_used():
    draft = MessagesReplyBuilder()
    draft.read(
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "refund"}},
            {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}},
        ]
    )
    assert draft.finish("anthropic") == ModelReply(usage=Usage(input_tokens=9))


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 30),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT"}, "", 0),
        ({"retry-after": "9" * 400}, "", 86_400),
        ({"retry-after": "nan"}, "", None),
        ({}, "Please try again in 1m30.5s.", 90.5),
        ({}, "Please try again in 20ms.", 0.02),
    ],
)
def test_retry_after_in_each_form(headers, message, seconds):
    assert explained(429, message, headers).retry_after == seconds
