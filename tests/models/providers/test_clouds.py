"""`azure:`, `bedrock:` and `vertex:`, with the clouds' real SDKs and made-up credentials."""

import asyncio
import json
import logging
import os
import socket
import sys
from functools import cache

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from airwing.config.prices import priced
from airwing.models import ModelError, Usage, resolve_model
from airwing.models.catalog import context_window
from airwing.models.resolve import _remote
from airwing.records import ConfigError
from support.cloud_server import AWS_SECRET, CLOUD_KEY, CloudServer, frame
from support.model_server import KEY, Call, Reply
from support.model_server.asking import HELLO, ask, step

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
INVOKE = "invoke-with-response-stream"
PLACE = "/v1/projects/own-project/locations/us-east5"
BEARER = {"AWS_BEARER_TOKEN_BEDROCK": CLOUD_KEY, "AWS_SECRET_ACCESS_KEY": "wrong"}
ENTRA = {"AZURE_OPENAI_API_KEY": None}


@cache
def private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return rsa.generate_private_key(65_537, 2_048).private_bytes(*form).decode()


@pytest.fixture
def setenv(monkeypatch):
    def change(variables):
        for name, value in variables.items():
            monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, str(value))

    return change


@pytest.fixture
def cloud(server, setenv, monkeypatch, tmp_path):
    lookup = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1", f"{host} is no server of this test's"
        return lookup(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    _remote.cache_clear()
    with CloudServer(server) as cloud:
        account = {"type": "service_account", "project_id": "own-project", "client_email": "a@example.com"}
        account |= {"private_key": private_key(), "token_uri": f"{cloud.url}/token"}
        (tmp_path / "account.json").write_text(json.dumps(account))
        setenv(
            {
                "AZURE_OPENAI_ENDPOINT": cloud.url,
                "AZURE_OPENAI_API_KEY": CLOUD_KEY,
                "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",  # as on App Service, whose address is given
                "IDENTITY_ENDPOINT": f"{cloud.url}/token",
                "IDENTITY_HEADER": "identity-secret",
                "AWS_REGION": "eu-west-1",
                "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url,
                "AWS_ACCESS_KEY_ID": "AKIDTEST",
                "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
                "AWS_SESSION_TOKEN": "session-token-0123",
                "GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "account.json",
                "GOOGLE_CLOUD_LOCATION": "us-east5",
                "GOOGLE_VERTEX_BASE_URL": cloud.url,
                "OPENAI_ORG_ID": "org-private",
            }
        )
        yield cloud


async def failure(model):
    with pytest.raises(ModelError) as raised:
        await ask(model)
    return raised.value


@pytest.mark.parametrize(
    ("name", "env", "path"),
    [
        ("azure:prod", {}, "/openai/v1/responses"),
        ("azure:prod", ENTRA, "/openai/v1/responses"),
        ("azure:prod", {"AZURE_OPENAI_AD_TOKEN": CLOUD_KEY, "AZURE_OPENAI_API_KEY": "wrong"}, "/openai/v1/responses"),
        (
            "azure:prod",
            {"OPENAI_API_VERSION": "2025-04-01-preview"},
            "/openai/responses?api-version=2025-04-01-preview",
        ),
        (
            "azure:prod",
            {"OPENAI_API_VERSION": "2024-10-21"},
            "/openai/deployments/prod/chat/completions?api-version=2024-10-21",
        ),
        (f"bedrock:{CLAUDE}", {}, f"/model/{CLAUDE}/{INVOKE}"),
        (f"bedrock:{CLAUDE}", BEARER, f"/model/{CLAUDE}/{INVOKE}"),
        (
            "bedrock:arn:aws:bedrock:eu-west-1:1:profile/a1",
            {},
            f"/model/arn:aws:bedrock:eu-west-1:1:profile%2Fa1/{INVOKE}",
        ),
        ("bedrock:openai.gpt-oss-120b-1:0", {}, "/openai/v1/chat/completions"),
        ("bedrock:global.openai.gpt-6-sol", BEARER, "/openai/v1/responses"),
        ("vertex:claude-x@20250929", {}, f"{PLACE}/publishers/anthropic/models/claude-x@20250929:streamRawPredict"),
        (
            "vertex:claude-x",
            {"CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "a", "GOOGLE_CLOUD_PROJECT": "g"},
            "/v1/projects/a/locations/global/publishers/anthropic/models/claude-x:streamRawPredict",
        ),
        ("vertex:gemini-2.5-pro", {}, f"{PLACE}/endpoints/openapi/chat/completions"),
    ],
)
async def test_a_tool_round_trip_streams_on_each_cloud(server, cloud, setenv, name, env, path):
    setenv(env)
    server.reply = [Reply(calls=[Call("lookup", {"n": 1})], thinking="Hm."), "It is café."]
    model, text = resolve_model(name), []
    first = await ask(model)
    second = await ask(model, HELLO, *step(first), on_text=text.append)
    assert (first.calls[0].arguments, second.content, "".join(text)) == ({"n": 1}, "It is café.", "It is café.")
    assert second.usage.input_tokens > 0 and not server.refusals
    assert [call.path for call in cloud.calls] == [path, path]
    assert KEY not in str(cloud.calls) and "org-private" not in str(cloud.calls)


async def test_vertex_gets_a_publisher_with_each_model(server, cloud):
    for name in ("gemini-2.5-pro", "meta/llama-4"):
        await ask(resolve_model(f"vertex:{name}"))
    assert [request.model for request in server.requests] == ["google/gemini-2.5-pro", "meta/llama-4"]


async def test_claude_is_asked_in_the_version_that_takes_a_temperature(cloud):
    for name in (f"bedrock:{CLAUDE}", "vertex:claude-sonnet-4-5"):
        await ask(resolve_model(name), settings={"temperature": 0})
    sent = [(call.body["anthropic_version"], call.body["temperature"]) for call in cloud.calls]
    assert sent == [("bedrock-2023-05-31", 0), ("vertex-2023-10-16", 0)]


async def test_bedrock_signs_for_its_region_and_takes_betas_in_the_body(cloud, caplog):
    caplog.set_level(logging.DEBUG)
    await ask(resolve_model(f"bedrock:{CLAUDE}"), settings={"extra_headers": {"Anthropic-Beta": "one, two"}})
    (call,) = cloud.calls
    assert "/eu-west-1/bedrock/aws4_request" in call.headers["authorization"]
    assert call.headers["x-amz-security-token"] == "session-token-0123" and "session-token-0123" not in caplog.text
    assert call.body["anthropic_beta"] == ["one", "two"] and "anthropic-beta" not in call.headers


@pytest.mark.parametrize(
    ("exception", "message", "kind"),
    [
        ("throttlingException", "Too many tokens, please wait before trying again.", "rate_limited"),
        ("validationException", "Input is too long for requested model.", "overflow"),
        ("validationException", "Bad field.", "rejected"),
        ("modelStreamErrorException", "The stream broke.", "transient"),
    ],
)
async def test_an_exception_in_bedrocks_stream_has_its_kind(cloud, exception, message, kind):
    cloud.stream = frame({"message": message}, message_type="exception", exception_type=exception)
    error = await failure(resolve_model(f"bedrock:{CLAUDE}"))
    assert error.kind == kind and message.rstrip(".") in str(error)


async def test_a_damaged_bedrock_stream_is_transient(cloud):
    sound = frame({"bytes": "e30="}, message_type="event", event_type="chunk")
    for cloud.stream, words in [
        (sound[:-1] + b"?", "malformed"),
        (b"<html>Sign in</html>", "malformed"),
        (sound[:20], "ended"),
    ]:
        error = await failure(resolve_model(f"bedrock:{CLAUDE}"))
        assert error.kind == "transient" and words in str(error)


@pytest.mark.parametrize("name", ["azure:prod", "vertex:claude-x"])
async def test_a_token_is_shared_until_it_expires(cloud, setenv, name):
    setenv(ENTRA)
    cloud.token_seconds, model = 1, resolve_model(name)
    assert not cloud.token_requests
    await ask(model)
    cloud.token_seconds, issued = 3_600, len(cloud.token_requests)
    await asyncio.gather(*(ask(model) for _ in range(4)))
    assert len(cloud.token_requests) == issued + 1
    assert {call.headers["authorization"] for call in cloud.calls[1:]} == {f"Bearer {cloud.token}"}


async def test_a_slow_token_service_blocks_no_other_call_and_is_given_up(cloud, monkeypatch):
    cloud.token_gate.clear()
    waiting = asyncio.create_task(ask(resolve_model("vertex:claude-x")))
    await asyncio.to_thread(cloud.token_asked.wait)
    assert (await ask(resolve_model("azure:prod"))).content == "ok" and not waiting.done()
    monkeypatch.setattr("airwing.models.http.signing.MAX_SIGN_SECONDS", 0.01)
    error = await failure(resolve_model("vertex:claude-x"))
    assert error.kind == "transient" and "got no credentials within" in str(error)
    cloud.token_gate.set()
    assert (await waiting).content == "ok"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
async def test_a_forked_child_loads_credentials_of_its_own(cloud):
    await ask(model := resolve_model("vertex:claude-x"))

    def fork():
        if pid := os.fork():
            return os.waitpid(pid, 0)[1]
        try:
            asyncio.run(ask(model))
            os._exit(0)
        finally:
            os._exit(1)

    assert (await asyncio.to_thread(fork), len(cloud.token_requests)) == (0, 2)


async def test_refused_credentials_are_named_but_not_shown(cloud, setenv):
    cloud.token_error = 400, {"error": "invalid_grant", "error_description": "assertion hunter2hunter2"}
    setenv({"AWS_SECRET_ACCESS_KEY": "hunter2hunter2", "AZURE_OPENAI_API_KEY": "hunter2hunter2"})
    for name, words in [
        ("vertex:claude-x", "invalid_grant"),
        (f"bedrock:{CLAUDE}", "AWS credentials"),
        ("azure:prod", "AZURE_OPENAI_API_KEY"),
    ]:
        error = await failure(resolve_model(name))
        assert (error.kind, error.__context__) == ("auth", None) and words in str(error)
        assert "hunter2" not in str(error) and "session-token" not in str(error)


async def test_missing_credentials_say_what_to_set(cloud, setenv):
    setenv(dict.fromkeys(["GOOGLE_APPLICATION_CREDENTIALS", "AWS_ACCESS_KEY_ID", "AZURE_OPENAI_API_KEY"]))
    setenv({"AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential"})
    for name, words in [("vertex:x", "GOOGLE_APPLICATION"), ("bedrock:x", "AWS_PROFILE"), ("azure:x", "az login")]:
        error = await failure(resolve_model(name))
        assert error.kind == "auth" and words in str(error)
    assert not cloud.calls


async def test_a_token_service_that_is_down_is_transient(cloud, setenv, monkeypatch, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        account = tmp_path / "account.json"
        account.write_text(account.read_text().replace(cloud.url, f"http://127.0.0.1:{unused.getsockname()[1]}"))
        setenv(ENTRA | {"IDENTITY_ENDPOINT": f"http://127.0.0.1:{unused.getsockname()[1]}/token"})
        monkeypatch.setattr("azure.core.pipeline.policies.RetryPolicy.sleep", lambda *_, **__: None)
        for name in ("vertex:claude-x", "azure:prod"):
            error = await failure(resolve_model(name))
            assert error.kind == "transient" and "cannot reach" in str(error)


@pytest.mark.parametrize(
    ("name", "env", "url"),
    [
        ("azure:d", {"AZURE_OPENAI_ENDPOINT": "https://r.example/openai/v1/"}, "https://r.example/openai/v1/responses"),
        ("bedrock:anthropic.x", {}, "https://bedrock-runtime.eu-west-1.amazonaws.com/model/"),
        ("bedrock:anthropic.x", {"ANTHROPIC_BEDROCK_BASE_URL": "https://g.example/b"}, "https://g.example/b/model/"),
        ("bedrock:x", {"AWS_REGION": None, "AWS_DEFAULT_REGION": "us-west-2"}, "https://bedrock-runtime.us-west-2."),
        ("vertex:gemini-x", {}, "https://us-east5-aiplatform.googleapis.com/v1/projects/"),
        ("vertex:gemini-x", {"GOOGLE_CLOUD_LOCATION": "global"}, "https://aiplatform.googleapis.com/v1/projects/"),
        ("vertex:claude-x", {"CLOUD_ML_REGION": "eu"}, "https://aiplatform.eu.rep.googleapis.com/v1/projects/"),
    ],
)
async def test_addresses_come_from_the_sdks_variables(cloud, setenv, name, env, url):
    setenv({"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": None, "GOOGLE_VERTEX_BASE_URL": None} | env)
    assert str(resolve_model(name)._transport.url).startswith(url)  # no request is sent


@pytest.mark.parametrize(
    ("name", "env", "words"),
    [
        ("azure:x", {"AZURE_OPENAI_ENDPOINT": None}, "Set AZURE_OPENAI_ENDPOINT"),
        ("azure:x", {"AZURE_OPENAI_ENDPOINT": "my-resource"}, "AZURE_OPENAI_ENDPOINT must be a URL"),
        ("azure:x", {"OPENAI_API_VERSION": "new"}, "OPENAI_API_VERSION must be"),
        ("azure:x", {"AZURE_OPENAI_API_KEY": "a\nb"}, "AZURE_OPENAI_API_KEY for stray"),
        ("bedrock:x", {"AWS_REGION": None}, "Set AWS_REGION"),
        ("bedrock:x", {"AWS_REGION": "eu west"}, "eu west"),
        ("bedrock:x", {"AWS_PROFILE": "absent"}, "absent"),
        ("bedrock:x", {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "nowhere"}, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        ("vertex:claude-x", {"GOOGLE_CLOUD_LOCATION": None}, "Set CLOUD_ML_REGION"),
        ("vertex:gemini-x", {"GOOGLE_CLOUD_LOCATION": "US East"}, "Set GOOGLE_CLOUD_LOCATION"),
        ("vertex:gemini-x", {"GOOGLE_CLOUD_PROJECT": "My Project"}, "GOOGLE_CLOUD_PROJECT must be"),
    ],
)
async def test_a_bad_setting_is_refused_by_name(cloud, setenv, name, env, words):
    setenv(env)
    with pytest.raises(ConfigError, match=words):
        resolve_model(name)


@pytest.mark.parametrize(
    ("extra", "module"), [("azure", "azure.identity"), ("bedrock", "botocore.exceptions"), ("vertex", "google.auth")]
)
async def test_a_missing_sdk_names_its_extra(cloud, setenv, monkeypatch, extra, module):
    setenv(ENTRA)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=f"extra `{extra}`"):
        resolve_model(f"{extra}:x")


@pytest.mark.parametrize(
    ("name", "dollars", "window"),
    [
        ("azure:gpt-5", 1.25, 400_000),
        (f"bedrock:{CLAUDE}", 3.3, 200_000),
        (f"bedrock:{CLAUDE.replace('us.', 'global.')}", 3, 200_000),
        ("vertex:claude-haiku-4-5@20251001", 1, 200_000),
    ],
)
async def test_a_clouds_model_has_its_price_and_window(cloud, name, dollars, window):
    assert priced(name, Usage(input_tokens=1_000), {}).cost == pytest.approx(dollars / 1_000)
    assert context_window(resolve_model(name)) == window


@pytest.mark.parametrize("name", ["vertex:gemini-2.5-pro", "vertex:google/gemini-2.5-pro"])
async def test_gemini_on_vertex_has_googles_price_and_its_window(cloud, name):
    usage = Usage(input_tokens=1_000)
    assert priced(name, usage, {}).cost == priced("gemini:gemini-2.5-pro", usage, {}).cost > 0
    assert context_window(resolve_model(name)) == 1_048_576
