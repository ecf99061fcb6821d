"""Wrote schedules.json, once: `PYTHONPATH=tests python tests/compat/formats/write_schedules.py`."""

import json
import sys
import tempfile
from pathlib import Path

from airwing.client import Client, Limits
from support.agents import call, script
from support.redis_server import RedisServer
from support.schedules import YEARLY, make_due
from support.stored import dump

TARGET = Path(__file__).resolve().with_name("schedules.json")

if TARGET.exists():
    sys.exit(f"{TARGET.name} exists. A format that was released keeps its fixture.")
with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
    client = Client(server.url, namespace="airwing")
    options = {"agent": "actor", "limits": Limits(max_steps=5), "files": {"a.txt": "Text.", "b.txt": b"Bytes."}}
    client.schedule("due", script(call("read_file", path="b.txt")), cron=YEARLY, timezone="Europe/Paris", **options)
    make_due(client, "due")
    client.for_tenant("acme").schedule("paused", "Go.", cron="@daily").pause()
    keys = dump(server.redis, "airwing")

TARGET.write_text(json.dumps(keys, indent=1) + "\n")
