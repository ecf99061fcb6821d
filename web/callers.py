"""Who makes a request, and the one check of what they may do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Request
from starlette.requests import HTTPConnection

from ..client import AsyncClient
from ..records import ApiKey, Forbidden
from ..records.tenants import SCOPES

CALLER = "airwing.caller"
"""Where the gate puts the `Caller` in a request's ASGI scope."""
OPERATOR = "operator"
"""The scope of a route that declares none. No tenant has it."""

KeyScope = Literal["read", "submit", "decide", "manage"]


@dataclass(frozen=True)
class Caller:
    """The operator, the operator acting as a tenant, or a tenant with its key."""

    client: AsyncClient
    tenant: str | None = None
    key: ApiKey | None = None

    @property
    def scopes(self) -> tuple[str, ...]:
        if self.key:
            return self.key.scopes
        return SCOPES if self.tenant else (*SCOPES, OPERATOR)

    def require(self, scope: str, what: str = "This route") -> None:
        if scope in self.scopes:
            return
        if scope == OPERATOR:
            raise Forbidden(f"{what} is the operator's alone.")
        raise Forbidden(f"{what} needs a key with the scope {scope!r}. This one has: {', '.join(self.scopes)}.")

    def decider(self, claimed: str | None) -> str | None:
        """The `by` of a decision: the key's name for a tenant, or the name that the operator gives."""
        return self.key.name if self.key else claimed


def caller_of(request: HTTPConnection) -> Caller:
    return request.scope[CALLER]


def needs(*scopes: KeyScope) -> dict[str, Any]:
    """A route's `openapi_extra`, which opens it to the keys that have all of these scopes."""
    return {"security": [{"key": list(scopes)}]}


async def authorize(request: Request) -> None:
    """A dependency of every route. It enforces what the OpenAPI schema says, so that the two cannot differ."""
    extra: dict[str, Any] = request.scope["route"].openapi_extra or {}
    for scope in extra["security"][0]["key"] if "security" in extra else [OPERATOR]:
        caller_of(request).require(scope)
