"""Which of a job's errors a tenant may see."""

WITHHELD = "The operator can see the details."

# The errors of these reasons are about the job alone. Others can name agents, settings, paths and providers' accounts.
_OWN_FAULTS = (
    *("max_steps", "max_tokens", "max_cost", "max_seconds", "group_max_cost", "tenant_max_cost"),
    *("blocked", "repeated_calls", "refused", "empty_reply", "output_limit", "invalid_output"),
)


def shown_error(error: str | None, reason: str | None) -> str | None:
    return error if not error or reason in _OWN_FAULTS else WITHHELD
