"""Where each provider is, and the headers that it wants. The official SDKs work these out from their own variables."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ..records.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Provider:
    key_variable: str
    url_variable: str
    preset_url: str = ""
    other_variables: tuple[str, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.key_variable, self.url_variable, *self.other_variables)


_OPENAI = Provider("OPENAI_API_KEY", "OPENAI_BASE_URL", "", ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID"))
PROVIDERS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "anthropic": Provider("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE")),
    "gemini": Provider("GEMINI_API_KEY", "GEMINI_BASE_URL", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "ollama": Provider("OLLAMA_API_KEY", "OLLAMA_BASE_URL", "http://localhost:11434/v1"),
    "openrouter": Provider("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """With names in lower case."""
    sign: Callable[[], Mapping[str, str]] | None = None
    """For credentials that expire: gives the headers for one request, and may block to renew a token."""


def endpoint_of(name: str) -> Endpoint:
    provider = PROVIDERS[name]
    url = os.environ.get(provider.url_variable)
    if url is not None:
        _check_url(provider.url_variable, url)
    if provider.preset_url:
        # Not through OpenAI's SDK, which would add OpenAI's key, organisation and custom headers.
        key = os.environ.get(provider.key_variable, "").strip()
        endpoint = _endpoint(url or provider.preset_url, {"authorization": f"Bearer {key}"})
    else:
        endpoint = _anthropic() if name == "anthropic" else _openai()
    for header, value in endpoint.headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The {header} header cannot be sent. Check {provider.key_variable} for stray characters."
            )
    keyed = endpoint.sign or endpoint.headers.keys() & {"authorization", "x-api-key", "api-key"}
    if not keyed and not url and name != "ollama":  # a server of one's own may need no key
        raise ConfigError(f"'{name}:' models need a key. Set {provider.key_variable}.")
    return endpoint


def _check_url(variable: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        sound = False
    if not sound or not url.isprintable():
        raise ConfigError(
            f"{variable} must be a URL such as http://localhost:8080, with no password. Mend or unset it."
        )


def _endpoint(url: object, headers: Mapping[str, Any], sign: Callable[[], Mapping[str, str]] | None = None) -> Endpoint:
    # An SDK marks a header to leave out with an object. A key read from a file often ends in a newline.
    given = {name.lower(): value.strip() for name, value in headers.items() if isinstance(value, str)}
    sent = {name: value for name, value in given.items() if value not in ("", "Bearer")}
    return Endpoint(str(url), {**sent, "content-type": "application/json"}, sign)


def _openai() -> Endpoint:
    import openai

    # A blank in place of a missing key keeps the SDK from raising, and is dropped from the headers.
    with openai.OpenAI(api_key=os.environ.get("OPENAI_API_KEY") or " ", max_retries=0) as sdk:
        return _endpoint(sdk.base_url, {**sdk.auth_headers, **sdk.default_headers})


def _anthropic() -> Endpoint:
    import anthropic
    import httpx2

    try:
        sdk = anthropic.Anthropic(max_retries=0)
    except anthropic.AnthropicError as error:
        raise ConfigError(f"Anthropic's credentials cannot be loaded: {error}") from None
    plain = _endpoint(sdk.base_url, {**sdk.auth_headers, **sdk.default_headers})
    if (auth := sdk.custom_auth) is None:
        sdk.close()
        return plain

    def sign() -> Mapping[str, str]:
        signed = next(auth.sync_auth_flow(httpx2.Request("GET", sdk.base_url, headers=plain.headers)))
        return dict(signed.headers)

    return Endpoint(plain.base_url, plain.headers, sign)
