"""One signed HTTP request to an endpoint, and what its answer means."""

from __future__ import annotations

import asyncio
import os
import random
import ssl
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import unquote_to_bytes

import aiohttp
from standardwebhooks import Webhook
from yarl import URL

from ....config.settings import WebhookSettings
from ....models.http import pool
from ....models.http.transport import proxy_for
from ....records.bounds import is_count
from ....stores.redis.webhooks import Attempt, Outcome

MAX_BACKOFF_SECONDS = 3_600
MAX_RESPONSE_BYTES = 64 << 10
_JITTER = 0.1


class Sender:
    """Posts deliveries to one endpoint. Its errors quote neither the URL nor the response, which may hold a token."""

    def __init__(self, endpoint: WebhookSettings) -> None:
        given = endpoint.url.get_secret_value()
        url = URL(given, encoded=given.isascii())  # as it was typed, since its query may be signed
        self._endpoint, self._url = endpoint, url.with_user(None)
        self._headers = {"content-type": "application/json", "user-agent": "airwing"}
        if url.raw_user or url.raw_password:  # aiohttp would encode them in Latin-1, and fail on other letters
            credentials = unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}")
            self._headers["authorization"] = f"Basic {b64encode(credentials).decode()}"
        self._proxy = proxy_for(self._url)
        self._signers = [Webhook(secret.get_secret_value()) for secret in endpoint.secret]

    async def send(self, attempt: Attempt) -> Outcome:
        if self._endpoint.tenant not in (None, attempt.tenant):  # a worker with another TENANT stored it
            return self._failure(attempt, "Not sent, since the job is not of the endpoint's TENANT.")
        response = None
        try:
            async with asyncio.timeout(self._endpoint.timeout), await self._post(attempt) as response:
                with suppress(asyncio.IncompleteReadError):  # a body that is read to its end frees the connection
                    await response.content.readexactly(MAX_RESPONSE_BYTES)
        except Exception as error:
            if response is None:  # otherwise the status has decided, whatever became of the body
                through = " The request went to the environment's proxy. NO_PROXY bypasses it." if self._proxy else ""
                return self._failure(attempt, self._describe(error) + through)
        if 200 <= response.status < 300:
            return Outcome(attempt)
        hint = " Redirects are not followed." if 300 <= response.status < 400 else ""
        asked = response.headers.get("Retry-After")
        return self._failure(attempt, f"HTTP {response.status}.{hint}", int(asked) if is_count(asked) else 0)

    async def _post(self, attempt: Attempt) -> aiohttp.ClientResponse:
        now = datetime.now(UTC)
        headers = self._headers | {
            "webhook-id": attempt.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(attempt.id, now, attempt.body) for signer in self._signers),
        }
        return await (await pool.session()).post(
            self._url,
            data=attempt.body,
            headers=headers,
            proxy=self._proxy,
            allow_redirects=False,
            auto_decompress=False,
        )

    def _failure(self, attempt: Attempt, error: str, at_least: float = 0) -> Outcome:
        backoff = self._endpoint.backoff_seconds * 2 ** min(attempt.number - 1, 30) * random.uniform(1, 1 + _JITTER)
        return Outcome(attempt, error, min(max(backoff, at_least), MAX_BACKOFF_SECONDS))

    def _describe(self, error: Exception) -> str:
        match error:
            case TimeoutError():
                return f"No answer within {self._endpoint.timeout:g} seconds."
            case aiohttp.ClientConnectorCertificateError():
                return "The server's certificate was refused. SSL_CERT_FILE names your own certificates."
            case aiohttp.ClientSSLError() | aiohttp.ClientOSError(__cause__=ssl.SSLError()):  # its errno is OpenSSL's
                return "The TLS handshake failed."
            case aiohttp.ClientHttpProxyError():
                return f"The proxy answered HTTP {error.status}."
            case aiohttp.ClientConnectorDNSError():
                return "The server's name could not be resolved."
            case OSError(errno=int(number)):
                return f"{os.strerror(number)}."
            case aiohttp.ClientConnectorError():
                return "No connection could be made."
            case aiohttp.ClientConnectionError():
                return "The server closed the connection without an answer."
            case _:
                return f"The request failed ({type(error).__name__})."
