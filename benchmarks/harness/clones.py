"""Many finished jobs in little time: copies of jobs that a worker really ran, each with its own names and title."""

from __future__ import annotations

import hashlib
import json
import random
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import psycopg

from airwing.stores.archive.rows import job_rows
from airwing.stores.archive.tables import JOBS, TERMS
from airwing.stores.queue.submission import TITLE_CHARS

from .workload import PROSE

PREFIX = "airwing:v1:"
_AT_ONCE = 500
_PENDING_ROWS = 1_000
_random = random.Random(0)

_CLONE = """
local prefix, source, id, name, scope, spec = unpack(ARGV)
local call, job, log = redis.call, prefix .. 'job:' .. id, prefix .. 'log:' .. scope
local serial, length = call('INCR', prefix .. 'serial'), call('XLEN', log)
call('COPY', prefix .. 'job:' .. source, job)
call('COPY', prefix .. 'input:' .. source, prefix .. 'input:' .. id)
local events = call('XRANGE', prefix .. 'log:' .. call('HGET', job, 'scope'), '-', '+')
for i, event in ipairs(events) do
  call('XADD', log, (length + i) .. event[1]:match('-.*'), 'j', id, 'e', event[2][4])
end
call('HSET', job, 'serial', serial, 'session', name, 'scope', scope, 'spec', spec, 'first', length + 1,
  'last', length + #events)
call('COPY', prefix .. 'session:' .. source, prefix .. 'session:' .. name)
call('HSET', prefix .. 'session:' .. name, 'scope', scope, 'agent_source', id, 'mode_source', id)
call('ZADD', prefix .. 'idle', call('ZSCORE', prefix .. 'idle', source), name)
call('ZADD', prefix .. 'jobs', serial, id)
for _, index in ipairs({'status', 'agent', 'mode', 'session'}) do
  call('ZADD', prefix .. 'by-' .. index .. ':' .. call('HGET', job, index), serial, id)
end
"""


def title(start: str) -> str:
    """As long as a title gets, and as varied as English."""
    at = _random.randrange(len(PROSE) - TITLE_CHARS)
    return f"{start} {PROSE[at : at + TITLE_CHARS]}"[:TITLE_CHARS]


def clone_in_redis(redis: Any, sources: Sequence[str], count: int, session: str | None = None) -> list[str]:
    """Copies of one-off jobs, each in a session of its own or all in one. Returns their ids. None is due to move."""
    ids, scope, clone = (
        [secrets.token_hex(10) for _ in range(count)],
        secrets.token_hex(10),
        redis.register_script(_CLONE),
    )
    for start in range(0, count, _AT_ONCE):
        with redis.pipeline(transaction=False) as pipe:
            for number, job_id in enumerate(ids[start : start + _AT_ONCE], start):
                spec = json.dumps({"title": title(f"Ticket {number}:"), "metadata": {"customer": number}})
                place = (session, scope) if session else (job_id, secrets.token_hex(10))
                clone(args=[PREFIX, _random.choice(sources), job_id, *place, spec], client=pipe)
            pipe.execute()
    return ids


def load_into_archive(redis: Any, url: str, jobs: Iterable[tuple[str, Mapping[str, str]]], given: bytes) -> None:
    """Replace the archive's jobs. Rows and markers are a move's, but sessions' rows and logs are left out."""
    markers, groups, newest = defaultdict[str, dict[str, int]](dict), Counter[str](), 0
    with psycopg.connect(url, autocommit=True) as first, psycopg.connect(url, autocommit=True) as second:
        indexes = first.execute(
            "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = ANY(%s) AND indexname NOT LIKE '%%pkey'",
            [[JOBS.name, TERMS.name]],
        ).fetchall()
        first.execute(f"TRUNCATE {JOBS.name}, {TERMS.name}")
        for name, _ in indexes:
            first.execute(f"DROP INDEX {name}")
        job_columns, term_columns = JOBS.c.keys(), TERMS.c.keys()
        with (
            first.cursor().copy(f"COPY {JOBS.name} FROM STDIN") as job_copy,
            second.cursor().copy(f"COPY {TERMS.name} FROM STDIN") as term_copy,
        ):
            for job_id, fields in jobs:
                job, terms = job_rows(job_id, fields, given, None)
                common = {"namespace": "airwing", "scope": fields["scope"]}
                job_copy.write_row([*map((common | job).get, job_columns)])
                for term in terms:
                    term_copy.write_row([*map((common | term).get, term_columns)])
                for name in (f"job:{job_id}", f"session:{fields['session']}", f"scope:{fields['scope']}"):
                    digest = hashlib.sha1(name.encode()).hexdigest()  # as `marker` in prelude.lua
                    markers[f"{PREFIX}archived:{int(digest[:4], 16) % 16384:04x}"][digest[4:18]] = 1
                groups[job["group_name"]] += 1
                newest = job["serial"]
        first.execute("SET maintenance_work_mem = '512MB'")
        for _, definition in indexes:
            first.execute(definition)
        first.execute("VACUUM ANALYZE")  # as autovacuum would have by now
        # The newest rows go in again, so that the title index has a list of pending entries, as it does in use.
        taken = f"DELETE FROM {JOBS.name} WHERE serial > {newest - _PENDING_ROWS} RETURNING *"
        first.execute(f"WITH taken AS ({taken}) INSERT INTO {JOBS.name} SELECT * FROM taken")
        first.execute("CHECKPOINT")
    with redis.pipeline(transaction=False) as pipe:
        for shard, names in markers.items():
            pipe.hset(shard, mapping=names)
        for group in filter(None, groups):
            pipe.hset(f"{PREFIX}group:{group}", "archived", groups[group])
        pipe.set(f"{PREFIX}serial", newest).hset(f"{PREFIX}archive", "newest", newest).execute()
