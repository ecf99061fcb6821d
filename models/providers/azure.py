"""`azure:DEPLOYMENT`: Azure OpenAI, with a key or with Microsoft Entra ID."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ...config.providers import Provider, check_url
from ...config.settings import WireProtocol
from ...records.errors import ConfigError
from ..http.endpoint import Endpoint
from ..http.signing import Sign, Signer
from .endpoints import first_set, import_extra, make_endpoint

VARIABLE_PREFIXES = ("AZURE_", "OPENAI_API_VERSION", "IDENTITY_")
SCOPE = "https://cognitiveservices.azure.com/.default"

_FIRST_WITH_RESPONSES = "2025-03-01"
_ADVICE = "Set AZURE_OPENAI_API_KEY, or give DefaultAzureCredential an identity, as with `az login`."


def endpoint(deployment: str) -> Endpoint:
    """The endpoint, from the variables of OpenAI's Azure client. That client would send OpenAI's org and project."""
    url_variable, resource = first_set("AZURE_OPENAI_ENDPOINT")
    if not resource:
        raise ConfigError(f"'azure:' models need an address. Set {url_variable} to https://RESOURCE.openai.azure.com.")
    protocol, url = _address(check_url(url_variable, resource), deployment)
    key_variable, key = first_set("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")
    if key:
        headers = {"api-key": key} if key_variable.endswith("KEY") else {"authorization": f"Bearer {key}"}
        return make_endpoint(Provider(key_variable, url_variable), protocol, url, headers)
    identity = import_extra("azure.identity", "azure", "Without AZURE_OPENAI_API_KEY, 'azure:' models need")
    provider = Provider("that the Entra ID identity has the role Cognitive Services OpenAI User", url_variable)
    return replace(make_endpoint(provider, protocol, url, {}), signer=Signer(lambda: _load_token(identity), _ADVICE))


def _address(resource: str, deployment: str) -> tuple[WireProtocol, str]:
    # The portal also shows the address with a path, up to that of one deployment.
    root = re.sub(r"/openai(?:/(?:v1|deployments|responses)(?:/.*)?)?$", "", resource.partition("?")[0].rstrip("/"))
    variable, version = first_set("OPENAI_API_VERSION")
    if version in ("", "v1", "preview", "latest"):
        return "responses", f"{root}/openai/v1"
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(?:-preview)?", version):
        raise ConfigError(f"{variable} must be a version such as 2025-04-01-preview. Unset it to use Azure's v1 API.")
    if version < _FIRST_WITH_RESPONSES:
        return "chat", f"{root}/openai/deployments/{quote(deployment, safe='')}?api-version={version}"
    return "responses", f"{root}/openai?api-version={version}"


def _load_token(identity: Any) -> Sign:
    token = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), SCOPE)
    return lambda request: request.with_defaults({"authorization": f"Bearer {token()}"})
