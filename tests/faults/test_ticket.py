"""A support ticket from end to end: files in, files out and two crashes, on each provider's protocol."""

import threading

from support.model_server import MODELS, Call, ModelServer, Reply
from support.redis_server import wait_until
from support.sample_files import image, workbook

SUBMITTED = {"photo.jpg": image("JPEG", size=(400, 300)), "order.xlsx": workbook(("item", "price"), ("kettle", 40))}
RETURNED = {"chart.png": image(size=(320, 200)), "credit.xlsx": workbook(("item", "credit"), ("postage", 7))}


def test_a_tickets_files_outlive_its_workers_and_come_back_byte_for_byte(fleet):
    answer = threading.Event()
    calls = [Call("read_file", {"path": "order.xlsx"}), Call("report"), Call("read_file", {"path": "credit.xlsx"})]

    def reply(request):
        done = sum(message.role == "tool" for message in request.messages)
        return calls[done] if done < len(calls) else Reply("Refunded.", gate=answer)

    for name, data in RETURNED.items():
        (fleet.folder / name).write_bytes(data)
    with ModelServer(reply) as server:
        fleet.env |= server.env | {"AIRWING_AGENTS": "support.ticket_agent", "AIRWING_LEASE_SECONDS": "2"}
        fleet.env["AIRWING_MODE"] = "a,b,c"
        for mode, model in zip("ABC", MODELS, strict=True):
            fleet.env |= {f"AIRWING_MODES__{mode}__TOOL_GROUPS": "files", f"AIRWING_MODES__{mode}__MODEL": model}
        worker = fleet.fork()
        jobs = [fleet.client.submit("It leaks.", agent="support", mode=mode, files=SUBMITTED) for mode in "abc"]
        wait_until(lambda: len(fleet.effects()) >= 3, 60)
        worker.kill()  # inside the tool, before its files are stored

        fleet.open_gate("report")
        worker = fleet.fork()
        wait_until(lambda: len({each.protocol for each in server.requests if "postage" in each.text}) == 3, 60)
        worker.kill()  # in the last model call, so the next worker has the files only from the stores

        answer.set()
        seen = len(server.requests)
        fleet.fork()
        assert [job.result(60).output for job in jobs] == ["Refunded."] * 3

    assert server.refusals == []
    assert {request.protocol for request in server.requests[seen:]} == {"chat", "messages", "responses"}
    for request in server.requests[seen:]:
        assert [(shown.width, shown.height) for shown in request.images] == [(400, 300), (320, 200)]
        assert "kettle" in request.text and "postage" in request.text
    for job in jobs:
        session = fleet.client.session(job.id)
        assert {file.path: session.read_bytes(file.path) for file in session.files()} == SUBMITTED | RETURNED
        assert {file.version for file in session.files()} == {1}
