"""A model on a server that speaks OpenAI's embeddings protocol."""

from __future__ import annotations

import base64
import json
import logging
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import httpx2
import numpy as np

from ....config.providers import PROVIDERS, compatible_address, named_provider, sendable_headers
from ....config.settings import ProviderSettings
from ....records.provider_errors import MAX_ERROR_BYTES, ProviderError, scrub, secrets_in
from .adapter import PROBE, Purpose
from .background import THREAD_NAME, Background
from .errors import Busy, EmbedderUnavailable, Refused, timed_out
from .names import ModelName

CONNECT_SECONDS = 5
MAX_RESPONSE_BYTES = 32 << 20

# llama.cpp and text-embeddings-inference have wordings that no chat model uses. The first sends it with a 500.
_TOO_LARGE = re.compile(r"too (?:large|long)|batch size", re.I)

# httpx logs each URL, and some gateways carry a token in theirs.
logging.getLogger("httpx2").addFilter(lambda _: threading.current_thread().name != THREAD_NAME)


class Reply(NamedTuple):
    """A server's vectors, in the order of the texts, and the tokens that it counted if it did."""

    rows: list[object]
    tokens: int | None


class RemoteModel:
    """Sends one model's requests. `Metered` paces and counts them."""

    def __init__(self, model: ModelName, named: ProviderSettings | None, variables: Mapping[str, str]) -> None:
        if named:
            self._provider, url, key = named_provider(model.provider, named)
            self._headers = sendable_headers(self._provider, {"authorization": f"Bearer {key}"})
        else:
            self._provider = PROVIDERS[model.provider]
            url, self._headers = compatible_address(model.provider, variables)
        base, mark, query = url.partition("?")
        self._url, self._name = httpx2.URL(f"{base.rstrip('/')}/embeddings{mark}{query.rstrip('/')}"), model.name
        parts = re.split(r"[/?&=]", self._url.raw_path.decode())
        self._secrets = [*secrets_in(self._headers), *(part for part in parts if len(part) > len("embeddings"))]
        self._client = httpx2.Client(follow_redirects=False)  # a redirect would leak the key
        self._base64 = True

    def send(self, texts: Sequence[str], purpose: Purpose) -> Reply:
        packed = self._base64  # a quarter of the bytes, and no floats to parse
        try:
            return self._send(texts, packed, purpose.call_seconds)
        except Refused as error:
            if not (packed and error.permanent and (PROBE in texts or re.search("base64|encoding", error.detail))):
                raise
        reply = self._send(texts, False, purpose.call_seconds)
        self._base64 = False
        return reply

    def _send(self, texts: Sequence[str], packed: bool, seconds: float) -> Reply:
        body = {"model": self._name, "input": list(texts)} | ({"encoding_format": "base64"} if packed else {})
        call = Background(lambda: self._post(json.dumps(body).encode(), seconds))  # httpx has no limit on a whole call
        if not call.ends_within(seconds):
            raise timed_out(seconds)
        if error := call.future.exception():
            raise self._connection_failure(error, seconds)  # not chained: the original holds the request's headers
        response, content = call.future.result()
        if response.status_code >= 300:
            raise self._failure(content, response.status_code, response.headers, PROBE in texts)
        try:
            if (parsed := json.loads(content)).get("error") and not parsed.get("data"):  # gateways send these with 200
                raise self._failure(content, None, response.headers, PROBE in texts)
            return _read(parsed)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            advice = f"Check that {self._provider.url_variable} is an OpenAI-compatible address, usually ending in /v1."
            raise Refused("The embedding server's reply holds no embeddings.", permanent=True, detail=advice) from None

    def _post(self, body: bytes, seconds: float) -> tuple[httpx2.Response, bytes]:
        timeout = httpx2.Timeout(seconds, connect=CONNECT_SECONDS)
        request = self._client.build_request("POST", self._url, content=body, headers=self._headers, timeout=timeout)
        try:
            response = self._client.send(request, stream=True)
        except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):  # closed just as it was reused
            response = self._client.send(request, stream=True)
        try:
            content = bytearray()
            for piece in response.iter_bytes():
                content += piece
                if len(content) > MAX_RESPONSE_BYTES:
                    raise ValueError(f"its response is over {MAX_RESPONSE_BYTES:,} bytes")
            return response, bytes(content)
        finally:
            response.close()

    def _connection_failure(self, error: BaseException, seconds: float) -> EmbedderUnavailable:
        if isinstance(error, httpx2.ReadTimeout | httpx2.WriteTimeout):
            return timed_out(seconds)
        cause = scrub(str(error) or type(error).__name__, self._secrets).rstrip(".")
        detail = f"{self._url.scheme}://{self._url.netloc.decode()}: {cause}. Check {self._provider.url_variable}."
        return EmbedderUnavailable("The embedding server cannot be reached.", detail=detail)

    def _failure(
        self, content: bytes, status: int | None, headers: Mapping[str, str], probing: bool
    ) -> EmbedderUnavailable:
        body, provider = content[:MAX_ERROR_BYTES].decode(errors="replace"), self._provider
        error = ProviderError(body, status, headers).explain(self._name, provider.key_variable, self._secrets)
        kind, detail = error.kind, f"HTTP {status or 200}: {error.detail.rstrip('.')}."
        if status and (status < 400 or status in (405, 501)):
            kind = "not_found"
        if permanent := {
            "auth": ("The embedding server refused the key.", f"Check {provider.key_variable}."),
            "quota": ("The embedding account has no quota left.", "Check its credit and spending limits."),
            "not_found": ("The embedding model was not found.", f"Check its name and {provider.url_variable}."),
        }.get(kind):
            return EmbedderUnavailable(permanent[0], permanent=True, detail=f"{detail} {permanent[1]}", kind=kind)
        if kind == "rate_limited":
            message = "The embedding model is rate limited."
            return Busy(message, retry_after=error.retry_after, detail=detail, kind=kind)
        if kind != "transient" or (status == 500 and _TOO_LARGE.search(error.detail)):
            return Refused("The embedding server refused the request.", permanent=True, detail=detail, kind="rejected")
        if status == 500 and error.retry_after is None and not probing:  # some servers fail like this on one text
            return Refused("The embedding server failed.", detail=detail)
        return Busy("The embedding server failed.", retry_after=error.retry_after, detail=detail)


def _read(body: dict[str, Any]) -> Reply:
    items: list[dict[str, Any]] = body["data"]
    indexes: list[int] = [item.get("index") or 0 for item in items]  # Gemini leaves out a zero
    if any(indexes) and sorted(indexes) != list(range(len(items))):
        raise ValueError("the indexes do not match the texts")
    vectors = (item["embedding"] for item in sorted(items, key=lambda item: item.get("index") or 0))
    rows = [np.frombuffer(base64.b64decode(row), "<f4") if isinstance(row, str) else row for row in vectors]
    usage: dict[str, Any] = body.get("usage") or {}
    tokens = usage.get("prompt_tokens") or usage.get("total_tokens")
    return Reply(list(rows), tokens if type(tokens) is int and 0 < tokens < 10**9 else None)
