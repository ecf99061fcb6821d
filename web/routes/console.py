"""Serves the console's files. Its URLs are all relative, so it also works under a prefix."""

from __future__ import annotations

import mimetypes
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

_FOLDER = Path(__file__).parent.parent / "static"

mimetypes.add_type("text/javascript", ".js")  # a system's table can say otherwise, and then no module loads

files = StaticFiles(directory=_FOLDER)
router = APIRouter()


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def console() -> FileResponse:
    return FileResponse(_FOLDER / "index.html")


@router.get("/docs", include_in_schema=False)
async def reference() -> RedirectResponse:
    return RedirectResponse("./#/api")
