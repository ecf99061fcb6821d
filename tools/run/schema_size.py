"""The warning that an agent's tool schemas and skills leave too little room for its messages."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache

from ...config import ContextConfig
from ...context.tokens import text_tokens
from ..builtin.skill_folders import Skill
from ..builtin.skills import skill_list

logger = logging.getLogger("airwing.worker")

MAX_SHARE = 1 / 3


def schema_warning(agent: str, config: ContextConfig, window: int, tokens: int, skills: Sequence[Skill]) -> str | None:
    """What is wrong and what to do, if the schemas in every request (`tokens`) and the list of skills are too large."""
    limit = min(config.working_tokens or window, window)
    tokens += text_tokens(skill_list(skills))
    if tokens <= limit * MAX_SHARE:
        return None
    what = "tool schemas and the list of skills" if skills else "tool schemas"
    raise_it = f"raise AIRWING_MODES__{config.mode.upper()}__WORKING_TOKENS"
    return (
        f"Agent {agent!r} in mode {config.mode!r}: {what} take about {tokens:,} tokens of a working limit of "
        f"{limit:,}, so results are cut short. Defer tools, with @tool(deferred=True) or "
        f"AIRWING_MCP__<NAME>__DEFERRED=true, bind fewer, or {raise_it if limit < window else 'use a larger window'}."
    )


@lru_cache(maxsize=1024)
def warn_once(warning: str) -> None:
    logger.warning("%s", warning)
