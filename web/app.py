"""Builds the FastAPI app from the routes, the console and the middleware."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from ..client import AsyncClient
from .access import TENANT_HEADER, is_public
from .callers import OPERATOR, authorize, caller_of
from .errors import Error, to_api_error
from .gate import GateMiddleware
from .routes import (
    console,
    conversations,
    fleet,
    groups,
    inbox,
    inspection,
    jobs,
    knowledge,
    markdown,
    notebooks,
    probes,
    replays,
    reports,
    schedules,
    sessions,
    tenants,
    updates,
    webhooks,
)
from .routes.ag_ui import route as ag_ui
from .routes.mcp import route as mcp

_ABOUT_KEYS = (
    "Each operation lists the scopes that a tenant's key needs for it. The operator's keys have them all, and "
    f"`{OPERATOR}` too. With the header `{TENANT_HEADER}`, the operator acts as that tenant."
)
# These routes stay in the OpenAPI document, since the tests of tenants' isolation walk it.
_INTERNAL = {"name": "Internal", "description": "For the console alone. These routes can change in any release."}


def build_app(client: AsyncClient, keys: Sequence[str], cors_origins: Sequence[str]) -> FastAPI:
    app = FastAPI(
        title="Airwing",
        summary="Run LLM agents as durable background jobs.",
        version=version("airwing"),
        openapi_tags=[_INTERNAL],
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,  # a DELETE with an empty last segment must not be redirected to its parent
        responses={"default": {"model": Error, "description": "An error."}},
        dependencies=[Depends(authorize)],
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _error_response, RequestValidationError: _error_response},
        telemetry={"logs": False},  # they would carry unredacted errors
    )
    app.state.client, app.state.stopping, app.state.cors_origins = client, threading.Event(), cors_origins
    for routes in (
        *(jobs, replays, inbox, updates, sessions, schedules, knowledge, notebooks, groups),
        *(fleet, reports, tenants, webhooks, ag_ui),
    ):
        app.include_router(routes.router, prefix="/v1")
    for routes in (markdown, conversations, inspection):
        app.include_router(routes.router, prefix="/v1", tags=[_INTERNAL["name"]])
    app.include_router(mcp.router)
    app.include_router(probes.router)
    app.include_router(console.router)
    app.mount("/static", console.files)
    app.add_middleware(GateMiddleware, client=client, keys=keys)
    if cors_origins:  # outside the gate: a preflight has no key, and a page must be able to read a refusal
        app.add_middleware(
            CORSMiddleware,
            allow_origins=cors_origins,
            allow_methods=["*"],
            allow_headers=["Authorization", TENANT_HEADER, "Last-Event-ID", "traceparent", "tracestate", *mcp.HEADERS],
            expose_headers=["Retry-After", "Content-Disposition", "WWW-Authenticate"],
        )
    app.openapi = partial(_openapi_with_security, app)
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    return to_api_error(error, caller_of(request)).response()


def _openapi_with_security(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI schema with the bearer scheme added. The middleware checks keys, so FastAPI does not know of them."""
    schema = FastAPI.openapi(app)
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": _ABOUT_KEYS}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation.setdefault("security", [] if is_public(path) else [{"key": [OPERATOR]}])
    return schema
