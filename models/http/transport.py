"""One HTTP request to a provider, and its streamed response.

The SDKs give the address and the headers (providers/endpoints.py), but the request goes straight to aiohttp: their
own request path and event models cost several times the CPU of a whole step.
"""

from __future__ import annotations

import asyncio
import time
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol

import aiohttp
from yarl import URL

from ...records import ModelError, ModelReply
from ...records.codec import clean_text
from ...records.provider_errors import MAX_ERROR_BYTES, ProviderError, scrub, secrets_in
from ..ticks import until_tick
from . import pool
from .codec import Json, encode_request, parse
from .endpoint import Endpoint
from .signing import HttpRequest

MAX_RESPONSE_BYTES = 128 << 20
"""Counted on the wire, where each token comes wrapped in some 300 bytes."""
KEEP_ALIVE_TIMEOUTS = 20
"""A model that thinks may send only keep-alives for this many times the timeout. A stuck server can do so for ever."""
MAX_REPLY_SECONDS = 4 * 3_600
"""The limit for one whole reply, however steadily it streams. A longer timeout replaces it."""
LINGER_SECONDS = 1.0
"""How long a response may stay open after its last event. Reading it to the end lets its connection be reused."""
BATCH_SHARE = 0.05
"""Between two reads of a trickling reply, wait until the next tick, or at most this share of its time so far."""

_TRICKLE_BYTES = 16_384
_KEEP_ALIVES = ("ping", "keepalive")
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class _TooSlow(TimeoutError):
    """A reply that is still arriving has run past a limit. The message says which."""


class EventReader(Protocol):
    """Builds a reply from a response's events. Each wire protocol's `ReplyBuilder` implements it."""

    ended: bool

    def read(self, events: list[Json]) -> str: ...

    def finish(self, maker: str) -> ModelReply: ...


class Transport:
    """Sends one model's requests to its endpoint."""

    def __init__(self, name: str, endpoint: Endpoint, path: str, timeout: float) -> None:
        self.name, self._endpoint, self._timeout = name, endpoint, timeout
        base = URL(endpoint.base_url)
        self.url = base.joinpath(endpoint.path or path, encoded=True).with_query(base.query)
        self._proxy = proxy_for(self.url)

    async def _prepare(self, body: Json, extra_headers: Mapping[str, str]) -> HttpRequest:
        headers = {**self._endpoint.headers, **{name.lower(): value for name, value in extra_headers.items()}}
        if self._endpoint.rewrite:
            body, headers = self._endpoint.rewrite(body, headers)
        request = HttpRequest(self.url, headers, encode_request(body))
        if self._endpoint.signer is None:
            return request
        return await self._endpoint.signer.sign(request, self.name, self._timeout)

    async def exchange(
        self, request: Json, extra_headers: Mapping[str, str], reader: EventReader, maker: str
    ) -> AsyncGenerator[str | ModelReply]:
        """Yield the text as it arrives, and then the reply. Every failure is a ModelError with no key in it."""
        sent = await self._prepare(request, extra_headers)
        try:
            try:
                async with asyncio.timeout(self._timeout) as deadline, await self._post(sent) as response:
                    if response.status >= 300:
                        raise ProviderError(await _error_body(response), response.status, response.headers)
                    splitter, size = self._endpoint.splitter(), 0
                    began = progressed = time.monotonic()
                    while True:
                        data = await response.content.readany()
                        if (size := size + len(data)) > MAX_RESPONSE_BYTES:
                            raise ModelError(f"its response is over {MAX_RESPONSE_BYTES:,} bytes", "rejected")
                        events = splitter.feed(data) if data else splitter.close()
                        if text := reader.read(events):
                            yield clean_text(text)
                        if not data or (response.content.at_eof() and reader.ended):
                            break
                        if reader.ended:
                            _shorten(deadline, LINGER_SECONDS)
                        else:
                            if text or any(event.get("type") not in _KEEP_ALIVES for event in events):
                                progressed = time.monotonic()
                            self._check_pace(began, progressed)
                            _extend(deadline, self._timeout)
                        if text and not reader.ended and len(data) < _TRICKLE_BYTES:
                            await _let_tokens_accumulate(response, began)
            except (aiohttp.ClientError, OSError):  # TimeoutError too
                if not reader.ended:
                    raise
            reply = reader.finish(maker)
        except (ProviderError, ModelError, aiohttp.ClientError, OSError, *_MALFORMED) as error:
            failure = self._explain(error, sent.headers)
        else:
            yield reply
            return
        raise failure  # outside the handler: the original holds the request's headers

    def _check_pace(self, began: float, progressed: float) -> None:
        now = time.monotonic()
        if now - progressed > (seconds := KEEP_ALIVE_TIMEOUTS * self._timeout):
            raise _TooSlow(f"sent nothing but keep-alives for {seconds:g} s")
        if now - began > (seconds := max(MAX_REPLY_SECONDS, self._timeout)):
            raise _TooSlow(f"had not finished its reply after {seconds:g} s")

    async def _post(self, request: HttpRequest) -> aiohttp.ClientResponse:
        session = await pool.session()
        send = partial(session.post, proxy=self._proxy, allow_redirects=False)  # a redirect would leak the key
        post = partial(send, request.url, data=request.body, headers=request.headers)
        try:
            return await post()
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
            if isinstance(error, aiohttp.ClientConnectorError):
                raise
        # A server may close a connection just as it is reused: llama.cpp does after every stream.
        return await post()

    def _explain(self, error: Exception, headers: Mapping[str, str]) -> ModelError:
        secrets = secrets_in(headers)
        if isinstance(error, ProviderError):
            return error.explain(self.name, self._endpoint.key_variable, secrets)
        if isinstance(error, ModelError):
            return ModelError(f"{self.name} gave no usable reply: {error}.", error.kind)
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = scrub(str(getattr(error, "os_error", "no answer")), secrets)
            return ModelError(
                f"{self.name} cannot be reached at {self.url.origin()}: {cause}. Check {self._endpoint.url_variable}.",
                "rejected" if isinstance(error, aiohttp.ClientConnectorCertificateError) else "transient",
            )
        if isinstance(error, TimeoutError):
            what = str(error) if isinstance(error, _TooSlow) else f"sent nothing for {self._timeout:g} s"
            return ModelError(f"{self.name} {what}. If it is slow, raise AIRWING_MODEL_TIMEOUT_SECONDS.")
        if isinstance(error, aiohttp.ClientError | OSError):
            return ModelError(f"The connection to {self.name} broke ({type(error).__name__}).")
        return ModelError(f"{self.name} sent a malformed reply ({type(error).__name__}: {scrub(str(error), secrets)}).")


async def _let_tokens_accumulate(response: aiohttp.ClientResponse, began: float) -> None:
    """Let tokens collect in the socket, until a tick that all streams share."""
    seconds = min(BATCH_SHARE * (time.monotonic() - began), until_tick(at_least=0.003))  # a timer may fire early
    if seconds > 0.001 and response.connection and (transport := response.connection.transport):
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            transport.resume_reading()


def _shorten(deadline: asyncio.Timeout, seconds: float) -> None:
    deadline.reschedule(min(deadline.when() or 0, asyncio.get_running_loop().time() + seconds))


def _extend(deadline: asyncio.Timeout, seconds: float) -> None:
    if (due := asyncio.get_running_loop().time() + seconds) > (deadline.when() or 0):
        deadline.reschedule(due + seconds / 20)  # with slack, so that the timer seldom has to move


async def _error_body(response: aiohttp.ClientResponse) -> object:
    body = b""
    with suppress(aiohttp.ClientError):  # the status says enough
        while len(body) < MAX_ERROR_BYTES and (data := await response.content.read(MAX_ERROR_BYTES)):
            body += data
    try:
        return parse(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace") or response.reason


def proxy_for(url: URL) -> str | None:
    """The environment's proxy, looked up once: aiohttp's own `trust_env` starts threads for every request."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
