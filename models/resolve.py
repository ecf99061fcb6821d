"""Resolves a name such as `openai:MODEL` to a `Model`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache

from ..config.providers import PROVIDERS
from ..config.settings import BUILT_IN_PROVIDERS, ProviderSettings, load_settings
from ..records.errors import ConfigError, unknown
from .offline.model import OfflineModel
from .protocol import Model
from .providers import azure, bedrock, vertex
from .providers.endpoints import endpoint_of, named_endpoint

_CLOUDS = {"azure": azure, "bedrock": bedrock, "vertex": vertex}


def resolve_model(model: str | Model, *, timeout: float = 300) -> Model:
    """The model called `provider:name`, or `offline`. An object that meets the Protocol is returned as it is.

    A call fails once the provider has sent nothing for `timeout` seconds. This function uses no network.
    """
    return resolve_among(model, _named_endpoints(model) if isinstance(model, str) else {}, timeout)


def resolve_among(model: str | Model, named: Mapping[str, ProviderSettings], timeout: float) -> Model:
    """`resolve_model`, for a caller that has already read the named endpoints from the settings."""
    if not isinstance(model, str):
        if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "reply", None)):
            raise ConfigError(
                f"A model is a name such as 'openai:MODEL', or an object with `name` and `reply`; "
                f"this {type(model).__name__} is neither."
            )
        return model
    if model == "offline":
        return OfflineModel()
    (provider, colon, name), known = model.partition(":"), (*BUILT_IN_PROVIDERS, *named)
    if provider.lower() in named:  # as in the variable's name, case is ignored
        provider = provider.lower()
    if colon and provider not in known:
        raise ConfigError(f"{unknown('model provider', provider, known)} AIRWING_PROVIDERS can name other endpoints.")
    if not name or name != name.strip() or not name.isprintable():
        raise ConfigError(
            f"{model!r:.80} names no model. Write 'offline' or PROVIDER:MODEL, with one of {', '.join(known)}."
        )
    return _remote(provider, name, timeout, named.get(provider), _environment(provider))


def is_remote(name: str, named: Mapping[str, ProviderSettings]) -> bool:
    """Whether this names a model of a built-in provider or a named endpoint. A custom model's name may have a colon."""
    provider = name.partition(":")[0]
    return provider in BUILT_IN_PROVIDERS or provider in named


def _named_endpoints(model: str) -> Mapping[str, ProviderSettings]:
    """The endpoints in `AIRWING_PROVIDERS`. The settings are read only if `model` could name one of them."""
    provider, colon, _ = model.partition(":")
    return load_settings().providers if colon and provider not in BUILT_IN_PROVIDERS else {}


def _environment(provider: str) -> tuple[object, ...]:
    if cloud := _CLOUDS.get(provider):
        return tuple(
            (name, os.environ.get(name)) for name in list(os.environ) if name.startswith(cloud.VARIABLE_PREFIXES)
        )
    return tuple(map(os.environ.get, PROVIDERS[provider].variables)) if provider in PROVIDERS else ()


@lru_cache(maxsize=256)
def _remote(provider: str, name: str, timeout: float, named: ProviderSettings | None, _variables: object) -> Model:
    """The cached adapter. `_variables` only keys the cache, so that a changed key or address takes effect."""
    if named:
        endpoint = named_endpoint(provider, named)
    else:
        endpoint = _CLOUDS[provider].endpoint(name) if provider in _CLOUDS else endpoint_of(provider)
    # Imported here, so that a process that calls no provider loads no HTTP client.
    from .providers.anthropic_messages import MessagesModel
    from .providers.chat_completions import ChatModel
    from .providers.responses import ResponsesModel

    adapter = {"chat": ChatModel, "responses": ResponsesModel, "messages": MessagesModel}[endpoint.protocol]
    return adapter(provider, name, endpoint, timeout)
