"""One embedding model in one process: loading it once, and guarding its calls."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ....records import ConfigError
from .adapter import MAX_LOAD_SECONDS, MAX_TEXT_CHARS, QUERY, Adapter, Purpose
from .background import Background
from .batches import Batches
from .breaker import Breaker
from .errors import EmbedderUnavailable, Skipped, describe, misconfigured
from .vectors import Vectors

CACHED_QUERIES = 256


Bind = Callable[[Any], Adapter]
"""Makes the adapter of one call from what was loaded. Callers that share a model may differ in their rate limits."""


class LoadedModel:
    """A model with its circuit breaker, its dimensions and its recent queries. It loads on first use."""

    def __init__(self, name: str, load: Callable[[], object]) -> None:
        self._load = load
        self._loading: Background[object] | None = None
        self._breaker = Breaker(name)
        self._dimensions = 0
        self._queries = OrderedDict[tuple[str | None, str], Vectors]()
        self._lock = threading.Lock()

    def check(self, bind: Bind) -> None:
        """Try the model once, even just after a failure."""
        once = replace(QUERY, is_query=False, load_seconds=MAX_LOAD_SECONDS, attempts=1)
        with self._batches(bind, once, force=True) as batches:
            batches.probe()

    def embed(self, bind: Bind, texts: Sequence[str], purpose: Purpose) -> Vectors:
        """A repeated text is embedded once. A blank one, which servers refuse, gets zeros."""
        cleaned = [_clean(text) for text in texts]
        distinct = sorted({text: None for text in cleaned if text}, key=len)  # like lengths need little padding
        if not distinct:
            if texts and not self._dimensions:
                with self._batches(bind, purpose) as batches:
                    batches.probe()
            return np.zeros((len(texts), self._dimensions), np.float32)
        with self._batches(bind, purpose) as batches:
            rows = batches.embed(distinct)
        row_of = {text: row for row, text in enumerate(distinct)}
        vectors = rows[[row_of.get(text, 0) for text in cleaned]]
        vectors[[not text for text in cleaned]] = 0
        return vectors

    def embed_query(self, bind: Bind, text: str, tenant: str | None = None) -> Vectors:
        """Cached per tenant. With one cache, an unbilled query would reveal that another tenant had asked it."""
        key = tenant, (text := _clean(text))
        with self._lock:
            if key in self._queries:
                self._queries.move_to_end(key)
                return self._queries[key].copy()
        vector = self.embed(bind, [text], QUERY)[0]
        with self._lock:
            self._queries[key] = vector.copy()
            if len(self._queries) > CACHED_QUERIES:
                self._queries.popitem(last=False)
        return vector

    @contextmanager
    def _batches(self, bind: Bind, purpose: Purpose, *, force: bool = False) -> Generator[Batches]:
        with self._breaker.guard(force=force) as trial:
            adapter = bind(self._loaded(purpose))
            if trial and not force:
                # Other callers fail until this ends, so it is one short call however long the caller could wait.
                Batches(adapter, replace(QUERY, is_query=purpose.is_query, attempts=1), self._accept).probe()
                self._breaker.close()
            yield Batches(adapter, purpose, self._accept)

    def _loaded(self, purpose: Purpose) -> object:
        with self._lock:
            loading = self._loading = self._loading or Background(self._load)
        if not loading.ends_within(purpose.load_seconds):
            if loading.seconds < MAX_LOAD_SECONDS:
                raise Skipped("The embedding model is still loading.")
            error = EmbedderUnavailable(f"The embedding model did not load in {MAX_LOAD_SECONDS} seconds.")
        elif not (error := loading.future.exception()):
            return loading.future.result()
        with self._lock:
            self._loading = None if self._loading is loading else self._loading
        if isinstance(error, EmbedderUnavailable):
            raise error
        if isinstance(error, ConfigError):
            raise misconfigured(error) from error
        raise EmbedderUnavailable("The embedding model could not be loaded.", detail=describe(error)) from error

    def _accept(self, rows: Vectors) -> None:
        self._dimensions = self._dimensions or rows.shape[1]
        if rows.shape[1] != self._dimensions:
            message = f"The embedding model's vectors changed from {self._dimensions} to {rows.shape[1]} dimensions."
            raise EmbedderUnavailable(message, permanent=True, detail="Give a different model a different name.")


def _clean(text: str) -> str:
    """The text's start, without the lone surrogates that no tokenizer or server accepts."""
    return text.strip()[:MAX_TEXT_CHARS].encode(errors="replace").decode()
