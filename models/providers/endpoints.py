"""Each provider's `Endpoint`. The official SDKs work out the address and the headers from their own variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from ...config.providers import (
    PROVIDERS,
    Provider,
    compatible_address,
    given_url,
    named_provider,
    require_key,
    sendable_headers,
)
from ...config.settings import ProviderSettings, WireProtocol
from ...records.errors import ConfigError
from ..http.codec import Json
from ..http.endpoint import Endpoint
from ..http.signing import HttpRequest, Sign, Signer
from .profiles import SAMPLING


def endpoint_of(name: str) -> Endpoint:
    """The endpoint of one of `PROVIDERS`."""
    provider = PROVIDERS[name]
    if name != "anthropic":
        protocol = "responses" if name == "openai" else "chat"
        return make_endpoint(provider, protocol, *compatible_address(name, os.environ))
    url = given_url(provider, os.environ)
    if not (endpoint := _anthropic(provider)).signer:
        require_key(name, url, endpoint.headers)
    return endpoint


def named_endpoint(name: str, given: ProviderSettings) -> Endpoint:
    """An endpoint from `AIRWING_PROVIDERS`. It is sent its own key, and nothing from any SDK's variables."""
    provider, url, key = named_provider(name, given)
    if given.protocol != "messages":
        return make_endpoint(provider, given.protocol, url, {"authorization": f"Bearer {key}"})
    endpoint = make_endpoint(provider, "messages", url, {"x-api-key": key, "anthropic-version": anthropic_version()})
    # Servers document their address both with and without the /v1 that the protocol's path begins with.
    return replace(endpoint, path="messages") if urlsplit(url).path.rstrip("/").endswith("/v1") else endpoint


def make_endpoint(provider: Provider, protocol: WireProtocol, url: object, headers: Mapping[str, Any]) -> Endpoint:
    sent = sendable_headers(provider, headers)
    return Endpoint(str(url), sent, protocol, provider.key_variable, provider.url_variable)


def first_set(*variables: str) -> tuple[str, str]:
    """The name and value of the first of these variables that is not blank; or else the first name, and ""."""
    values = ((variable, os.environ.get(variable, "").strip()) for variable in variables)
    return next(((variable, value) for variable, value in values if value), (variables[0], ""))


def import_extra(module: str, extra: str, why: str) -> Any:
    """Import a module of a cloud's SDK. `why` begins the error message, and says what needs the module."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{why} Airwing's extra `{extra}` ({error}). Add [{extra}] to what you installed Airwing from, "
            f"as in `pip install '.[{extra}]'`."
        ) from None


@cache
def anthropic_version() -> str:
    """The version of the Messages protocol that Anthropic's SDK names, to Anthropic and to the clouds alike."""
    import anthropic

    with anthropic.Anthropic(api_key="unused", base_url="http://localhost") as sdk:
        return str(sdk.default_headers["anthropic-version"])


def with_version(body: Json, sampling_version: str) -> Json:
    """A Messages request for a cloud, which takes the version in the body. The SDK's version refuses a temperature."""
    return {"anthropic_version": sampling_version if body.keys() & SAMPLING else anthropic_version()} | body


def _anthropic(provider: Provider) -> Endpoint:
    import anthropic

    try:
        sdk = anthropic.Anthropic(max_retries=0)
    except anthropic.AnthropicError as error:
        raise ConfigError(f"Anthropic's credentials cannot be loaded: {error}") from None
    with sdk:
        endpoint = make_endpoint(provider, "messages", sdk.base_url, {**sdk.auth_headers, **sdk.default_headers})
        if sdk.custom_auth is None:
            return endpoint
    advice = "Check ANTHROPIC_PROFILE or the variables of workload identity, or set ANTHROPIC_API_KEY."
    return replace(endpoint, signer=Signer(_load_anthropic_credentials, advice))


def _load_anthropic_credentials() -> Sign:
    import anthropic
    import httpx2

    sdk = anthropic.Anthropic(max_retries=0)

    def sign(request: HttpRequest) -> HttpRequest:
        if (auth := sdk.custom_auth) is None:
            raise ConfigError("Anthropic's credentials are gone. Set ANTHROPIC_API_KEY.")
        signed = next(auth.sync_auth_flow(httpx2.Request("GET", sdk.base_url, headers=request.headers)))
        return replace(request, headers=dict(signed.headers))

    return sign
