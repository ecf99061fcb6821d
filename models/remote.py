"""One attempt at a reply over HTTP: all that the three wire protocols share.

The SDKs give the address and the headers (see endpoints.py), but the request goes straight to aiohttp: their own
request path and event models cost several times the CPU of a whole step.
"""

from __future__ import annotations

import asyncio
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import aiohttp
from yarl import URL

from ..records.codec import clean_text
from ..records.errors import ConfigError, ModelError
from ..records.messages import AssistantMessage, ModelReply, ModelRequest
from . import pool
from .drafts import Draft
from .endpoints import PROVIDERS, Endpoint
from .faults import MAX_ERROR_BYTES, Refused, scrub
from .settings import check_settings
from .wire import EventSplitter, Json, encode, parse

MAX_RESPONSE_BYTES = 128 << 20
"""On the wire, where each token comes wrapped in some 300 bytes."""
LINGER_SECONDS = 1.0
"""How long a response may stay open after its last event. Reading it to the end lets its connection be reused."""

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class RemoteModel(ABC):
    path: ClassVar[str]
    draft: ClassVar[type[Draft]]

    def __init__(self, provider: str, model: str, endpoint: Endpoint, timeout: float) -> None:
        self.name = f"{provider}:{model}"
        self._provider, self._model, self._endpoint, self._timeout = provider, model, endpoint, timeout
        # Behind any other name there may be the models of many makers.
        self._maker = provider if provider in ("openai", "anthropic", "gemini") else self.name
        base = URL(endpoint.base_url)
        self._url = (base / self.path).with_query(base.query)
        self._proxy = _proxy_for(self._url)

    @abstractmethod
    def body(self, request: ModelRequest, settings: Json) -> Json:
        """The request in this protocol. `settings` is checked, and this method's to change."""

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        try:
            settings = check_settings(request.settings)
        except ConfigError as error:
            raise ModelError(str(error), "rejected") from None
        extra_headers: Json = settings.pop("extra_headers", None) or {}
        headers = {**await self._headers(), **{name.lower(): value for name, value in extra_headers.items()}}
        if not request.tools:  # as for a summary; providers refuse these with no tools
            settings = {key: settings[key] for key in settings if key not in ("tool_choice", "parallel_tool_calls")}
        cap = settings.get("max_tokens")
        async with aclosing(self._exchange(encode(self.body(request, settings)), headers)) as parts:
            async for part in parts:
                if isinstance(part, ModelReply):
                    # llama.cpp's Responses calls a reply complete even when the cap cut it.
                    cut = part.stop == "complete" and part.usage and part.usage.output_tokens == cap
                    return replace(part, stop="length") if cut else part
                on_text(part)  # out here, so that an error of the caller's is not taken for the provider's
        raise AssertionError("an exchange ends in a reply or an error")

    def _opaque(self, message: AssistantMessage) -> Any:
        return message.opaque.data if message.opaque and message.opaque.provider == self._maker else None

    async def _headers(self) -> Mapping[str, str]:
        if self._endpoint.sign is None:
            return self._endpoint.headers
        try:
            return await asyncio.to_thread(self._endpoint.sign)
        except Exception as error:
            raise ModelError(f"{self.name} has no valid credentials: {scrub(str(error), ())}", "auth") from None

    async def _exchange(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[str | ModelReply]:
        """The text as it comes, and then the reply. Every failure is a ModelError with no key in it."""
        draft = self.draft()
        try:
            try:
                async with asyncio.timeout(self._timeout) as deadline, await self._post(body, headers) as response:
                    if response.status >= 300:
                        raise Refused(await _error_body(response), response.status, response.headers)
                    splitter, size = EventSplitter(), 0
                    while True:
                        data = await response.content.readany()
                        if (size := size + len(data)) > MAX_RESPONSE_BYTES:
                            raise ModelError(f"its response is over {MAX_RESPONSE_BYTES:,} bytes", "rejected")
                        events = splitter.feed(data) if data else splitter.close()
                        if text := draft.read(events):
                            yield clean_text(text)
                        if not data or (response.content.at_eof() and draft.ended):
                            break
                        if draft.ended:
                            _shorten(deadline, LINGER_SECONDS)
                        elif events and events[-1].get("type") != "ping":
                            _extend(deadline, self._timeout)
            except (aiohttp.ClientError, OSError):  # TimeoutError too
                if not draft.ended:
                    raise
            reply = draft.finish(self._maker)
        except (Refused, ModelError, aiohttp.ClientError, OSError, *_MALFORMED) as error:
            failure = self._explain(error, headers)
        else:
            yield reply
            return
        raise failure  # outside the handler: the original holds the request's headers

    async def _post(self, body: bytes, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        # No redirects, which would take the key elsewhere.
        session = await pool.session()
        post = partial(session.post, self._url, data=body, headers=headers, proxy=self._proxy, allow_redirects=False)
        try:
            return await post()
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
            if isinstance(error, aiohttp.ClientConnectorError):
                raise
        # A server may close a connection just as it is reused: llama.cpp does after every stream.
        return await post()

    def _explain(self, error: Exception, headers: Mapping[str, str]) -> ModelError:
        keys = [value for name, value in headers.items() if any(word in name for word in ("auth", "key", "token"))]
        secrets = [word for key in keys for word in key.removeprefix("Bearer ").split() if len(word) >= 6]
        variables = PROVIDERS[self._provider]
        if isinstance(error, Refused):
            return error.explain(self.name, variables.key_variable, secrets)
        if isinstance(error, ModelError):
            return ModelError(f"{self.name} gave no usable reply: {error}.", error.kind)
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = scrub(str(getattr(error, "os_error", "no answer")), secrets)
            return ModelError(
                f"{self.name} cannot be reached at {self._url.origin()}: {cause}. Check {variables.url_variable}.",
                "rejected" if isinstance(error, aiohttp.ClientConnectorCertificateError) else "transient",
            )
        if isinstance(error, TimeoutError):
            return ModelError(
                f"{self.name} sent nothing for {self._timeout:g} s. If it is slow, raise AIRWING_MODEL_TIMEOUT_SECONDS."
            )
        if isinstance(error, aiohttp.ClientError | OSError):
            return ModelError(f"The connection to {self.name} broke ({type(error).__name__}).")
        return ModelError(f"{self.name} sent a malformed reply ({type(error).__name__}: {scrub(str(error), secrets)}).")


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


def _proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` starts threads for every request."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
