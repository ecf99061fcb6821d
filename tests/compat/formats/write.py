"""Writes the fixture of the current layout of keys: `PYTHONPATH=tests python tests/compat/formats/write.py`.

Run it once for each new `KEY_VERSION`. An older fixture is never written again: it is what users' Redis holds.
"""

import json
import socket
import sys
import tempfile
from pathlib import Path

from airwing.client import Limits
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.stores.redis.keys import KEY_VERSION
from support.agents import call, script
from support.fleet import Fleet
from support.redis_server import RedisServer, wait_until
from support.stored import dump, read_everything

HERE = Path(__file__).resolve().parent
SETTINGS = {
    "AIRWING_AGENTS": str(HERE / "agents.py"),
    "AIRWING_MODE": "navigator",
    "AIRWING_MODES__NAVIGATOR__TOOL_GROUPS": "planning,files,memory,workspace,rewind,delegation,human",
    "AIRWING_RATE_LIMITS": '{"typist": {"requests_per_minute": 0.1}}',
    "WRITING_FIXTURE": "1",
    "PYTHONPATH": str(HERE.parents[1]),
}


def fill(fleet, redis):
    client, worker = fleet.client, fleet.start()

    def submit(session, *steps, **options):
        return client.submit(script(*steps), session=session, **{"agent": "actor", "mode": "navigator"} | options)

    handbook = client.knowledge("handbook")
    handbook.set_language("german")
    handbook.add_many([("refunds", "Erstattungen dauern fünf Tage.", "Erstattung"), ("long", "la " * 180_000)])
    handbook.add("removed", "Gone.")
    handbook.remove("removed")
    client.notebook("team").save("tone", "Be kind. ☺", importance=5)

    work = submit(
        "finished",
        [call("add_todo", item="Plan"), call("save_note", key="fact", content="A fact.")],
        call("write_file", path="report.md", content="First."),
        [call("write_file", path="report.md", content="Second."), call("complete_todo", index=0)],
        call("delegate", task=script("From the child."), files=["in.txt"]),
        call("ask_user", question="Which?"),
        call("effect", label="before"),
        "Done.",
        files={"in.txt": "Given."},
        metadata={"user": 42},
        knowledge="handbook",
        idempotency_key="in-a-session",
        group="batch",
    )
    question = wait_until(lambda: work.info().pending)[0]
    work.send("Be brief.")
    work.answer(question.id, "That one.", by="operator")
    work.result(60)
    client.session("finished").fork(name="fork")
    submit("long", agent="reader").result(60)
    failed = submit(None, call("get_todo"), limits=Limits(max_steps=1), notebook="team", idempotency_key="anywhere")
    wait_until(lambda: failed.info().status.ended)
    submit("deleted", "Done.", files={"in.txt": "Left for the sweeper."}).result(60)

    client.group("batch", max_cost=5, max_running=1)
    waiting = submit("waiting", call("guarded", label="approved"), "Waiting job done.", group="batch")
    wait_until(lambda: waiting.info().status == "waiting")
    waiting.send("Unread.")
    submit("waiting", "Next in line done.")
    submit("held", "Held job done.", group="batch")
    submit("cancelled", "Never.", delay=60).cancel()
    running = submit("running", "Running job done.", agent="typist")
    wait_until(lambda: redis.exists(f"airwing:v{KEY_VERSION}:draft:{running.id}"))
    worker.kill()
    worker.wait()

    submit("queued", call("effect", label="queued"), "Queued job done.", priority="high")
    submit("delayed", "Delayed job done.", delay=1)
    THREAD.wait(backend_of(inner(client)).stores.sessions.delete("deleted"))
    for update in list(client.updates("billing", timeout=0))[:-1]:
        update.ack()


def main():
    if (path := HERE / f"v{KEY_VERSION}.json").exists():
        sys.exit(f"{path} exists. A format that was released keeps its fixture.")
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as server,
        Fleet(server.url, "airwing", folder, **SETTINGS) as fleet,
    ):
        fill(fleet, server.redis)
        fixture = {"keys": dump(server.redis, "airwing"), "reads": read_everything(fleet.client)}
    text = json.dumps(fixture, indent=1, ensure_ascii=False)
    path.write_text(text.replace(f'"{socket.gethostname()}-', '"host-') + "\n", "utf-8")


if __name__ == "__main__":
    main()
