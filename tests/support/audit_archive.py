"""The audit's checks across Redis and the archive."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import NamedTuple
from zlib import crc32, decompress

from sqlalchemy import func, select

from airwing.client import NotFound
from airwing.stores.archive import tables
from support.hooked import SECRET
from support.job_record import scratch_database

_TABLES = (*tables.OF_A_COPY, tables.FILES)


class Contents(NamedTuple):
    """What a session holds. In the chaos driver, a later job only adds to each part."""

    events: list
    notes: set
    files: set


async def contents_of(session):
    """It reads files and notes only where the log has written some, which spares a long run most of its reads."""
    events = await session.events()
    listed = await session.files() if any(event.type == "file_written" for event in events) else ()
    files = {(file.path, crc32(await session.read_bytes(file.path))) for file in listed}
    notes = await session.notes() if any(getattr(event, "name", "") == "save_note" for event in events) else ()
    return Contents(events, {(note.key, note.content) for note in notes}, files)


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
    database, cursor = scratch_database(), None
    database.execute("CREATE TABLE jobs (id, expected, listed)")
    database.executemany("INSERT INTO jobs VALUES (?, 1, 0)", ((job_id,) for job_id in job_ids))
    while True:
        page = client.jobs(limit=500, cursor=cursor)
        database.executemany("INSERT INTO jobs VALUES (?, 0, 1)", ((job.id,) for job in page))
        if not (cursor := page.cursor):
            break
    wrong = "SELECT id, max(expected) FROM jobs GROUP BY id HAVING sum(listed) != max(expected)"
    for job_id, expected in database.execute(wrong):
        yield "not listed once" if expected else "listed, but never acknowledged", job_id


def secrets_in_archive(archive, pattern=SECRET):
    found = set()
    with archive.read(rows_at_once=100) as connection:
        for table in _TABLES:
            for row in connection.execute(select(table).where(*archive.where(table))):
                for text in _events_as_json(row.data) if table is tables.EVENTS else [str(tuple(row))]:
                    found.update(pattern.findall(text))
    return found


def _events_as_json(frames):
    """Parsing them would take most of a long run's audit."""
    stream = BytesIO(frames)
    for header in stream:
        body = stream.read(int(header.split()[-1])).partition(b" ")[2]
        yield (body if body.startswith(b"{") else decompress(body)).decode()


def row_counts(archive):
    """Of the tables that have any."""
    with archive.read() as connection:
        counts = {
            table.name: connection.scalar(select(func.count()).select_from(table).where(*archive.where(table)))
            for table in _TABLES
        }
    return {name: count for name, count in counts.items() if count}
