"""The processes that a benchmark starts: each on a free loopback port, in a folder of its own, and gone afterwards."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, Self

import psutil
import redis

BENCHMARKS = Path(__file__).resolve().parents[1]
Fsync = Literal["always", "everysec"]

signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind as for Ctrl-C, so that no server is left running


def environment(**variables: str) -> dict[str, str]:
    """None of the caller's keys, proxies, tracing or settings reach a measured process."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "PYTHONPATH": str(BENCHMARKS), **variables}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    stop_signal = signal.SIGKILL

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="airwing-bench-"))
        self._log = self.folder / "log"

    def start(self, *command: object, **options: Any) -> None:
        with self._log.open("w") as log:
            options = {"env": environment(), "stdin": subprocess.DEVNULL, "stdout": log, **options}
            self.process = psutil.Popen([*map(str, command)], cwd=self.folder, stderr=log, **options)

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{type(self).__name__} {what}:\n{self._log.read_text()[-3000:]}")

    def wait_until(self, ready: Callable[[], object], otherwise: str = "did not start") -> None:
        deadline = time.monotonic() + 120
        while not ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                failure = self.failure(otherwise)
                self.__exit__()
                raise failure
            time.sleep(0.02)

    def cpu_seconds(self) -> float:
        """User and system time, with that of its children, living or dead."""
        seconds = 0.0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def peak_bytes(self) -> int:
        """The most resident memory that the process has had. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(self.stop_signal)
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Server(Process):
    def __init__(self) -> None:
        super().__init__()
        self.port = _free_port()

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class ModelServer(Server):
    def __init__(self) -> None:
        super().__init__()
        self.variables = {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.port}/v1", "OPENAI_API_KEY": "none"}
        self.start(sys.executable, "-m", "harness.model", self.port)
        self.wait_until(self.listens)


class Redis(Server):
    """With an append-only file. It is never rewritten, as Postgres takes no checkpoint in so short a run."""

    def __init__(self, fsync: Fsync = "everysec") -> None:
        if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
            sys.exit("The benchmarks need redis-server or valkey-server on PATH.")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.redis: Any = redis.Redis("127.0.0.1", self.port, protocol=2)
        durability = ["--save", "", "--appendonly", "yes", "--appendfsync", fsync, "--auto-aof-rewrite-percentage", 0]
        # Latency tracking takes 24 kB at each command's first use, which would count as stored.
        self.start(program, "--bind", "127.0.0.1", "--port", self.port, "--latency-tracking", "no", *durability)
        self.wait_until(lambda: self.listens() and self.redis.ping())

    def stored_bytes(self) -> int:
        """Memory as allocated, without the buffers of clients and of the file."""
        memory, clients = self.redis.pipeline().info("memory").client_list().execute()
        return memory["used_memory"] - memory["mem_aof_buffer"] - sum(int(client["tot-mem"]) for client in clients)


class Postgres(Server):
    """With its defaults, so `fsync` and `synchronous_commit` are on."""

    stop_signal = signal.SIGQUIT

    def __init__(self) -> None:
        self._programs = postgres_programs()
        super().__init__()
        password, owner = secrets.token_hex(8), "nobody" if os.geteuid() == 0 else None  # it will not run as root
        self.url = f"postgresql://bench:{password}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(password)
        if owner:
            shutil.chown(self.folder, owner)
        initdb = [
            self._programs / "initdb",
            "-Ddata",
            "-Ubench",
            "-Ascram-sha-256",
            "--pwfile=password",
            "-EUTF8",
            "-N",
        ]
        subprocess.run(initdb, cwd=self.folder, user=owner, env=environment(), stdout=subprocess.DEVNULL, check=True)
        self.start(self._programs / "postgres", "-Ddata", "-h127.0.0.1", f"-p{self.port}", "-k", "", user=owner)
        self.wait_until(lambda: subprocess.call([self._programs / "pg_isready", "-qd", self.url]) == 0)

    def stored_bytes(self) -> int:
        """Tables and indexes at their smallest: compressed, without dead rows, and without the write-ahead log."""
        for table in self._query("select relid::regclass from pg_stat_user_tables").split():
            self._query(f"vacuum full {table}")
        return int(self._query("select coalesce(sum(pg_total_relation_size(relid)), 0) from pg_stat_user_tables"))

    def _query(self, sql: str) -> str:
        return subprocess.check_output([self._programs / "psql", "-XAtc", sql, self.url], text=True)


class Temporal(Server):
    """Temporal's development server, on a SQLite file that is synced at each commit."""

    def __init__(self) -> None:
        program = temporal_program()
        super().__init__()
        self.url, self._file = f"127.0.0.1:{self.port}", self.folder / "temporal.db"
        address = ["--ip", "127.0.0.1", "--port", self.port, "--headless"]
        # Its default, a rollback journal, keeps no more than a write-ahead log does, and syncs more often.
        pragmas = ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
        variables = environment(HOME=str(self.folder), TEMPORAL_VERSION_CHECK_DISABLED="1")
        self.start(program, "server", "start-dev", *address, "--db-filename", self._file, *pragmas, env=variables)
        self.wait_until(lambda: "Temporal Metrics:" in self._log.read_text())  # the last line of its start-up

    def stored_bytes(self) -> int:
        """Tables and indexes at their smallest: a vacuumed copy, without the queues of tasks that it deletes later."""
        with closing(sqlite3.connect(self._file)) as live, closing(sqlite3.connect("", isolation_level=None)) as copy:
            live.backup(copy)
            for (table,) in copy.execute("select name from sqlite_master where type = 'table'").fetchall():
                if table.endswith(("tasks", "tasks_v2")):
                    copy.execute(f"delete from {table}")
            copy.execute("vacuum")
            return copy.execute("select page_count * page_size from pragma_page_count, pragma_page_size").fetchone()[0]


def temporal_program() -> str:
    if not (program := shutil.which("temporal")):
        sys.exit(
            "The comparison needs Temporal's CLI, `temporal`, on PATH. conda-forge has it:\n"
            "    micromamba create -p DIR -c conda-forge temporalio-cli\n"
            "Then add DIR/bin to PATH. Or name the other systems with --systems."
        )
    return program


def postgres_programs() -> Path:
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        sys.exit("The peers need Postgres: install it (apt-get install postgresql), or put its initdb on PATH.")
    return found[-1].parent
