"""A model behind an HTTP API: what the three wire protocols share."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from ...records import AssistantMessage, ConfigError, ModelError, ModelReply, ModelRequest, Opaque, RunItem, Usage
from ...records.messages import Messages
from ...records.provider_errors import MalformedCallError, StaleThinkingError
from ..http.codec import Json, encode
from ..http.endpoint import Endpoint
from ..http.transport import Transport
from ..images import limit_images
from ..settings import check_settings
from .history import CallIds
from .history_cache import HistoryCache
from .profiles import SAMPLING, THINKING_CAP, Profile, adapted, profile_for
from .reply_builder import ReplyBuilder

logger = logging.getLogger("airwing.models")

MAX_ADAPTATIONS = 8
"""How often one request is adapted to suit a server's refusals."""
MAX_CONTINUATIONS = 10
"""How often one paused reply is continued."""
MAX_PROFILES = 64
"""How many different `model_settings` a model remembers a profile for."""


class RemoteModel(ABC):
    """A model that is reached over HTTP. A subclass writes one protocol's requests."""

    protocol: ClassVar[str]
    path: ClassVar[str]
    builder: ClassVar[type[ReplyBuilder]]
    valid_id: ClassVar[re.Pattern[str]]
    """The call ids that the protocol takes."""

    def __init__(self, provider: str, model: str, endpoint: Endpoint, timeout: float) -> None:
        self.name = f"{provider}:{model}"
        self._model = model
        # Who can read this model's opaque data. Any other provider may serve the models of many makers.
        self._maker = provider if provider in ("openai", "anthropic", "gemini") else self.name
        self._transport = Transport(self.name, endpoint, self.path, timeout)
        self._default_profile = profile_for(self.protocol, provider, self._transport.url.host or "", model)
        # Keyed by settings, as what a server refuses can depend on them: Claude takes no temperature while it thinks.
        self._profiles: dict[bytes, Profile] = {}

    @property
    def max_images(self) -> int:
        caps = [profile.image_cap for profile in self._profiles.values() if profile.image_cap is not None]
        return min(caps, default=self._default_profile.max_images)

    @abstractmethod
    def _body(self, request: ModelRequest, settings: Json, profile: Profile) -> Json:
        """The request in this protocol, without `model` and `stream`. The method may modify `settings`."""

    @abstractmethod
    def _write(
        self, request: ModelRequest, profile: Profile, sent: list[Json], messages: Sequence[RunItem], ids: CallIds
    ) -> None:
        """Append some of the request's messages to `sent`, in this protocol."""

    def _history(self, request: ModelRequest, profile: Profile, *opening: Json) -> list[Json]:
        """`opening` and the request's messages. Only the first item and the last two steps are sure to be dicts."""
        sent, messages, valid_id = [*opening], request.messages, profile.call_ids or self.valid_id
        write = partial(self._write, request, profile)
        if isinstance(messages, Messages) and not request.images:  # a cache would hold a second copy of each image
            cached_for, cache = messages.cache.get(self) or (None, None)
            if not cache or (cached_for is not profile and cached_for != profile):
                messages.cache[self] = profile, (cache := HistoryCache(valid_id))
            if cache.write(sent, messages, write):
                return sent
        write(sent, messages, CallIds(valid_id))
        return sent

    def body(self, request: ModelRequest, settings: Json, profile: Profile | None = None) -> Json:
        """What is sent for `request`, given its checked `settings`."""
        profile = profile or self._default_profile
        if profile.max_tools and len(request.tools) > profile.max_tools:
            raise ModelError(
                f"{self.name} takes at most {profile.max_tools} tools, and this job has {len(request.tools)}, "
                f"of which {request.tools[profile.max_tools].name!r} is the first too many. "
                "Give it fewer tools, tool groups or MCP servers.",
                "rejected",
            )
        if profile.image_cap is not None:
            request = limit_images(request, profile.image_cap)
        settings = dict(settings)
        if not request.tools:  # as for a summary; providers refuse these with no tools
            settings = {key: settings[key] for key in settings if key not in ("tool_choice", "parallel_tool_calls")}
        if profile.max_output and settings.get("max_tokens"):
            settings["max_tokens"] = min(settings["max_tokens"], profile.max_output)
        omitted = profile.omitted | (settings.keys() & {"stream_options"})  # as a setting, it can only be None
        body: Json = {"model": self._model, "stream": True, **self._body(request, settings, profile)}
        return {key: value for key, value in body.items() if key not in omitted}

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        """Get a reply. If the provider refuses its earlier thinking, send the request again without that.

        Claude binds thinking to all that came before it, so a mask, a summary or new instructions make it invalid.
        Which models and accounts check that is not known beforehand, so thinking is sent until it is refused.
        """
        own = {
            at: item.opaque
            for at, item in enumerate(request.messages)
            if item.role == "assistant" and item.opaque and item.opaque.provider == self._maker
        }
        start = max((at for at, opaque in own.items() if opaque.afresh), default=0)
        try:
            return await self._attempt(_without_opaque(request, [at for at in own if at < start]), on_text)
        except StaleThinkingError:
            if not own:
                raise
        reply = await self._attempt(_without_opaque(request, own), on_text)
        return replace(reply, opaque=Opaque(self._maker, reply.opaque and reply.opaque.data, afresh=True))

    async def _attempt(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        """Send the request. Where a refusal says what the server wants, adapt to that and send it again."""
        try:
            settings = check_settings(request.settings)
        except ConfigError as error:
            raise ModelError(str(error), "rejected") from None
        headers: Json = settings.pop("extra_headers", None) or {}
        key = encode(settings)
        profile = first = self._profiles.get(key, self._default_profile)
        body, tried = self.body(request, settings, profile), list[Json]()
        while True:
            version = profile.sampling_version if body.keys() & SAMPLING else None
            try:
                reply = await self._exchange(
                    request, body, {"anthropic-version": version, **headers} if version else headers, on_text
                )
                break
            except MalformedCallError as error:
                reply = ModelReply(stop="unfinished", stop_detail=str(error))
                break
            except ModelError as error:
                # A chat template's complaint often comes as HTTP 500, so the kind of error is no guide.
                tried.append(body)
                profile = adapted(profile, error.detail, has_images=bool(request.images))
                if len(tried) > MAX_ADAPTATIONS or (body := self.body(request, settings, profile)) in tried:
                    raise
                logger.info("%s refused a request, which is sent again in another form: %s", self.name, error.detail)

        cap = settings.get("max_tokens")
        if reply.stop == "complete" and reply.usage and reply.usage.output_tokens == cap:
            reply = replace(reply, stop="length")  # llama.cpp's Responses calls a reply complete even then
        if reply.stop == "length" and not (cap or reply.content or reply.calls):  # thinking filled the default cap
            profile = replace(profile, default_cap=max(profile.default_cap, THINKING_CAP))
        if profile is not first or key not in self._profiles:
            self._cache_profile(key, settings, profile)
        return reply

    async def _exchange(
        self, request: ModelRequest, body: Json, headers: Json, on_text: Callable[[str], None]
    ) -> ModelReply:
        """One reply, which takes several requests if the server pauses it. Its usage is their sum."""
        builder, usages = self.builder(), list[Usage | None]()
        builder.request = request
        while True:
            reply = None
            async with aclosing(self._transport.exchange(body, headers, builder, self._maker)) as parts:
                async for part in parts:
                    if isinstance(part, ModelReply):
                        reply = part
                    else:
                        on_text(part)  # out here, so that an error of the caller's is not taken for the provider's
            assert reply, "an exchange ends in a reply or an error"
            usages.append(reply.usage)
            if len(usages) > MAX_CONTINUATIONS or (continued := builder.continuation(body)) is None:
                break
            body = continued
        counted = [usage for usage in usages if usage]
        return replace(reply, usage=sum(counted[1:], counted[0])) if counted and len(usages) > 1 else reply

    def _cache_profile(self, key: bytes, settings: Json, profile: Profile) -> None:
        if len(self._profiles) >= MAX_PROFILES:
            self._profiles.clear()
        self._profiles[key] = profile
        if dropped := sorted(name for name in profile.omitted if settings.get(name) is not None):
            logger.warning("%s refuses these model_settings, so they are left out: %s.", self.name, ", ".join(dropped))

    def _opaque_data(self, message: AssistantMessage) -> Any:
        return message.opaque.data if message.opaque and message.opaque.provider == self._maker else None


def _without_opaque(request: ModelRequest, positions: Collection[int]) -> ModelRequest:
    if not positions:
        return request
    messages = list(request.messages)
    for at in positions:
        messages[at] = replace(messages[at], opaque=None)
    return replace(request, messages=messages)
