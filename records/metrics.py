"""The fleet's counts, as workers add to them and as `/metrics` reads them.

A count's name is its kind and its labels, joined by colons. Only the last label may hold a colon itself.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote, unquote

from .usage import Usage

BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
"""`<histogram>:<n>:<label>` counts the durations in bucket n, and `<histogram>:sum:<label>` adds their microseconds."""
TRACED_PROVIDERS = {
    "openai-chat": "openai",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The providers that OpenTelemetry's GenAI conventions know by another name."""


def timing_counts(histogram: str, label: str, seconds: float) -> dict[str, int]:
    bucket = bisect_left(BUCKET_SECONDS, seconds)
    return {f"{histogram}:{bucket}:{label}": 1, f"{histogram}:sum:{label}": round(seconds * 1e6)}


def model_call_counts(model: str, usage: Usage, seconds: float, agent: str | None) -> dict[str, int]:
    """`by_agent:<agent>:<count>` is an agent's share of a count. Version 0.1 reads only the whole."""
    spent = {
        f"tokens:input:{model}": usage.input_tokens,
        f"tokens:cached:{model}": usage.cached_tokens,
        f"tokens:output:{model}": usage.output_tokens,
        f"nanodollars:{model}": round((usage.cost or 0) * 1e9),
    }
    if agent:
        prefix = _share_prefix(agent)
        spent |= {prefix + name: amount for name, amount in spent.items()}
    return spent | timing_counts("model", model, seconds)


@lru_cache(maxsize=1024)
def _share_prefix(agent: str) -> str:
    return f"by_agent:{quote(agent, safe='')}:"


def agent_shares(counts: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """For each count that agents have shares of, those shares by agent."""
    shares: dict[str, dict[str, int]] = {}
    for key, amount in counts.items():
        if key.startswith("by_agent:"):
            _, agent, name = key.split(":", 2)
            shares.setdefault(name, {})[unquote(agent)] = amount
    return shares


def model_fault_counts(model: str, kind: str) -> dict[str, int]:
    return {f"model_faults:{kind}:{model}": 1}
