"""Programs that start in a fraction of a second: each is forked from a process that has imported everything.

A test of start-up itself, or of what a program imports, needs a new interpreter instead.
"""

import atexit
import multiprocessing
import os
import runpy
import signal
import sys
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

import pytest

from support.fleet import Fleet

_TESTS = str(Path(__file__).parents[1])


@cache
def fork_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preload"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", _TESTS)  # the server does not get this process's `sys.path`
        forkserver.ensure_running()
    return context


def _run(args, folder, env, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv = args
    if args[0] == "airwing":
        runpy.run_module("airwing.cli", run_name="__main__")
    else:
        runpy.run_path(args[0], run_name="__main__")
        atexit._run_exitfuncs()  # multiprocessing skips them


class Forked:
    """`airwing` or a Python script, with its arguments. It has as much of `WorkerProcess` as tests use."""

    def __init__(self, args, log, folder=None, env=None):
        self.args, self.log = [*map(str, args)], log
        log.touch()
        given = (self.args, folder or Path.cwd(), {**os.environ, **(env or {})}, log)
        self._process = fork_context().Process(target=_run, args=given, daemon=True)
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

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def output(self):
        return self.log.read_text()


class ForkingFleet(Fleet):
    """Its workers run `support.witness`. `start` is still there, for a worker that begins as an operator's does."""

    def __init__(self, url, namespace, folder, **env):
        agents = {"AIRWING_AGENTS": "support.witness", "PYTHONPATH": _TESTS}
        super().__init__(url, namespace, folder, **{**agents, "AIRWING_MODEL": "", **env})

    def fork(self, *arguments, wait=True, **env):
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(worker := Forked(["airwing", "worker", *arguments], log, self.folder, self.env | env))
        return self.ready(worker) if wait else worker
