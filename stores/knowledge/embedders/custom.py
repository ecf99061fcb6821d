"""An application's own `Embedder`, named by a dotted path."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from ....config.imports import import_object
from ....records import ConfigError
from .adapter import Purpose
from .background import Background
from .errors import EmbedderUnavailable, Refused, describe, timed_out

BATCH_TEXTS = 32
MAX_HUNG_CALLS = 8


class CustomModel:
    """Calls an `Embedder` on a thread, so that one that hangs is a failure like any other."""

    def __init__(self, path: str) -> None:
        found = import_object(path, "AIRWING_EMBEDDING_MODEL")
        if inspect.isclass(found) or (callable(found) and not hasattr(found, "embed")):
            try:
                found = found()
            except (Exception, SystemExit) as error:  # a factory may need a server that is down
                wrong = isinstance(error, TypeError | ImportError | ConfigError)
                message = "The embedding model could not be created."
                raise EmbedderUnavailable(message, permanent=wrong, detail=describe(error)) from error
        if not callable(embed := getattr(found, "embed", None)):
            raise ConfigError(f"{path} is not an Embedder: it needs a method `embed(texts)`.")
        self._embed: Callable[[list[str]], Any] = embed
        self._embed_query: Callable[[str], Any] | None = getattr(found, "embed_query", None)
        if inspect.iscoroutinefunction(self._embed) or inspect.iscoroutinefunction(self._embed_query):
            raise ConfigError(f"{path} has an async method. An Embedder's methods block: define them with `def`.")
        self._hung: set[object] = set()

    def batch_size(self, texts: Sequence[str]) -> int:
        return min(len(texts), BATCH_TEXTS)

    def embed(self, texts: Sequence[str], purpose: Purpose) -> object:
        if len(self._hung) >= MAX_HUNG_CALLS:
            raise EmbedderUnavailable("The embedding model has not answered its earlier calls.")
        call = Background(lambda: self._call(texts, purpose))
        if not call.ends_within(purpose.call_seconds):
            self._hung.add(call.future)
            call.future.add_done_callback(self._hung.discard)
            raise timed_out(purpose.call_seconds)
        if error := call.future.exception():
            raise Refused(f"The embedding model raised {type(error).__name__}.", detail=describe(error)) from error
        return call.future.result()

    def _call(self, texts: Sequence[str], purpose: Purpose) -> object:
        if purpose.is_query and self._embed_query:
            return [self._embed_query(text) for text in texts]
        rows = self._embed(list(texts))
        return list(cast("Iterator[object]", rows)) if isinstance(rows, Iterator) else rows
