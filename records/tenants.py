"""Tenants: what the operator can learn of one, and how its names are kept apart from everyone else's."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from .bounds import check_name
from .jobs import Record

Period = Literal["day", "month"]
SCOPES = ("read", "submit", "decide", "manage")

MAX_TENANT_CHARS = 128
MAX_KEYS = 1_000
MAX_CONSUMERS = 100
MAX_LISTED_NAMES = 1_000
"""For each of `agents`, `modes` and `shared_knowledge`."""
WEIGHTS = (0.01, 1_000)

SEPARATOR = "\x1f"
"""No name holds a control character, so a qualified name is neither the operator's nor another tenant's."""


def check_tenant(name: object) -> str:
    return check_name("tenant", name, MAX_TENANT_CHARS)


def qualify(tenant: str | None, name: str) -> str:
    """The name under which a tenant's session, group, collection or the like is stored. Part of the stored format."""
    return name if tenant is None else f"{tenant}{SEPARATOR}{name}"


def split_name(stored: str) -> tuple[str | None, str]:
    """The reverse of `qualify`."""
    tenant, _, name = stored.rpartition(SEPARATOR)
    return tenant or None, name


@dataclass(frozen=True, slots=True, kw_only=True)
class TenantInfo(Record):
    """A tenant's settings, its unfinished jobs, and what it has spent. A cap that is None does not apply."""

    name: str
    weight: float = 1.0
    max_running: int | None = None
    max_queued: int | None = None
    max_cost: float | None = None
    """In US dollars, for each period."""
    period: Period = "month"
    agents: tuple[str, ...] | None = None
    modes: tuple[str, ...] | None = None
    shared_knowledge: tuple[str, ...] = ()
    queued: int = 0
    running: int = 0
    waiting: int = 0
    cost: float = 0.0
    """The dollars spent in this period, on models with a known price."""
    period_ends_at: datetime
    erasing: bool = False
    created_at: datetime | None = None
    """None if there is no such tenant."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiKey(Record):
    """A tenant's key for the HTTP API."""

    id: str
    tenant: str
    name: str
    scopes: tuple[str, ...]
    created_at: datetime
    secret: str | None = field(default=None, repr=False, compare=False)
    """Only `create_key` gives it. What is stored is its hash."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ErasureReport(Record):
    """How many of each thing an erasure removed."""

    tenant: str
    jobs: int = 0
    cancelled: int = 0
    """Those of the jobs that had not ended."""
    sessions: int = 0
    collections: int = 0
    notebooks: int = 0
    keys: int = 0
    schedules: int = 0
