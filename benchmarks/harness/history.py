"""The archived jobs that `archive.py` lists, and its filters.

A filter has common values and rare ones. It also has values that were common once, in the oldest tenth of the jobs
alone. Those are the hardest: too many to sort, and too far back for a scan from the newest job.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from .clones import title

DAYS = 100
_END = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
_START = _END - timedelta(DAYS)
_FIRST_SERIAL = 10


def _id(number: object) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()[:20]


CASES: dict[str, dict[str, Any]] = {
    "no filter": {},
    "status: common": {"status": "succeeded"},
    "status: once common": {"status": "failed"},
    "status: rare": {"status": "cancelled"},
    "agent: common": {"agent": "bench"},
    "agent: once common": {"agent": "retired"},
    "agent: rare": {"agent": "rare"},
    "mode: common": {"mode": "pilot"},
    "mode: once common": {"mode": "copilot"},
    "mode: rare": {"mode": "navigator"},
    "session: large and old": {"session": "large"},
    "session: small": {"session": _id("session 5")},
    "group: once common": {"group": "backfill"},
    "group: small": {"group": "batch0"},
    "parent": {"parent": _id(0)},
    "since: the last day": {"since": _END - timedelta(1)},
    "until: the first day": {"until": _START + timedelta(1)},
    "since and until: one minute": {"since": _START + timedelta(50), "until": _START + timedelta(50, 60)},
    "metadata: common": {"metadata": {"plan": "team"}},
    "metadata: once common": {"metadata": {"plan": "trial"}},
    "metadata: rare": {"metadata": {"customer": 7}},
    'title: "the"': {"text": "the"},
    'title: "exception"': {"text": "exception"},
    'title: "generator"': {"text": "generator"},
    'title: "metaclass hint"': {"text": "metaclass hint"},
    'title: "invoice", once common': {"text": "invoice"},
    'title: "ticket 77:"': {"text": "ticket 77:"},
    'title: "the object of the class is the", of common words': {"text": "the object of the class is the"},
    'title: "e"': {"text": "e"},
    'title: "zq"': {"text": "zq"},
    'title: "§"': {"text": "§"},
    'title: "東京"': {"text": "東京"},
}


def history(fields: Mapping[str, str], count: int) -> Iterator[tuple[str, dict[str, str]]]:
    """Copies of one job's fields, spread evenly over `DAYS`, in sessions of ten."""
    start, span = int(1000 * _START.timestamp()), DAYS * 86_400_000
    for number in range(count):
        is_old, is_rare, created = number < count // 10, number % 100_000 == 11, start + span * number // count
        session = "large" if is_old and number % 10 == 9 else _id(f"session {number // 10}")
        begins = "東京 §" if is_rare else f"Invoice {number}:" if is_old and number % 100 != 77 else f"Ticket {number}:"
        metadata = {"plan": "trial" if is_old else "team", "customer": number % 50_000}
        changed = {
            "serial": str(_FIRST_SERIAL + number),
            **dict.fromkeys(("created", "started", "finished"), str(created)),
            "session": session,
            "scope": _id(session),
            "status": "cancelled" if is_rare else "failed" if is_old else "succeeded",
            "agent": "rare" if is_rare else "retired" if is_old else "bench",
            "mode": "navigator" if is_rare else "copilot" if is_old else "pilot",
            "group": "backfill" if is_old and number >= 10 else f"batch{number // 100}",
            "spec": json.dumps({"title": title(begins), "metadata": metadata}),
        }
        parent = {"parent": _id(number - number % 100)} if 0 < number % 100 <= 5 else {}
        yield _id(number), {**fields, **changed, **parent}


def matching_ids(url: str, filters: Mapping[str, Any], limit: int) -> tuple[int, list[str]]:
    """How many jobs match, and the newest of them, by a scan that uses no index and none of Airwing's queries."""
    special = {
        "group": "group_name = %s",
        "since": "created >= 1000 * extract(epoch FROM %s)",
        "until": "created < 1000 * extract(epoch FROM %s)",
        "text": "strpos(title, %s) > 0",
        "metadata": "(fields::json ->> 'spec')::jsonb -> 'metadata' @> %s::jsonb",
    }
    where = " AND ".join(special.get(name, f"{name} = %s") for name in filters) or "true"
    values = [json.dumps(value) if isinstance(value, dict) else value for value in filters.values()]
    query = f"SELECT count(*) OVER (), id FROM airwing_jobs WHERE {where} ORDER BY serial DESC LIMIT {limit}"
    with psycopg.connect(url, options="-c enable_indexscan=off -c enable_bitmapscan=off") as connection:
        rows = connection.execute(query, values).fetchall()
    return rows[0][0] if rows else 0, [job_id for _, job_id in rows]
