"""A real Postgres on a free loopback port, and the fixtures that give a test a database."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from support.redis_server import free_port, need_program, wait_until


def postgres_folder():
    """Debian keeps the server's programs off PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(need_program("initdb", *map(str, reversed(debian)))).resolve().parent


class PostgresServer:
    """`options` are the server's settings, such as `fsync="on"`. The user `stranger` has no valid password."""

    def __init__(self, **options):
        self.programs, self.port, self.process = postgres_folder(), free_port(), None
        self.options = {"fsync": "off", "listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | options
        self.folder = Path(tempfile.mkdtemp(prefix="airwing-postgres-"))  # pytest's own are closed to other users
        self._as_user = {"user": "nobody", "cwd": self.folder} if os.geteuid() == 0 else {}  # it refuses root
        if self._as_user:
            shutil.chown(self.folder, "nobody")
        command = [self.programs / "initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale"]
        subprocess.run([*command, self.folder / "data"], check=True, stdout=subprocess.DEVNULL, **self._as_user)
        rules = self.folder / "data/pg_hba.conf"
        rules.write_text(f"host all stranger 127.0.0.1/32 password\n{rules.read_text()}")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
        return self.url(name)

    def start(self):
        options = [f"--{name}={value}" for name, value in self.options.items()]
        command = [self.programs / "postgres", "-D", self.folder / "data", "-p", str(self.port), *options]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        wait_until(self._answers, 120, "Postgres to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def kill(self):
        """An immediate shutdown: the next start recovers as from a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def postgres():
    """Shared by many tests, each in a namespace of its own. A test that harms Postgres starts its own."""
    with PostgresServer(max_connections=400) as server:
        yield server


def database_from(dump, url):
    """Loads SQLite's dump into the empty database at `url`, and returns that."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(url, autocommit=True) as connection:  # the dialects differ only in how they write bytes
            connection.execute(re.sub(r"(?<=[,(])X'(\w*)'", r"'\\x\1'", dump).replace(" BLOB", " BYTEA"))
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """On Postgres the database is shared, so use the fixture `namespace`."""
    return (
        f"sqlite:///{tmp_path}/airwing.db" if request.param == "sqlite" else request.getfixturevalue("postgres").url()
    )
