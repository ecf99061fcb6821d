"""Accounting for remote embedding calls: the fleet that shares a rate limit, and the job or tenant that pays."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from ....records import TenantInfo, Usage
from ...loop_thread import LoopThread
from ...protocols.sessions import FleetOperations

AddCounts = Callable[[Mapping[str, int]], None]


@dataclass(frozen=True)
class Fleet:
    """The store that holds the rate limits, the loop that it is used on, and a way to add to the fleet's counts."""

    store: FleetOperations
    thread: LoopThread
    count: AddCounts | None


class Ledger(Protocol):
    """Where tenants' spending is kept. Its methods block."""

    def read_blocking(self, tenant: str) -> TenantInfo: ...

    def charge(self, tenant: str, model: str, usage: Usage) -> None: ...


@dataclass(frozen=True)
class JobAccount:
    """Where a job's embedding calls are charged. The functions may be called from any thread."""

    session: str
    agent: str
    spend: Callable[[Usage], None]
    record_call: Callable[[str, Usage], None]
    """Adds to the daily totals of a model."""
    count: AddCounts
    """Adds to the worker's counts. It serves where no `Fleet` can."""


current_account = ContextVar[JobAccount | None]("airwing_job_account", default=None)


@contextmanager
def charged_to(account: JobAccount) -> Generator[None]:
    """Charge the calls that are made in the block, and in the tasks and tool threads that it starts."""
    token = current_account.set(account)
    try:
        yield
    finally:
        current_account.reset(token)
