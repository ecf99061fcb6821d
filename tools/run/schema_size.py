"""The warning that an agent's tool schemas leave too little room for its messages."""

from __future__ import annotations

import logging
from functools import lru_cache

from ...config import ContextConfig

logger = logging.getLogger("airwing.worker")

MAX_SHARE = 1 / 3


def schema_warning(agent: str, config: ContextConfig, window: int, tokens: int) -> str | None:
    """What is wrong and what to do, if the schemas in every request take `tokens` and that is too many."""
    limit = min(config.working_tokens or window, window)
    if tokens <= limit * MAX_SHARE:
        return None
    raise_it = f"raise AIRWING_MODES__{config.mode.upper()}__WORKING_TOKENS"
    return (
        f"Agent {agent!r} in mode {config.mode!r}: tool schemas take about {tokens:,} tokens of a working limit of "
        f"{limit:,}, so results are cut short. Defer tools, with @tool(deferred=True) or "
        f"AIRWING_MCP__<NAME>__DEFERRED=true, bind fewer, or {raise_it if limit < window else 'use a larger window'}."
    )


@lru_cache(maxsize=1024)
def warn_once(warning: str) -> None:
    logger.warning("%s", warning)
