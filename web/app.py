"""Puts the routes, the console and the gate together."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from ..client import AsyncClient
from .access import is_open
from .errors import Error, refusal_for
from .gate import Gate
from .routes import console, fleet, groups, inbox, jobs, knowledge, notebooks, probes, sessions


def build_app(client: AsyncClient, keys: Sequence[str]) -> FastAPI:
    app = FastAPI(
        title="Airwing",
        summary="Run LLM agents as durable background jobs.",
        version=version("airwing"),
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,  # or a DELETE with an empty last name could be sent on to what holds it
        responses={"default": {"model": Error, "description": "An error."}},
        generate_unique_id_function=_operation_id,
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
        telemetry={"logs": False},  # they would carry errors that no one has redacted
    )
    app.state.client, app.state.stopping = client, threading.Event()
    for routes in (jobs, inbox, sessions, knowledge, notebooks, groups, fleet):
        app.include_router(routes.router, prefix="/v1")
    app.include_router(probes.router)
    app.include_router(console.router)
    app.mount("/static", console.files)
    app.add_middleware(Gate, keys=keys)
    app.openapi = partial(_with_keys, app)
    return app


def _operation_id(route: APIRoute) -> str:
    return route.name


async def _refuse(_: Request, error: Exception) -> Response:
    return refusal_for(error).response()


def _with_keys(app: FastAPI) -> dict[str, Any]:
    """The gate checks keys before FastAPI sees a request, so FastAPI does not know to describe them."""
    schema = FastAPI.openapi(app)
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if is_open(path) else [{"key": []}]
    return schema
