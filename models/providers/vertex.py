"""`vertex:MODEL`: Google's Vertex AI. Claude speaks Messages, and Gemini and the other models Chat Completions."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from ...config.providers import Provider, check_url
from ...records.errors import ConfigError
from ..http.codec import Json
from ..http.endpoint import Endpoint, Headers
from ..http.signing import HttpRequest, Sign, Signer
from .endpoints import anthropic_version, first_set, import_extra, make_endpoint, with_version

VARIABLE_PREFIXES = ("GOOGLE_", "GCLOUD_", "CLOUD_ML_", "CLOUDSDK_", "ANTHROPIC_VERTEX_")
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
TOKEN_SECONDS = 20
"""The timeout for each request to Google's token service. Its SDK would wait two minutes."""

_ADVICE = "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
_PROJECT_PLACEHOLDER = "_"
"""Stands in the path for the project of the credentials, which is known only once they are loaded."""
_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def endpoint(model: str) -> Endpoint:
    auth = import_extra("google.auth", "vertex", "'vertex:' models need")
    requests = import_extra("google.auth.transport.requests", "vertex", "'vertex:' models need")
    claude = model.startswith("claude")

    def setting(anthropic: str, google: str) -> tuple[str, str]:
        """Each maker's SDK has variables of its own. Those of the model's maker come first."""
        return first_set(anthropic, google) if claude else first_set(google, anthropic)

    region_variable, region = setting("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError(f"'vertex:' models need a region. Set {region_variable} to one such as global or us-east5.")
    project_variable, project = setting("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if project and not re.fullmatch(r"[A-Za-z0-9][\w.:-]*", project, re.ASCII):
        raise ConfigError(f"{project_variable} must be the ID of a Google Cloud project.")
    url_variable, url = setting("ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
    if not url:
        url_variable, url = region_variable, f"https://{_HOSTS.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
    elif url_variable == "GOOGLE_VERTEX_BASE_URL" and not re.search(r"/v\d\w*/?$", url):
        url = f"{url.rstrip('/')}/v1"  # Google's SDK adds the version to its base URL, and Anthropic's does not

    provider = Provider("the Google credentials, and their role Vertex AI User in the project", url_variable)
    made = make_endpoint(provider, "messages" if claude else "chat", check_url(url_variable, url), {})
    made = replace(made, signer=Signer(lambda: _load_credentials(auth, requests, project_variable), _ADVICE))
    place = f"projects/{project or _PROJECT_PLACEHOLDER}/locations/{region}"
    if not claude:
        return replace(made, path=f"{place}/endpoints/openapi/chat/completions", rewrite=_with_publisher)
    anthropic_version()  # imports the SDK here, and not during a job's first request
    path = f"{place}/publishers/anthropic/models/{quote(model, safe='@')}:streamRawPredict"
    return replace(made, path=path, rewrite=_without_model)


def _with_publisher(body: Json, headers: Headers) -> tuple[Json, Headers]:
    return body if "/" in body["model"] else body | {"model": f"google/{body['model']}"}, headers


def _without_model(body: Json, headers: Headers) -> tuple[Json, Headers]:
    return with_version({key: body[key] for key in body if key != "model"}, "vertex-2023-10-16"), headers


def _load_credentials(auth: Any, requests: Any, project_variable: str) -> Sign:
    http = requests.Request()
    credentials, project = auth.default(scopes=[SCOPE], request=http)

    def sign(request: HttpRequest) -> HttpRequest:
        if (unknown := f"/projects/{_PROJECT_PLACEHOLDER}/") in (path := request.url.raw_path):
            if not project:
                raise ConfigError(f"Its credentials name no project. Set {project_variable}.")
            path = path.replace(unknown, f"/projects/{quote(project, safe=':')}/")
            request = replace(request, url=request.url.with_path(path, encoded=True))
        if not credentials.valid:
            credentials.refresh(partial(http, timeout=TOKEN_SECONDS))
        headers: Headers = {}
        credentials.apply(headers)  # the token, and the project that is billed for quota
        return request.with_defaults(headers)

    return sign
