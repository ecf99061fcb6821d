"""Hooks that could never work are refused when they are defined or loaded."""

import pytest

from airwing.client import ConfigError
from airwing.workers import Agent, Redact
from support.hooks import CARDS, hook


@pytest.mark.parametrize(
    ("hooks", "error"),
    [
        (CARDS, "as a list"),
        ([Redact], r"Give an instance: Redact\(\)"),
        ([print], "subclass of airwing.workers.Hook"),
        ([hook(on_inputs=lambda ctx, text, source: text)], "Did you mean on_input"),
        ([hook(on_input=lambda text: text)], r"def on_input\(self, ctx, text, source\)"),
        ([hook(around_call=lambda ctx, call, proceed: proceed(call))], "async def around_call"),
    ],
)
def test_a_hook_that_would_never_run_is_refused(hooks, error):
    with pytest.raises(ConfigError, match=error):
        Agent("a", hooks=hooks)


@pytest.mark.parametrize("path", ["nowhere.Guard", "json.nothing", "json.dumps", "airwing.workers.Redact"])
def test_a_modes_hook_that_cannot_be_loaded_is_named(monkeypatch, path):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__HOOKS", path)
    with pytest.raises(ConfigError, match="AIRWING_MODES__COPILOT__HOOKS"):
        Agent("a", model="offline").run("Go.")


@pytest.mark.parametrize("patterns", [[], ["("], ["a*"], [b"a"], {"x": None}])
def test_redact_refuses_patterns_that_cannot_work(patterns):
    with pytest.raises(ConfigError, match="Redact"):
        Redact(patterns)
