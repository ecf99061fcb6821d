"""What a hook's exception or timeout means for its job."""

from __future__ import annotations

import logging
import traceback

from ...records.codec import clean_text
from .chain import Blocked, Hook

logger = logging.getLogger("airwing.worker")

HOOK_SECONDS = 60
"""The limit for one run of a hook. The time inside `proceed` does not count."""
MAX_REASON_CHARS = 2_000


class HookStop(Exception):
    """A hook blocked something, or failed. Unless `around_call` raised it, the job fails with `reason` and `error`."""

    def __init__(self, reason: str, error: str) -> None:
        super().__init__(error)
        self.reason, self.error = reason, error

    @property
    def blocked(self) -> bool:
        return self.reason == "blocked"


def misused(hook: Hook, method: str, what: str) -> HookStop:
    error = f"The hook {type(hook).__name__}.{method} {what}."
    logger.error("%s", error)
    return HookStop("hook_failed", error)


def timed_out(hook: Hook, method: str) -> HookStop:
    return misused(hook, method, f"took more than {HOOK_SECONDS:g} s")


def raised(hook: Hook, method: str, error: BaseException) -> HookStop:
    """An exception's own text is left out, since it may quote what the hook was to remove."""
    if isinstance(error, Blocked):
        return HookStop("blocked", clean_text(str(error))[:MAX_REASON_CHARS] or "No reason was given.")
    what = f"The hook {type(hook).__name__}.{method} raised {type(error).__name__}"
    logger.error("%s, at:\n%s", what, "".join(traceback.format_tb(error.__traceback__)).rstrip())
    return HookStop("hook_failed", f"{what}. The worker's log has the traceback.")
