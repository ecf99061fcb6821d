"""What the agent loop needs of a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from ..records.messages import ModelReply, ModelRequest


class Model(Protocol):
    """A language model. Many jobs call one instance at once.

    It may also have a `context_window`, in tokens, and `max_images`, the most images that it takes in one request.
    """

    @property
    def name(self) -> str:
        """The name, as `provider:name`. Prices and rate limits are looked up under it."""
        ...

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelReply:
        """Make one attempt, handing text to `on_text` as it comes, or raise `ModelError`.

        The loop retries, backs off, and gives each call its `id`.
        """
        ...
