"""`AIRWING_PROVIDERS__<NAME>__*` makes `name:MODEL` a model."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from airwing.cli.app import app
from airwing.config.prices import priced
from airwing.config.providers import PROVIDERS
from airwing.config.settings import BUILT_IN_PROVIDERS, Settings, load_settings
from airwing.models import ModelError, Usage, resolve_model
from airwing.models.resolve import _CLOUDS, is_remote
from airwing.records import ConfigError, Limits
from airwing.testing import AsyncInMemoryClient, InMemoryClient
from airwing.workers import Agent
from support.model_server import KEY, Call, HttpError
from support.model_server.asking import ask

PROTOCOLS = ("chat", "responses", "messages")
OWN_KEY = "own-key-0123456789"


@pytest.fixture
def name_endpoint(server, monkeypatch):
    def name(endpoint="MY_LAB", **fields):
        given = {"protocol": "chat", "base_url": f"{server.url}/v1", "api_key": OWN_KEY} | fields
        for field, value in given.items():
            if value is not None:
                monkeypatch.setenv(f"AIRWING_PROVIDERS__{endpoint}__{field.upper()}", value)

    server.key = OWN_KEY
    return name


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_job_runs_on_a_named_endpoint(server, name_endpoint, protocol):
    name_endpoint(protocol=protocol)
    server.reply = [Call("double", {"n": 21}), "42"]
    async with AsyncInMemoryClient([Agent("sums", tools=[double], model="my_lab:org/m:8b")]) as client:
        result = await (await client.submit("Double 21.", agent="sums")).result()
    assert result.output == "42"
    assert [(request.protocol, request.model) for request in server.requests] == [(protocol, "org/m:8b")] * 2


def test_a_cost_limit_does_not_read_the_settings_again_at_each_step(server, name_endpoint, monkeypatch):
    name_endpoint()
    Path(".env").write_text('AIRWING_PRICES={"my_lab:m": {"input": 1, "output": 1}}')  # so no read is cached
    read, reads = Settings.__init__, []
    monkeypatch.setattr(Settings, "__init__", lambda self, **given: reads.append(read(self, **given)))

    def count_reads():
        """Count the reads of the settings."""
        return len(reads)

    server.reply = [Call("count_reads", {}), Call("count_reads", {}), "Done."]
    with InMemoryClient([Agent("a", tools=[count_reads], model="my_lab:m")]) as client:
        (job := client.submit("Go.", agent="a", limits=Limits(max_cost=1))).result(60)
        first, second = (int(event.content) for event in job.events() if event.type == "call_finished")
    assert 0 < first == second


def test_a_named_endpoint_is_a_fallback_and_has_a_rate_limit(server, name_endpoint, monkeypatch):
    name_endpoint("ONE")
    name_endpoint("TWO", protocol="messages", base_url=server.url)
    monkeypatch.setenv("AIRWING_FALLBACK_MODEL", "two:m")
    monkeypatch.setenv("AIRWING_RATE_LIMITS", '{"two:m": {"requests_per_minute": 6000}}')
    server.reply = [HttpError(500), "Hello."]
    assert Agent("a", model="one:m").run("Hi.").output == "Hello."
    assert [request.protocol for request in server.requests] == ["chat", "messages"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_it_is_sent_no_other_providers_key(server, name_endpoint, monkeypatch, protocol):
    for variable in ("OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "private")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "x-team: private")
    name_endpoint("OTHER")
    name_endpoint(protocol=protocol, api_key="")
    server.key = None
    await ask(resolve_model("my_lab:m"))
    sent = str(server.requests[0].headers)
    assert not [word for word in (KEY, OWN_KEY, "private", "authorization", "api-key") if word in sent]


@pytest.mark.parametrize("key", ["12345678", "null", '{"a": 1}', f"{OWN_KEY}\n"])
async def test_a_key_is_sent_as_it_was_written(server, name_endpoint, key):
    name_endpoint(api_key=key, protocol="Chat")
    server.key = key.strip()
    assert (await ask(resolve_model("MY_LAB:m"))).content == "ok"


async def test_a_refused_key_is_named_but_not_shown(name_endpoint):
    name_endpoint(api_key="hunter2hunter2")
    with pytest.raises(ModelError, match="AIRWING_PROVIDERS__MY_LAB__API_KEY") as raised:
        await ask(resolve_model("my_lab:m"))
    assert "hunter2" not in str(raised.value)


async def test_it_can_be_named_in_dotenv_alone(server):
    lines = ["PROTOCOL=chat", f"BASE_URL={server.url}/v1", f"API_KEY={KEY}"]
    Path(".env").write_text("".join(f"AIRWING_PROVIDERS__LAB__{line}\n" for line in lines))  # noqa: ASYNC240
    assert (await ask(resolve_model("lab:m"))).content == "ok"
    named = load_settings().providers
    assert is_remote("lab:m", named) and not is_remote("mine:m", named)


@pytest.mark.parametrize(
    ("endpoint", "fields", "words"),
    [
        ("LAB", {"protocol": "openai"}, "LAB__PROTOCOL is not valid.*'chat', 'responses' or 'messages'"),
        ("LAB", {"protocol": None}, "LAB__PROTOCOL is not set"),
        ("LAB", {"base_url": None}, "LAB__BASE_URL is not set"),
        ("LAB", {"base_url": "localhost:8080"}, "LAB__BASE_URL is not valid.*URL"),
        ("LAB", {"base_url": "http://me:hunter2@localhost"}, "no password"),
        ("LAB", {"base_url": None, "baseurl": "http://localhost"}, "Did you mean 'base_url'"),
        ("LAB", {"api_key": "hunter2\nx"}, "LAB__API_KEY is not valid"),
        ("OPENAI", {}, "'openai' is built in"),
        ("A:B", {}, "provider's name"),
    ],
)
async def test_a_bad_value_is_refused_by_name(name_endpoint, endpoint, fields, words):
    name_endpoint(endpoint, **fields)
    with pytest.raises(ConfigError, match=words) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


async def test_a_misspelt_name_is_pointed_to_the_endpoint(name_endpoint):
    name_endpoint()
    with pytest.raises(ConfigError, match="Did you mean 'my_lab'"):
        resolve_model("mylab:m")


def test_every_built_in_providers_name_is_reserved():
    assert sorted(BUILT_IN_PROVIDERS) == sorted([*PROVIDERS, *_CLOUDS])


async def test_its_price_is_that_of_the_seller_at_its_address(name_endpoint):
    name_endpoint("FAST", base_url="https://api.groq.com/openai/v1")  # only looked up in the table
    name_endpoint("GATE")
    usage, names = (
        Usage(input_tokens=1_000_000),
        ["fast:llama-3.3-70b-versatile", "gate:gpt-4o", "gate:own", "no:gpt-4o"],
    )
    assert [priced(name, usage, {}).cost for name in names] == [0.59, 2.5, None, None]


async def test_config_shows_it_without_its_secrets(server, name_endpoint):
    name_endpoint(api_key="short")
    name_endpoint("GATE", base_url="https://gate.example/hunter2/v1?code=hunter2")
    text, data = (CliRunner().invoke(app, ["config", *options]).stdout for options in ([], ["--json"]))
    assert "AIRWING_PROVIDERS__MY_LAB__API_KEY=***" in text
    shown = json.loads(data)["settings"]["providers"]["my_lab"]
    assert shown == {"protocol": "chat", "base_url": f"{server.url}/v1", "api_key": "***"}
    assert not [word for word in ("short", OWN_KEY, "hunter2") if word in text + data]
