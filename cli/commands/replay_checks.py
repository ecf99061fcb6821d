"""Deciding whether a replay passes, with the user's `--check` function."""

from __future__ import annotations

import asyncio
import inspect
import math
import sys
from collections.abc import Awaitable
from contextlib import redirect_stdout
from typing import Any, cast

from ...config.imports import import_object
from ...records import ConfigError, InvalidInput, JobStatus
from ...records.replays import Comparison
from ..output.comparisons import ScoredPair

_CUT_SHORT = ("group_max_cost", "tenant_max_cost", "unknown_price")


class Scorer:
    """Decides whether a replay passes. Raises ConfigError if `check` names no function.

    What the check prints goes to stderr, since stdout may be the report's JSON.
    """

    def __init__(self, check: str | None, min_score: float) -> None:
        if not math.isfinite(min_score):
            raise InvalidInput(f"--min-score must be a number, not {min_score}.")
        with redirect_stdout(sys.stderr):
            self._check: Any = import_object(check, "--check") if check else None
        self._runner = asyncio.Runner()  # one loop for all pairs, since a check may keep a client that is bound to it
        self._min_score = min_score
        if check and not callable(self._check):
            raise ConfigError(f"--check {check} must name a function that takes a comparison.")

    def close(self) -> None:
        self._runner.close()

    def score(self, pair: Comparison) -> ScoredPair:
        old, new = pair.original, pair.replay
        broke = old.status is JobStatus.SUCCEEDED and new.status is not JobStatus.SUCCEEDED
        never_started = new.model is None
        if broke or never_started or new.status is JobStatus.CANCELLED or new.reason in _CUT_SHORT:
            return ScoredPair(pair, None, f"The replay gave no answer ({new.reason}). {new.error or ''}".strip())
        if not self._check:
            return ScoredPair(pair, None, None)
        try:
            with redirect_stdout(sys.stderr):
                value: object = self._check(pair)
                value = self._runner.run(_awaited(value)) if inspect.isawaitable(value) else value
        except (Exception, SystemExit) as error:  # sys.exit(0) must not end the command as if all had passed
            return ScoredPair(pair, None, f"The check raised {error!r}.")
        if type(value).__module__ == "numpy" and getattr(value, "size", 0) == 1:  # as from comparing two embeddings
            value = cast("Any", value).item()
        if not isinstance(value, int | float) or not math.isfinite(value):
            return ScoredPair(pair, None, f"The check must return a bool or a number, not {value!r:.60}.")
        passed = value if isinstance(value, bool) else float(value) >= self._min_score
        return ScoredPair(pair, float(value), None if passed else "It failed the check.")


async def _awaited(value: Awaitable[object]) -> object:
    return await value
