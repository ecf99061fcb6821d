"""Replacing a prompt that a hook has changed: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records.transitions import JobInput, JobSpec, Lease
from .abilities import requirement


class InputRewriter(Protocol):
    """An optional ability of a `SessionStore`: erasing a job's prompt as it was submitted.

    `airwing.testing.InputRewriterSuite` tests it. Without it, a job that has an `on_input` hook fails with
    `config_error`.
    """

    async def rewrite_input(self, lease: Lease, given: JobInput, spec: JobSpec) -> None:
        """Replace the job's input and its spec, which has its title, and keep no copy of either. Raises `LeaseLost`."""
        ...


require_input_rewriter = requirement(InputRewriter, "would keep a prompt that an on_input hook has changed")
