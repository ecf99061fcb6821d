import pytest

from airwing.client import Client, ConfigError
from airwing.config import AutomationMode, ContextConfig, make_config
from airwing.config.dev import announce_dev, running_dev
from airwing.config.settings import check_spelling, load_settings
from airwing.stores.redis.address import Address, parse_address


def test_the_presets():
    pilot, copilot, navigator = map(make_config, AutomationMode)
    assert (pilot.tool_groups, pilot.working_tokens, pilot.enable_retrieval) == (("planning",), None, False)
    assert copilot == make_config() == ContextConfig()
    assert (copilot.tool_groups, copilot.working_tokens) == (("planning", "knowledge", "files", "memory"), 48_000)
    assert (navigator.tool_groups[4:], navigator.working_tokens) == (("workspace", "rewind", "delegation"), 24_000)


def test_the_environment_changes_a_preset_and_makes_a_new_mode(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRWING_MODES__PILOT__TOOL_GROUPS", "Planning, knowledge")
    monkeypatch.setenv("airwing_mode", "Night")
    dotenv = "AIRWING_MODES__NIGHT__TOOL_GROUPS=\r\nAIRWING_MODES__NIGHT__MAX_COST=2.5\r\nOTHER=1\r\n"
    (tmp_path / ".env").write_text(dotenv, encoding="utf-8-sig")
    assert make_config("PILOT").enable_retrieval and make_config("pilot").working_tokens is None
    night = make_config(max_steps=7)
    assert (night.mode, night.tool_groups, night.limits.max_cost, night.limits.max_steps) == ("night", (), 2.5, 7)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MODE", "copliot", "Did you mean 'copilot'"),
        ("MODES__PILTO__MAX_STEPS", "3", "Did you mean 'pilot'"),
        ("MODES__PILOT__TOOL_GROUP", "files", "Did you mean 'tool_groups'"),
        ("MODES__PILOT__MAX_STEPS", "0", "above 0"),
        ("MODES__PILOT__WORKING_TOKENS", "many", "AIRWING_MODES__PILOT__WORKING_TOKENS is not valid"),
        ("LEASE_SECONDS", "-1", "AIRWING_LEASE_SECONDS is not valid"),
        ("NAMESPACE", "a:b", "AIRWING_NAMESPACE is not valid"),
        ("PRICES", "{oops", "AIRWING_PRICES is not valid JSON"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value, words):
    monkeypatch.setenv(f"AIRWING_{name}", value)
    with pytest.raises(ConfigError, match=words):
        make_config()


def test_the_variables_that_kubernetes_adds_are_no_misspelling(monkeypatch):
    for name in ("SERVICE_HOST", "PORT", "REDIS_PORT", "REDIS_SERVICE_PORT", "PORT_8000_TCP"):
        monkeypatch.setenv(f"AIRWING_{name}", "x")
    check_spelling()
    monkeypatch.setenv("AIRWING_REDIS_ULR", "x")
    with pytest.raises(ConfigError, match="AIRWING_REDIS_URL"):
        check_spelling()


def test_secrets_are_not_shown():
    assert "hunter2" not in repr(load_settings(redis_url="redis://:hunter2@host", api_keys="hunter2,other"))


def test_nothing_connects_to_a_default_address():
    with pytest.raises(ConfigError, match="AIRWING_REDIS_URL"):
        Client()


def test_a_devs_address_counts_only_while_it_runs(tmp_path):
    with announce_dev(tmp_path, "unix:///somewhere"):
        assert running_dev(tmp_path) == "unix:///somewhere"
    (tmp_path / "dev.url").write_text("unix:///left-by-a-killed-dev")
    assert running_dev(tmp_path) is None


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("redis://host", Address(hosts=(("host", 6379),))),
        ("redis://me:p%40ss@[::1]:7000/2", Address(hosts=(("::1", 7000),), db=2, username="me", password="p@ss")),
        ("rediss://host", Address(hosts=(("host", 6379),), tls={"ssl_cert_reqs": "required"})),
        ("unix:///run/redis.sock?db=1", Address(path="/run/redis.sock", db=1)),
        ("sentinel://a,b:1/3?master=m", Address(hosts=(("a", 26379), ("b", 1)), db=3, master="m")),
    ],
)
def test_redis_urls(url, address):
    assert parse_address(url) == address


@pytest.mark.parametrize(
    "url", ["host:6379", "http://host", "redis://", "redis://:hunter2/x@host", "redis://:hunter2#@host", "sentinel://a"]
)
def test_a_bad_redis_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError, match="not valid") as caught:
        parse_address(url)
    assert "hunter2" not in str(caught.value)


def test_a_config_that_names_a_preset_has_its_settings():
    assert ContextConfig(mode=AutomationMode.PILOT) == make_config("pilot") != make_config("copilot")
    assert ContextConfig(mode="navigator", working_tokens=None).tool_groups == make_config("navigator").tool_groups
    with pytest.raises(ValueError, match="must be a Limits"):
        make_config("pilot", limits={"max_steps": 3})
