"""Wrote tenants-v2.json, once: `PYTHONPATH=tests python tests/compat/formats/write_tenants.py`."""

import json
import sys
import tempfile
from pathlib import Path

from airwing.client import Client
from airwing.stores.redis.connection import RedisConnection
from support.agents import actor, script
from support.redis_server import RedisServer
from support.serving import serving
from support.stored import dump

TARGET = Path(__file__).resolve().with_name("tenants-v2.json")

if TARGET.exists():
    sys.exit(f"{TARGET.name} exists. A format that was released keeps its fixture.")
with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
    operator = Client(server.url, namespace="airwing")
    acme, options = operator.for_tenant("acme"), {"agent": "actor", "retention": 0}
    key = operator.tenant("acme", weight=2, max_running=1, agents=["actor"]).create_key("backend", ["read"])
    acme.knowledge().add("rules", "Refunds take eleven days.")
    acme.notebook("team").save("owner", "Accounts.")
    with serving([actor], RedisConnection(server.url, "airwing")) as served:
        served.for_tenant("acme").submit(script("Ended."), session="chat", group="batch", **options).result(60)
    acme.submit(script("Ready."), idempotency_key="once", **options)
    acme.submit(script("Held."), **options)
    keys = {name: value for name, value in dump(server.redis, "airwing").items() if "celery" not in name}

lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in keys.items())
TARGET.write_text(f'{{"secret": "{key.secret}", "keys": {{\n{lines}\n}}}}\n')
