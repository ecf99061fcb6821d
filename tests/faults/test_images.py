"""Images across workers: a takeover sends the same bytes, and 0.1 never answers without them."""

import threading

from support.agents import script
from support.fleet import AGENTS
from support.model_server import MODELS, Call, ModelServer, Reply
from support.pictures import noise, saved, scan, screenshot
from support.redis_server import wait_until
from support.release import release  # noqa: F401


def test_the_worker_that_takes_over_sends_the_same_request(fleet):
    gate = threading.Event()

    def reply(request):
        read = any(message.role == "tool" for message in request.messages)
        return Reply("Done.", gate=gate) if read else Call("read_file", {"path": "photo.jpg"})

    files = {"photo.jpg": saved(noise((1500, 1000)), "JPEG"), "shot.png": screenshot(), "scan.pdf": scan(2)}
    with ModelServer(reply) as server:
        env = server.env | {"AIRWING_LEASE_SECONDS": "2", "AIRWING_MODE": "a,b,c"}
        for mode, model in zip("ABC", MODELS, strict=True):
            env |= {f"AIRWING_MODES__{mode}__TOOL_GROUPS": "files", f"AIRWING_MODES__{mode}__MODEL": model}
        first = fleet.fork(**env)
        jobs = [fleet.client.submit("Look.", mode=mode, files=files) for mode in "abc"]
        wait_until(lambda: len(server.requests) == 6)
        first.kill()
        gate.set()
        fleet.fork(**env)
        assert [(job.result(60).output, job.info().attempts) for job in jobs] == [("Done.", 2)] * 3
    assert ([len(request.images) for request in server.requests[6:]], server.refusals) == ([5] * 3, [])
    assert all(request.body in [before.body for before in server.requests[:6]] for request in server.requests[6:])


def test_a_released_worker_leaves_a_session_with_images_to_a_newer_one(fleet, release):  # noqa: F811
    fleet.env["AIRWING_AGENTS"] = AGENTS
    new = fleet.fork()
    fleet.client.submit(script("Seen."), agent="actor", session="s", files={"shot.png": screenshot()}).result(60)
    new.kill()
    fleet.start(AIRWING_DEFER_SECONDS="0", **release)
    job = fleet.client.submit(script("Guessed."), session="s")
    info = wait_until(lambda: (info := job.info()).status.ended and info)
    assert info.reason == "unsupported_version" and "images_enabled/1" in info.error
