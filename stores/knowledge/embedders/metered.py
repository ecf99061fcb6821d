"""Pacing, pricing, counting and tracing the calls of a remote model."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate

from opentelemetry import trace

from ....config.prices import priced
from ....config.settings import Settings
from ....records import StoreUnavailable, Usage
from ....records.metrics import TRACED_PROVIDERS, model_call_counts, model_fault_counts
from .adapter import Purpose
from .errors import EmbedderUnavailable
from .fleet import Fleet, current_account
from .names import ModelName
from .pacing import Turns
from .remote import RemoteModel

logger = logging.getLogger("airwing.knowledge")

BATCH_TEXTS = 96
"""OpenAI takes 2,048 and Gemini 100."""
BATCH_TOKENS = 50_000
"""By the estimate. A token is at least a byte, so this is under OpenAI's 300,000 however wrong the estimate is."""
_BYTES_PER_TOKEN = 4

_tracer = trace.get_tracer("airwing")


class Metered:
    """A `RemoteModel` under one client's or worker's rate limits and prices."""

    def __init__(
        self,
        remote: RemoteModel,
        name: ModelName,
        settings: Settings,
        fleet: Fleet | None,
        charge: Callable[[str, Usage], None] | None = None,
    ) -> None:
        """`charge` bills a tenant for a call that is made outside a job."""
        self._charge_tenant = charge
        self._remote, self._name, self._prices, self._fleet = remote, name, settings.prices, fleet
        limit = {model.lower(): limit for model, limit in settings.rate_limits.items()}.get(str(name).lower())
        self._turns = Turns(str(name), limit, fleet) if limit else None

    def batch_size(self, texts: Sequence[str]) -> int:
        totals = accumulate(map(_estimate, texts[:BATCH_TEXTS]))
        return max(sum(total <= BATCH_TOKENS and (not self._turns or self._turns.fits(total)) for total in totals), 1)

    def embed(self, texts: Sequence[str], purpose: Purpose) -> object:
        model, expected = str(self._name), sum(map(_estimate, texts))
        if self._turns:
            self._turns.wait(expected, purpose.turn_seconds)
        used, began = 0, time.monotonic()
        with self._span() as span:
            try:
                reply = self._remote.send(texts, purpose)
                span.set_attribute("gen_ai.usage.input_tokens", used := reply.tokens or expected)
                self._charge(used, time.monotonic() - began)
                return reply.rows
            except EmbedderUnavailable as error:
                span.set_attribute("error.type", error.kind)
                span.set_status(trace.StatusCode.ERROR)
                self._count(model_fault_counts(model, error.kind))
                raise
            finally:
                if self._turns:
                    self._turns.correct(expected, used)

    def _charge(self, tokens: int, seconds: float) -> None:
        usage = priced(model := str(self._name), Usage(input_tokens=tokens), self._prices)
        if account := current_account.get():
            if usage.unpriced:  # an unknown cost would hide the job's whole cost, and fail a job with a cost limit
                _warn_unpriced(model)
            account.spend(replace(usage, cost=usage.cost or 0.0))
            account.record_call(model, usage)
        elif self._charge_tenant:
            with suppress(StoreUnavailable):  # the vectors are paid for, and would otherwise be bought again
                self._charge_tenant(model, usage)
        self._count(model_call_counts(model, usage, seconds, account.agent if account else None))

    def _count(self, counts: Mapping[str, int]) -> None:
        account = current_account.get()
        if count := (self._fleet and self._fleet.count) or (account and account.count):
            with suppress(StoreUnavailable):  # the vectors are paid for, so they matter more than the metrics
                count({name: amount for name, amount in counts.items() if amount})

    def _span(self) -> AbstractContextManager[trace.Span]:
        _, provider, name = self._name
        attributes = {
            "gen_ai.operation.name": "embeddings",
            "gen_ai.provider.name": TRACED_PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name,
        }
        if account := current_account.get():
            attributes["gen_ai.conversation.id"] = account.session
        return _tracer.start_as_current_span(
            f"embeddings {name}",
            kind=trace.SpanKind.CLIENT,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        )


def _estimate(text: str) -> int:
    return len(text.encode()) // _BYTES_PER_TOKEN + 1


@cache
def _warn_unpriced(model: str) -> None:
    logger.warning("%s has no known price, so its tokens add nothing to a job's cost. Set AIRWING_PRICES.", model)
