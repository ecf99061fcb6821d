"""What `run` and `dev` set up around a job: a Redis, a worker and the console."""

from __future__ import annotations

import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ...config.settings import Settings
from ...records import AirwingError, ConfigError, JobInfo, StoreUnavailable, WorkerInfo
from ...records.transitions import RESUMED, Ready
from ...stores.queue.celery_broker import CeleryBroker
from ..output.terminal import warn
from .children import AIRWING, child, last_line, tail
from .private_archive import use_private_archive
from .private_redis import prepare_data_dir, private_redis

if TYPE_CHECKING:
    from ...client import Client

WORKER_START_SECONDS = 300
DEV_DRAIN_SECONDS = 3
NOTHING_KEPT = "There is no redis-server 7+ on PATH, so Airwing runs on fakeredis, and nothing is kept."

_POLL_SECONDS = 0.03
_EXIT_SECONDS = 5


@contextmanager
def redis_for(settings: Settings, *, start_archive: bool = False) -> Generator[str]:
    """The URL of the Redis that is set, or else of the folder's private one, whose archive is a file beside it."""
    if settings.redis_url:
        from ...stores.redis.checks import require_usable
        from ...stores.redis.connection import RedisConnection

        require_usable(RedisConnection(url := settings.redis_url.get_secret_value(), settings.namespace))
        prepare_data_dir(settings.data_dir)
        yield url
        return
    with private_redis(settings.data_dir) as redis:
        if not redis.persistent:
            warn(NOTHING_KEPT)
            os.environ["AIRWING_DATA_DIR"] = str(redis.scratch)  # or the children would leave their indexes behind
            os.environ["AIRWING_DATABASE_URL"] = ""  # an archive would outlast what it belongs to
        else:
            use_private_archive(settings, create=start_archive)
        yield redis.url


@contextmanager
def writable_data_dir(settings: Settings) -> Generator[Settings]:
    """In a folder that cannot be written, a temporary one stands in for the default data folder."""
    with ExitStack() as cleanup:
        try:
            prepare_data_dir(settings.data_dir)
        except ConfigError:
            if "data_dir" in settings.model_fields_set:
                raise
            folder = os.environ["AIRWING_DATA_DIR"] = cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="airwing-")
            )
            warn(f"Cannot write to {settings.data_dir}, so nothing is kept. For this run, AIRWING_DATA_DIR={folder}")
            settings = settings.model_copy(update={"data_dir": Path(folder)})
        yield settings


def _environment(settings: Settings, url: str, **defaults: float) -> dict[str, str]:
    """For a child. The URL goes here and not among its arguments, which every user can read."""
    unset = {name: value for name, value in defaults.items() if name not in settings.model_fields_set}
    given = {**unset, "redis_url": url, "model": settings.model or "offline"}
    own = {f"AIRWING_{name.upper()}": str(value) for name, value in given.items()}
    return {name: value for name, value in os.environ.items() if name.upper() not in own} | own


class ChildWorker:
    """An `airwing worker` that this command started."""

    def __init__(self, process: subprocess.Popen[Any], log: IO[bytes] | None, queue: str = "") -> None:
        self._process, self._log, self.queue = process, log, queue

    def check(self) -> None:
        """Raise if the worker has stopped, with its own error message if it logged one."""
        if (code := self._process.poll()) is None:
            return
        if not self._log and code in (1, 2, 6):
            raise SystemExit(code)  # it has said why on stderr
        _, said, words = f"\n{tail(self._log) if self._log else ''}".rpartition("\nairwing: ")
        if said:
            raise ConfigError(words)
        hint = f" Its log, which --verbose shows, ends with:\n{last_line(self._log)}" if self._log else ""
        raise AirwingError(f"The worker stopped with exit code {code}.{hint}")

    def ready(self, client: Client) -> WorkerInfo:
        deadline = time.monotonic() + WORKER_START_SECONDS
        while time.monotonic() < deadline:
            self.check()
            if found := next(filter(self._is, client.workers()), None):
                return found
            time.sleep(_POLL_SECONDS)
        raise ConfigError(f"The worker did not start in {WORKER_START_SECONDS} s. Does one of AIRWING_AGENTS hang?")

    def _is(self, worker: WorkerInfo) -> bool:
        host, pid, _ = worker.id.rsplit("-", 2)
        with suppress(OSError, ValueError):
            return host == socket.gethostname() and os.getsid(int(pid)) == self._process.pid
        return False


@contextmanager
def dev_worker(settings: Settings, url: str, log_level: str) -> Generator[ChildWorker]:
    modes = [f"--mode={mode}" for mode in settings.all_modes()]
    environment = _environment(settings, url, drain_seconds=DEV_DRAIN_SECONDS)
    grace = float(environment.get("AIRWING_DRAIN_SECONDS", settings.drain_seconds)) + _EXIT_SECONDS
    with child([*AIRWING, "worker", *modes, f"--log-level={log_level}"], grace, env=environment) as process:
        yield ChildWorker(process, None)


@contextmanager
def own_worker(settings: Settings, url: str, mode: str, verbose: bool) -> Generator[ChildWorker]:
    """A worker that reads a queue of its own, and so runs only the jobs that `Feeder` hands it."""
    queue = f"run-{secrets.token_hex(6)}"
    command = [*AIRWING, "worker", f"--mode={mode}", f"--own-queue={queue}"]
    environment = _environment(settings, url, drain_seconds=0)
    with tempfile.TemporaryFile() as file:
        log = None if verbose else file
        try:
            with child(command, _EXIT_SECONDS, env=environment, stdout=log or sys.stderr, stderr=log) as process:
                yield ChildWorker(process, log, queue)
        finally:
            with suppress(StoreUnavailable, ConfigError):
                _broker(url, settings.namespace, queue).delete_queue(queue)


def _broker(url: str, namespace: str, queue: str) -> CeleryBroker:
    from ...stores.redis.connection import RedisConnection

    return CeleryBroker(RedisConnection(url, namespace), queue)


class Feeder:
    """Sends a job to the queue of `own_worker` whenever the job is ready, whoever made it so."""

    def __init__(self, worker: ChildWorker, url: str, namespace: str) -> None:
        self._worker, self._broker = worker, _broker(url, namespace, worker.queue)

    async def __call__(self, job: JobInfo) -> None:
        from ...client.job import is_ready

        self._worker.check()
        if is_ready(job):
            await self._broker.publish([Ready(job.id, job.mode, RESUMED, 0)])


@contextmanager
def console_server(settings: Settings, url: str, port: int) -> Generator[Callable[[], str]]:
    """Start `airwing serve`. Gives a function that waits for its address, or for the reason that it has none."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        yield lambda: "not started: it needs Airwing's extra `web`"
        return

    def address() -> str:
        while process.poll() is None:
            if found := re.search(r"http://\S+", tail(log)):
                return found[0]
            time.sleep(_POLL_SECONDS)
        return f"not started: {last_line(log).removeprefix('airwing: ')}"

    command, environment = [*AIRWING, "serve", f"--port={port}"], _environment(settings, url)
    with (
        tempfile.TemporaryFile() as log,
        child(command, _EXIT_SECONDS, env=environment, stdout=log, stderr=log) as process,
    ):
        yield address


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False
