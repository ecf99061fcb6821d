"""Keeping a session's knowledge filter: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Any, Protocol

from .abilities import probe


class FilterKeeper(Protocol):
    """An optional ability of a `SessionStore`: keeping the knowledge filter of a session and of each of its jobs.

    It takes one method and three rules. `airwing.testing.FilterKeeperSuite` tests them.

    - `Submission.knowledge_filter` becomes the session's, and None takes the session's. `JobInfo.knowledge_filter`
      returns what the job got. `{}` lifts a filter, and is the same as None in a session that never had one.
    - A submit that changes the filter appends `KnowledgeFiltered` to the log. It raises `SessionBusy` instead if an
      unfinished job is past its delay, unless it interrupts that job.
    - A fork has its source's filter. If its part of the log lacks the latest `KnowledgeFiltered`, that is appended.

    A store without the method is never given a filter: `submit` raises `ConfigError`.
    """

    async def knowledge_filter(self, session: str) -> dict[str, list[Any]] | None:
        """The filter that the session's next job inherits. None if it never had one, or is unknown."""
        ...


filter_keeper_of = probe(FilterKeeper)
