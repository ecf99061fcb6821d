"""Workers that start in a fraction of a second: each is forked from a process that has imported everything."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from support.fleet import Fleet

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("airwing.cli.app", "airwing.workers.celery.app", "airwing.stores.redis.sessions", "genai_prices.data"),
        *("celery.apps.worker", "celery.worker.consumer", "celery.worker.components", "celery.app.amqp"),
        *("kombu.transport.redis", "jsonschema", "pytest"),
        *("airwing.stores.archive.archiver", "sqlalchemy.dialects.postgresql", "psycopg"),
    ]
)


def _serve(arguments, folder, env, log):
    from airwing.cli import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv = ["airwing", "worker", *arguments]
    main()


class ForkedWorker:
    """As much of `WorkerProcess` as tests use."""

    def __init__(self, arguments, folder, env, log):
        self.log = log
        log.touch()
        self._process = _FORKS.Process(target=_serve, args=(arguments, folder, env, log), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            if self.returncode is None:
                os.kill(self.pid, number)

    signal_all = send_signal

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def output(self):
        return self.log.read_text()


class ForkingFleet(Fleet):
    """Its workers run `support.witness`. `start` is still there, for a worker that begins as an operator's does."""

    def __init__(self, url, namespace, folder, **env):
        agents = {"AIRWING_AGENTS": "support.witness", "PYTHONPATH": str(Path(__file__).parents[1])}
        super().__init__(url, namespace, folder, **{**agents, "AIRWING_MODEL": "", **env})

    def fork(self, *arguments, wait=True, **env):
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(worker := ForkedWorker(arguments, self.folder, {**os.environ, **self.env, **env}, log))
        return self.ready(worker) if wait else worker
