"""Wrote v2.json and archive-v1.sql, once: `PYTHONPATH=tests python tests/compat/formats/write_archive.py`.

They are the namespace of v1.json after its idle sessions were archived. v2.json has only the keys that this changed,
and null for those that it removed.
"""

import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from airwing.stores.archive.archive import Archive
from airwing.stores.archive.archiver import Archiver
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.sql.database import Database
from support.redis_server import RedisServer, wait_until
from support.stored import dump, load

HERE = Path(__file__).resolve().parent

if (HERE / "v2.json").exists():
    sys.exit("v2.json exists. A format that was released keeps its fixture.")
with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
    redis, keys = server.redis, json.loads((HERE / "v1.json").read_text("utf-8"))["keys"]
    load(redis, "airwing", {name: value for name, value in keys.items() if name != "v1:heartbeats"})
    redis.zadd("airwing:v1:idle", dict.fromkeys(redis.zrange("airwing:v1:idle", 0, -1), 2**50))  # so none ever expires
    before, database = dump(redis, "airwing"), Database(f"sqlite:///{folder}/a.db")
    archiver = Archiver(Archive(RedisConnection(server.url, "airwing"), database, with_files=True, with_notes=True), 0)
    wait_until(lambda: not archiver.work() and not redis.exists("airwing:v1:archivable"))
    after = dump(redis, "airwing")
    statements = list(sqlite3.connect(f"{folder}/a.db").iterdump())

lasting = (name for name in sorted(before | after) if "expires_in" not in after.get(name, {}))
changes = {name: after.get(name) for name in lasting if after.get(name) != before.get(name)}
lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in changes.items())
(HERE / "v2.json").write_text(f"{{\n{lines}\n}}\n")
(HERE / "archive-v1.sql").write_text(
    "".join(f"{' '.join(each.split()) if each.startswith('CREATE') else each}\n" for each in statements)
)
