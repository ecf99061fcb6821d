"""From a model's name to the model."""

from __future__ import annotations

import os
from functools import lru_cache

from ..records.errors import ConfigError, unknown
from .endpoints import PROVIDERS, endpoint_of
from .offline import OfflineModel
from .pool import close_models
from .protocol import Model

__all__ = ["close_models", "is_remote", "resolve_model"]


def resolve_model(model: str | Model, *, timeout: float = 300) -> Model:
    """The model called `provider:name`, or `offline`. An object that meets the Protocol is returned as it is.

    A call fails once the provider has sent nothing for `timeout` seconds. This function uses no network.
    """
    if not isinstance(model, str):
        if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "reply", None)):
            raise ConfigError(
                f"A model is a name such as 'openai:MODEL', or an object with `name` and `reply`; "
                f"this {type(model).__name__} is neither."
            )
        return model
    if model == "offline":
        return OfflineModel()
    provider, colon, name = model.partition(":")
    if colon and provider not in PROVIDERS:
        raise ConfigError(unknown("model provider", provider, PROVIDERS))
    if not name or name != name.strip() or not name.isprintable():
        raise ConfigError(
            f"{model!r:.80} names no model. Write 'offline' or PROVIDER:MODEL, with one of {', '.join(PROVIDERS)}."
        )
    return _remote(provider, name, timeout, tuple(map(os.environ.get, PROVIDERS[provider].variables)))


def is_remote(name: str) -> bool:
    """Whether this names a model of one of Airwing's providers. An application's own may have a colon too."""
    return name.partition(":")[0] in PROVIDERS


@lru_cache(maxsize=256)
def _remote(provider: str, name: str, timeout: float, _environment: tuple[str | None, ...]) -> Model:
    """`_environment` only keys the cache, so that a changed key or address takes effect."""
    endpoint = endpoint_of(provider)
    # Imported here, so that a process that calls no provider loads no HTTP client.
    from .anthropic_messages import MessagesModel
    from .chat_completions import ChatModel
    from .responses import ResponsesModel

    adapter = {"openai": ResponsesModel, "anthropic": MessagesModel}.get(provider, ChatModel)
    return adapter(provider, name, endpoint, timeout)
