"""The options of a job that a URL carries, for the clients whose protocol has no place for them."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Query

from ...stores.queue.submission import SubmitOptions


async def _options(
    mode: Annotated[str | None, Query(description="The mode of each new job.")] = None,
    knowledge: Annotated[list[str] | None, Query(description="The collections that the agent can search.")] = None,
    notebook: Annotated[str | None, Query(description="Names notes that are shared across sessions.")] = None,
) -> SubmitOptions:
    return SubmitOptions(mode=mode, knowledge=knowledge, notebook=notebook)


UrlOptions = Annotated[SubmitOptions, Depends(_options)]
