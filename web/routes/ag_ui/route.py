"""The AG-UI endpoint, for chat front ends."""

from __future__ import annotations

from ag_ui.core import RunAgentInput
from fastapi import APIRouter, Request, Response

from ....stores.queue.submission import SubmitOptions
from ...callers import needs
from ...names import Name
from ...streams import ERROR_FRAME, stream_frames
from ..common import AppCaller
from ..jobs import callers_trace
from ..url_options import UrlOptions
from .run import STOPPING, error_frame, run_frames
from .thread import start_run

router = APIRouter(tags=["Chat"])


@router.post(
    "/ag-ui/{agent}",
    response_class=Response,
    responses={200: {"description": "Each event's `data` is an AG-UI event.", "content": {"text/event-stream": {}}}},
    openapi_extra=needs("read", "submit"),
)
async def run_agent(
    caller: AppCaller, request: Request, agent: Name, options: UrlOptions, body: RunAgentInput
) -> Response:
    """One run of the AG-UI protocol. The thread is a session, and a new message is a job.

    Sending a message again attaches to its job. Deciding a call in `resume` also needs the scope `decide`.
    """
    with callers_trace(request):
        jobs = await start_run(caller, body, options | SubmitOptions(agent=agent))
    request.scope[ERROR_FRAME] = error_frame
    return stream_frames(run_frames(caller, body, jobs), request.app.state.stopping, caller, error_frame, STOPPING)
