"""What a model costs, from `AIRWING_PRICES` or the table that genai-prices ships. No network."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from ..records.codec import replaced
from ..records.usage import Usage
from .settings import BUILT_IN_PROVIDERS, Price, load_settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_FREE = Price(input=0, output=0)
# With None, the table infers the provider from the model's name: a compatible server may serve any maker's models.
_TABLE_PROVIDER = {
    "openai": "openai",
    "openai-chat": None,
    "anthropic": "anthropic",
    "gemini": "google",
    "openrouter": "openrouter",
    "azure": "azure",
    "bedrock": "aws",
    "vertex": "google",
}


def has_price(name: str, prices: Mapping[str, Price]) -> bool:
    return _price(name, prices, 0) is not None


def priced(name: str, usage: Usage, prices: Mapping[str, Price]) -> Usage:
    """`usage` with its cost, unless it has one or no price is known."""
    if usage.cost is not None or (price := _price(name, prices, usage.input_tokens)) is None:
        return usage
    millionths = (
        max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0) * price.input
        + usage.cached_tokens * (price.input if price.cached is None else price.cached)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return replaced(usage, cost=millionths / 1e6)


def _price(name: str, prices: Mapping[str, Price], input_tokens: int) -> Price | None:
    lowered = name.lower()
    for given, price in prices.items():
        if given.lower() == lowered:
            return price
    if name in ("offline", "scripted") or name.startswith("ollama:"):
        return _FREE
    for start, price in _price_tiers(name, int(time.time() // 60)):
        if input_tokens > start:
            return price
    return None


@lru_cache(maxsize=256)
def _price_tiers(name: str, minute: int) -> list[tuple[int, Price]]:
    """Each price with the input size above which it applies, largest first. Some change with the date or the hour.

    The table's own `calc_price` validates every price at every call, which is too slow for each step.
    """
    if (listing := listing_of(name)) is None:
        return []
    listed = listing.get_prices(datetime.fromtimestamp(minute * 60, UTC))
    rates = {
        "input": _rates(listed, "input_mtok"),
        "output": _rates(listed, "output_mtok"),
        "cached": _rates(listed, "cache_read_mtok"),
        "cache_write": _rates(listed, "cache_write_mtok"),
    }

    def price_above(start: int) -> Price:
        in_force = {field: rate[max(s for s in rate if s <= start)] for field, rate in rates.items() if rate}
        return Price(**{"input": 0.0, "output": 0.0, **in_force})

    if not rates["input"] and any(vars(listed).values()):
        return []  # sold by some other unit; a listing with no prices at all is a free model
    return [(start, price_above(start)) for start in sorted({-1}.union(*rates.values()), reverse=True)]


def _rates(listed: ModelPrice, field: str) -> dict[int, float]:
    from genai_prices.types import TieredPrices

    rate = getattr(listed, field)
    if isinstance(rate, TieredPrices):
        return {-1: float(rate.base)} | {tier.start: float(tier.price) for tier in rate.tiers}
    return {} if rate is None else {-1: float(rate)}


def listing_of(name: str) -> ModelInfo | None:
    provider, colon, model = name.partition(":")
    if provider in _TABLE_PROVIDER:
        return _find(model.removeprefix("google/") if provider == "vertex" else model, _TABLE_PROVIDER[provider], "")
    if colon and provider not in BUILT_IN_PROVIDERS and (named := load_settings().providers.get(provider)):
        return _find(model, None, named.base_url.get_secret_value())
    return None


@lru_cache(maxsize=256)
def _find(model: str, seller: str | None, url: str) -> ModelInfo | None:
    """The table's entry for a model. A server that the table knows by `url` has its own prices for any model."""
    from genai_prices.data_snapshot import get_snapshot  # here, since the table is slow to load

    table = get_snapshot()
    seller = seller or next((known.id for known in table.providers if re.match(known.api_pattern, url)), None)
    try:
        return table.find_provider_model(model, None, seller, None)[1]
    except LookupError:
        return None
