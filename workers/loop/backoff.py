"""How long to wait after a model has failed, and when to give up."""

from __future__ import annotations

import random
from collections.abc import Sequence

from ...records import ModelError, ModelFailed
from .outcomes import Stop, failed

MAX_BACKOFF_SECONDS = 60
RATE_LIMIT_RETRY_SECONDS = 86_400


def is_retryable(error: ModelError) -> bool:
    return error.kind in ("transient", "rate_limited")


def backoff(errors: Sequence[ModelError], earlier: Sequence[ModelFailed], retry_seconds: float) -> tuple[str, float]:
    """The reason to wait, and the seconds. Raises Stop if no error is worth a retry, or the retries took too long.

    `errors` are the model's and then its fallback's. `earlier` are the failures since the last reply.
    """
    retryable = [error for error in errors if is_retryable(error)]
    if not retryable:
        raise Stop(failed(f"model_{errors[0].kind}", " Then the fallback: ".join(map(str, errors))))

    throttled = any(error.kind == "rate_limited" for error in retryable)
    reason = "rate_limited" if throttled else "model_unavailable"
    waits = [failure for failure in earlier if failure.retry_seconds]
    default = min(0.5 * 2 ** min(len(waits), 16), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    seconds = min(error.retry_after * random.uniform(1, 1.1) if error.retry_after else default for error in retryable)
    seconds = max(seconds, default / 8)  # whatever a provider asks for, a long streak is not retried in a tight loop
    waited = sum(failure.retry_seconds for failure in waits if throttled or failure.kind != "rate_limited")
    if waited + seconds > (RATE_LIMIT_RETRY_SECONDS if throttled else retry_seconds):
        raise Stop(failed(reason, f"The model failed {len(waits) + 1} times in a row. {retryable[0]}"))
    return reason, seconds
