"""A model provider on loopback that speaks all three protocols, and refuses what the real ones refuse.

    def reply(request):
        return "done" if request.results else Call("lookup", {"n": 1})

    with ModelServer(reply) as server:
        ...  # run a worker with `server.env` and one of MODELS
        assert server.requests[0].tools == ["lookup"] and not server.refusals

The function runs on the request's own thread, so it may block. It returns text, a `Call`, a list of calls, a `Reply`
or an `HttpError`. A list of those in place of the function is served in order.
"""

from .neutral import FAULTS, Call, HttpError, Message, Reply, Request
from .rules import check_request
from .server import KEY, MODELS, ModelServer

__all__ = [
    "FAULTS",
    "KEY",
    "MODELS",
    "Call",
    "HttpError",
    "Message",
    "ModelServer",
    "Reply",
    "Request",
    "check_request",
]
