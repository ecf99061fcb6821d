"""The variables of each provider, and the address and headers that they give. Chat and embedding models share them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..records import ConfigError
from .settings import PREFIX, URL_RULE, ProviderSettings, is_http_url


@dataclass(frozen=True, slots=True)
class Provider:
    """The variables that configure a provider. Errors name the first two."""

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


def compatible_address(name: str, variables: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The base URL and the headers of one of `PROVIDERS` that speaks OpenAI's protocols."""
    provider = PROVIDERS[name]
    given, key = given_url(provider, variables), variables.get(provider.key_variable, "").strip()
    if provider.preset_url:
        # Not through OpenAI's SDK, which would add OpenAI's key, organisation and custom headers.
        url, headers = given or provider.preset_url, {"authorization": f"Bearer {key}"}
    else:
        url, headers = _openai_address(given, key, variables)
    require_key(name, given, sent := sendable_headers(provider, headers))
    return url, sent


def named_provider(name: str, given: ProviderSettings) -> tuple[Provider, str, str]:
    """The variables, the base URL and the key of an endpoint in `AIRWING_PROVIDERS`."""
    where, key = f"{PREFIX}PROVIDERS__{name.upper()}__", given.api_key.get_secret_value() if given.api_key else ""
    return Provider(f"{where}API_KEY", f"{where}BASE_URL"), given.base_url.get_secret_value(), key


def given_url(provider: Provider, variables: Mapping[str, str]) -> str | None:
    url = variables.get(provider.url_variable)
    return None if url is None else check_url(provider.url_variable, url)


def check_url(variable: str, url: str) -> str:
    if not is_http_url(url):
        raise ConfigError(f"{variable} must be {URL_RULE}. Fix or unset it.")
    return url


def require_key(name: str, url: str | None, headers: Mapping[str, str]) -> None:
    """A server of one's own may need no key."""
    if not url and name != "ollama" and not headers.keys() & {"authorization", "x-api-key", "api-key"}:
        raise ConfigError(f"'{name}:' models need a key. Set {PROVIDERS[name].key_variable}.")


def sendable_headers(provider: Provider, headers: Mapping[str, Any]) -> dict[str, str]:
    """The headers of a JSON request, with their names in lower case."""
    # An SDK marks a header to leave out with an object. A key read from a file often ends in a newline.
    given = {name.lower(): value.strip() for name, value in headers.items() if isinstance(value, str)}
    sent = {name: value for name, value in given.items() if value not in ("", "Bearer")}
    for header, value in sent.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The {header} header cannot be sent. Check {provider.key_variable} for stray characters."
            )
    return sent | {"content-type": "application/json"}


def _openai_address(url: str | None, key: str, variables: Mapping[str, str]) -> tuple[str, Mapping[str, Any]]:
    import openai

    organization, project = map(variables.get, _OPENAI.other_variables)
    # A blank in place of a missing key keeps the SDK from raising, and is dropped from the headers.
    with openai.OpenAI(api_key=key or " ", base_url=url, organization=organization, project=project) as sdk:
        return str(sdk.base_url), {**sdk.auth_headers, **sdk.default_headers}
