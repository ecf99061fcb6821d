"""Wrote webhooks.json, once: `PYTHONPATH=tests python tests/compat/formats/write_webhooks.py`."""

import json
import sys
import tempfile
from pathlib import Path

from support.fleet import Fleet
from support.redis_server import RedisServer, wait_until
from support.stored import dump
from support.webhooks import Receiver

TARGET = Path(__file__).resolve().with_name("webhooks.json")


def fail_one_delivery(fleet, receiver, client, session, **settings):
    worker = fleet.start(**receiver.env(statuses="cancelled", **settings))
    errors = wait_until(fleet.client.webhooks)[0].errors
    client.submit("Go.", agent="actor", session=session, delay=600, metadata={"order": 42}).cancel()
    wait_until(lambda: fleet.client.webhook("app").info().errors > errors)
    worker.terminate()
    worker.wait()


if TARGET.exists():
    sys.exit(f"{TARGET.name} exists. A format that was released keeps its fixture.")
with (
    tempfile.TemporaryDirectory() as folder,
    RedisServer(folder) as server,
    Receiver(lambda request: 500) as receiver,
    Fleet(server.url, "airwing", folder) as fleet,
):
    fail_one_delivery(fleet, receiver, fleet.client, "failed", give_up_seconds=0)
    fail_one_delivery(fleet, receiver, fleet.client.for_tenant("acme"), "pending", backoff_seconds=3_600)
    keys = dump(server.redis, "airwing")

TARGET.write_text(json.dumps(keys, indent=1) + "\n")
