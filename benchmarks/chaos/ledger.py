"""What the driver has done and seen. It is in SQLite, so that it neither trusts Redis nor grows in memory."""

import sqlite3
import threading

from support.webhooks import change_of

from .workload import OPERATOR

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE jobs (id PRIMARY KEY, owner, kind, name);
CREATE TABLE uploads (job PRIMARY KEY, label);
CREATE TABLE followed (job PRIMARY KEY, label, events, nonces);
CREATE TABLE sessions (owner, name, contents, PRIMARY KEY (owner, name));
CREATE TABLE changes (millis, serial, job, owner, status, description, PRIMARY KEY (millis, serial)) WITHOUT ROWID;
CREATE INDEX changes_by_job ON changes (job);
CREATE TABLE arrivals (endpoint, owner, id, job, description, body, verified, accepted);
CREATE INDEX arrivals_by_job ON arrivals (job);
"""
ENDED = "('succeeded', 'failed', 'cancelled')"


class Ledger:
    """Any thread may use it. A job's kind is `first`, `follow-up`, `child`, `probe`, `tick` or `erased`."""

    def __init__(self, path):
        self._database, self._lock = sqlite3.connect(path, check_same_thread=False), threading.Lock()
        self._database.executescript(_SCHEMA)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._lock:
            self._database.commit()

    def write(self, statement, *values):
        """Whether it changed a row."""
        with self._lock:
            return self._database.execute(statement, values).rowcount > 0

    def rows(self, query, *values):
        """They are fetched as they are iterated over."""
        with self._lock:
            cursor = self._database.execute(query, values)
        while True:
            with self._lock:
                page = cursor.fetchmany(100)
            if not page:
                return
            yield from page

    def column(self, query, *values):
        return (row[0] for row in self.rows(query, *values))

    def value(self, query, *values):
        with self._lock:
            rows = self._database.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def add_job(self, job_id, owner, kind, name=None):
        """False if it has that job already."""
        return self.write("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", job_id, owner, kind, name)

    def add_session(self, owner, name):
        self.write("INSERT OR IGNORE INTO sessions VALUES (?, ?, NULL)", owner, name)

    def add_change(self, update):
        """False if it has that change already."""
        row = (*map(int, update.id.split("-")), update.job_id, update.tenant or OPERATOR, update.status.value)
        return self.write("INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?, ?, ?)", *row, change_of(update))

    def owner_of(self, job_id):
        return self.value("SELECT owner FROM jobs WHERE id = ?", job_id)

    def has_ended(self, job_id):
        return bool(self.value(f"SELECT 1 FROM changes WHERE job = ? AND status IN {ENDED}", job_id))

    def changes_of(self, job_id):
        """Each one's status and description, in the feed's order. They may have been read in another."""
        return list(self.rows("SELECT status, description FROM changes WHERE job = ? ORDER BY millis, serial", job_id))
