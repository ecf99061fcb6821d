"""`bedrock:MODEL`: Amazon Bedrock. Claude speaks Messages in AWS's event stream, and others OpenAI's protocols."""

from __future__ import annotations

import logging
import re
from base64 import b64decode
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from ...config.providers import Provider, check_url
from ...config.settings import WireProtocol
from ...records.errors import ConfigError
from ..http.codec import Json, parse
from ..http.endpoint import Endpoint, Headers
from ..http.signing import HttpRequest, Sign, Signer
from .endpoints import anthropic_version, first_set, import_extra, make_endpoint, with_version

VARIABLE_PREFIXES = ("AWS_", "ANTHROPIC_BEDROCK_")

_ADVICE = "Set AWS_BEARER_TOKEN_BEDROCK, or give the AWS SDK credentials: AWS_PROFILE, AWS_ACCESS_KEY_ID or a role."
_STATUS_OF = {"validationException": 400, "accessDeniedException": 403, "throttlingException": 429}
"""An error inside a stream has a name in place of a status. The others are the server's own failures."""


def endpoint(model: str) -> Endpoint:
    protocol = _protocol(model)
    region, runtime_url = _region_and_url()
    url_variable, url = first_set("ANTHROPIC_BEDROCK_BASE_URL" if protocol == "messages" else "AWS_BEDROCK_BASE_URL")
    if url:
        check_url(url_variable, url)
    else:
        url_variable = "AWS_REGION and AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
        url = runtime_url if protocol == "messages" else f"{runtime_url.rstrip('/')}/openai/v1"
    key_variable, key = first_set("AWS_BEARER_TOKEN_BEDROCK")
    provider = Provider(key_variable if key else "the AWS credentials, and their access to this model", url_variable)
    made = make_endpoint(provider, protocol, url, {"authorization": f"Bearer {key}"})
    if not key:
        service = "bedrock-mantle" if urlsplit(url).netloc.startswith("bedrock-mantle.") else "bedrock"
        made = replace(made, signer=Signer(lambda: _load_credentials(service, region), _ADVICE))
    if protocol != "messages":
        return made
    anthropic_version()  # imports the SDK here, and not during a job's first request
    path = f"model/{quote(model, safe=':')}/invoke-with-response-stream"
    return replace(made, path=path, rewrite=_rewrite, splitter=FrameSplitter)


def _protocol(model: str) -> WireProtocol:
    # The ARN of an application's profile or of provisioned throughput does not say whose model it is.
    if "anthropic." in model or (model.startswith("arn:") and "." not in model.rpartition("/")[2]):
        return "messages"
    return "responses" if re.search(r"openai\.gpt-\d", model) else "chat"


def _botocore(module: str) -> Any:
    return import_extra(f"botocore.{module}".rstrip("."), "bedrock", "'bedrock:' models need")


def _region_and_url() -> tuple[str, str]:
    """Read both from the AWS SDK's settings. An unsigned client looks for no credentials, so it uses no network."""
    errors = _botocore("exceptions")
    config = _botocore("config").Config(signature_version=_botocore("").UNSIGNED, defaults_mode="legacy")
    try:
        session = _botocore("session").Session()
        client = session.create_client("bedrock-runtime", first_set("AWS_REGION")[1] or None, config=config)
    except errors.NoRegionError:
        raise ConfigError("'bedrock:' models need a region. Set AWS_REGION.") from None
    except (errors.ProfileNotFound, errors.InvalidRegionError, errors.ConfigParseError) as error:
        raise ConfigError(f"The AWS settings are not valid: {error}") from None
    except (errors.BotoCoreError, ValueError) as error:  # its message may quote an address with a password
        raise ConfigError(
            f"The AWS settings are not valid ({type(error).__name__}). Check AWS_ENDPOINT_URL_BEDROCK_RUNTIME."
        ) from None
    client.close()
    return client.meta.region_name, check_url("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", client.meta.endpoint_url)


def _load_credentials(service: str, region: str) -> Sign:
    for name in ("botocore.auth", "botocore.parsers"):  # at DEBUG, these log session tokens
        if (logger := logging.getLogger(name)).level == logging.NOTSET:
            logger.setLevel(logging.INFO)
    session = _botocore("session").Session()
    session.set_config_variable("region", region)  # for assuming a role: botocore does not read AWS_REGION
    if (credentials := session.get_credentials()) is None:
        raise _botocore("exceptions").NoCredentialsError
    auth, requests = _botocore("auth"), _botocore("awsrequest")

    def sign(request: HttpRequest) -> HttpRequest:
        signed = requests.AWSRequest("POST", str(request.url), dict(request.headers), request.body)
        auth.SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(signed)
        return replace(request, headers={name.lower(): value for name, value in signed.headers.items()})

    return sign


def _rewrite(body: Json, headers: Headers) -> tuple[Json, Headers]:
    """Adapt a Messages request: Bedrock has the model and streaming in the path, the version and betas in the body."""
    body = with_version({key: body[key] for key in body if key not in ("model", "stream")}, "bedrock-2023-05-31")
    if betas := headers.get("anthropic-beta", "").replace(",", " ").split():
        body["anthropic_beta"] = list(dict.fromkeys([*(body.get("anthropic_beta") or ()), *betas]))
    return body, {name: value for name, value in headers.items() if name != "anthropic-beta"}


class FrameSplitter:
    """A parser of AWS's binary event stream, whose frames each hold one event of the Messages protocol."""

    def __init__(self) -> None:
        self._eventstream = _botocore("eventstream")
        self._frames = self._eventstream.EventStreamBuffer()

    def feed(self, data: bytes) -> list[Json]:
        self._frames.add_data(data)
        try:
            return [event for frame in self._frames if (event := _event(frame.headers, frame.payload))]
        except self._eventstream.ParserError as error:
            raise ValueError(f"not an AWS event stream: {error}") from None

    def close(self) -> list[Json]:
        return []


def _event(headers: dict[str, str], payload: bytes) -> Json | None:
    if headers.get(":message-type", "event") == "event":
        return parse(b64decode(parse(payload)["bytes"])) if headers.get(":event-type") == "chunk" else None
    name = headers.get(":exception-type") or headers.get(":error-code", "error")
    error: Json = parse(payload) if payload else {"message": headers.get(":error-message")}
    message = error.get("message") or error.get("Message") or error.get("originalMessage") or name
    status = _STATUS_OF.get(name[:1].lower() + name[1:], 500)
    return {"type": "error", "error": {"type": name, "message": message, "code": status}}
