"""The arithmetic of `AIRWING_RATE_LIMITS`, which model calls and embedding calls share."""

from __future__ import annotations

from .settings import RateLimit

PACE_SHARE = 0.97
"""The share of a rate limit that is used. The rest covers calls that arrive late, and so close to the next."""


def seconds_for(limit: RateLimit, tokens: int) -> float:
    """The time that one call takes up, under the stricter of the two rates."""
    rates = ((1, limit.requests_per_minute), (tokens, limit.tokens_per_minute))
    return max((60 * amount / (rate * PACE_SHARE) for amount, rate in rates if rate), default=0)
