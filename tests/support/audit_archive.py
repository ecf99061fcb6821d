"""The audit's checks across Redis and the archive."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import func, select

from airwing.client import NotFound
from airwing.stores.archive import tables
from airwing.stores.archive.rows import events_in
from support.hooked import SECRET

_TABLES = (*tables.OF_A_COPY, tables.FILES)


class Contents(NamedTuple):
    """What a session holds. In the chaos driver, a later job only adds to each part."""

    events: list
    notes: set
    files: set


async def contents_of(session):
    files = {(file.path, hash(await session.read_bytes(file.path))) for file in await session.files()}
    return Contents(await session.events(), {(note.key, note.content) for note in await session.notes()}, files)


def check_sessions(read, earlier):
    """Yields each fault's kind and session. `earlier` has what each held when a job ended. `read` gives that now."""

    def faults(name):
        try:
            now, then = read(name), earlier[name]
        except NotFound:
            return ["session lost"]
        checks = {
            "log has a gap": [int(event.id) for event in now.events] == list(range(1, len(now.events) + 1)),
            "log changed": now.events[: len(then.events)] == then.events,
            "note lost": now.notes >= then.notes,
            "file lost": now.files >= then.files,
        }
        return [kind for kind, holds in checks.items() if not holds]

    with ThreadPoolExecutor(8) as threads:
        for name, kinds in zip(earlier, threads.map(faults, earlier), strict=True):
            yield from ((kind, name) for kind in kinds)


def check_listing(client, job_ids):
    """Each job is listed once, and no other is."""
    page = client.jobs(limit=500)
    listed = Counter(job.id for job in page)
    while page.cursor:
        page = client.jobs(limit=500, cursor=page.cursor)
        listed.update(job.id for job in page)
    yield from (("not listed once", job_id) for job_id in job_ids if listed[job_id] != 1)
    yield from (("listed, but never acknowledged", job_id) for job_id in listed.keys() - job_ids)


def secrets_in_archive(archive):
    found = set()
    with archive.read(rows_at_once=100) as connection:
        for table in _TABLES:
            for row in connection.execute(select(table).where(*archive.where(table))):
                opened = list(events_in(row.data, 0, row.last)) if table is tables.EVENTS else tuple(row)
                found.update(SECRET.findall(str(opened)))
    return found


def row_counts(archive):
    """Of the tables that have any."""
    with archive.read() as connection:
        counts = {
            table.name: connection.scalar(select(func.count()).select_from(table).where(*archive.where(table)))
            for table in _TABLES
        }
    return {name: count for name, count in counts.items() if count}
