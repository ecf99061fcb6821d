"""Builds the FastAPI app from the routes, the console and the middleware."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..client import AsyncClient
from .access import is_public
from .errors import Error, to_api_error
from .gate import GateMiddleware
from .routes import console, fleet, groups, inbox, jobs, knowledge, notebooks, probes, reports, sessions


def build_app(client: AsyncClient, keys: Sequence[str]) -> FastAPI:
    app = FastAPI(
        title="Airwing",
        summary="Run LLM agents as durable background jobs.",
        version=version("airwing"),
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,  # a DELETE with an empty last segment must not be redirected to its parent
        responses={"default": {"model": Error, "description": "An error."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _error_response, RequestValidationError: _error_response},
        telemetry={"logs": False},  # they would carry unredacted errors
    )
    app.state.client, app.state.stopping = client, threading.Event()
    for routes in (jobs, inbox, sessions, knowledge, notebooks, groups, fleet, reports):
        app.include_router(routes.router, prefix="/v1")
    app.include_router(probes.router)
    app.include_router(console.router)
    app.mount("/static", console.files)
    app.add_middleware(GateMiddleware, keys=keys)
    app.openapi = partial(_openapi_with_security, app)
    return app


async def _error_response(_: Request, error: Exception) -> Response:
    return to_api_error(error).response()


def _openapi_with_security(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI schema with the bearer scheme added. The middleware checks keys, so FastAPI does not know of them."""
    schema = FastAPI.openapi(app)
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if is_public(path) else [{"key": []}]
    return schema
