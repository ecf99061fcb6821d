"""uvicorn, set up so that open event streams do not hold up a shutdown."""

from __future__ import annotations

import signal
import socket
from importlib.util import find_spec
from types import FrameType

import uvicorn
from fastapi import FastAPI

SHUTDOWN_SECONDS = 10


class HttpServer(uvicorn.Server):
    """A uvicorn server that tells the app's streams and long polls to end when it shuts down."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app
        if find_spec("sse_starlette"):
            from sse_starlette.sse import AppStatus

            # The MCP SDK streams with this, which would cut a call off at a shutdown, before it returns its job's id.
            AppStatus.disable_automatic_graceful_drain()
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,  # logging is the caller's to set up
                log_level="warning",
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Request a shutdown. uvicorn's handler would re-raise the signal before the caller has cleaned up."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.stopping.set()
        await super().shutdown(sockets)
