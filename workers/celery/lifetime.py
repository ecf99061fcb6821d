"""Starting, draining and stopping Airwing's worker along with Celery's."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Collection
from typing import Any

import celery
from celery import bootsteps, signals

from ...records.errors import ConfigError, unknown
from ...stores.celery_names import queue_name
from ...stores.loop_thread import PerProcess
from ...stores.redis.connection import RedisConnection
from ..hooks import tracing
from ..process.health import Check, LoopCheck, Watchdog
from ..registry import AgentRegistry, load_registry
from .consumer_check import ConsumerCheck
from .pool_process import DrainSignal, WorkerProcess

_EXIT_SECONDS = 3
_REAP_SECONDS = 0.2
# Celery's stubs leave out its state and most of its worker's internals.
_celery: Any = celery


def _for_queues(registry: AgentRegistry, queues: Collection[str]) -> AgentRegistry:
    """Celery's `-Q` chooses the modes, as `--mode` does."""
    if set(queues) == set(map(queue_name, registry.queues)):
        return registry
    try:
        modes = {queue_name(mode): mode for mode in registry.settings.all_modes()}
        for queue in set(queues) - modes.keys():
            raise ConfigError(unknown("queue", queue, modes))
        return load_registry(registry.settings, [modes[queue] for queue in queues])
    except ConfigError as error:
        raise SystemExit(f"airwing: {error}") from None


def lifetime_step(app: Any, registry: AgentRegistry, connection: RedisConnection) -> type:
    """Ties a `WorkerProcess` to each process of the pool: the main one for threads, each child for prefork."""
    drain, flush_spans = DrainSignal(), tracing.export_if_asked()
    # Tools run on other threads than the one that imported the application's app, and must find it there too.
    own_app = _celery._state._tls.current_app or _celery._state.default_app

    watchdogs: dict[int, Watchdog] = {}

    def watch(worker_pid: int, *checks: Check) -> None:
        watchdogs[os.getpid()] = Watchdog(registry.settings, worker_pid, checks)

    def start() -> list[Check]:
        _celery._state.set_default_app(own_app)
        # A tool may wait for one of the application's tasks: those run on other workers, so it cannot deadlock.
        _celery._state._set_task_join_will_block(False)
        process: WorkerProcess = app.process.get()
        return [LoopCheck(registry.settings, process.loop), process.check_threads]

    def start_child(**_: object) -> None:
        watch(os.getppid(), *start())

    def join(**_: object) -> None:
        if process := app.process.peek():
            process.join()
            flush_spans()
        if watchdog := watchdogs.pop(os.getpid(), None):
            watchdog.stop()

    def shut_down(**_: object) -> None:
        drain.set()

    def leave(sender: Any, **_: object) -> None:
        join()
        threading.Thread(target=_exit_despite_tools, args=(sender.exitcode or 0,), daemon=True).start()

    class Lifetime(bootsteps.StartStopStep):
        """The boot step that starts and drains the worker."""

        # After the pool: a child that is forked while this step's threads import or connect inherits their locks.
        requires = ("celery.worker.components:Pool",)
        _reaping: Any = None

        def __init__(self, parent: Any, **options: Any) -> None:
            nonlocal registry
            super().__init__(parent, **options)
            registry = _for_queues(registry, app.amqp.queues.consume_from)
            app.agent_names = tuple(registry.agents)
            self._forks = "prefork" in parent.pool_cls.__module__
            app.process = PerProcess(lambda: WorkerProcess(registry, 1 if self._forks else parent.concurrency, drain))
            signals.worker_process_init.connect(start_child, weak=False)
            signals.worker_process_shutdown.connect(join, weak=False)
            signals.worker_shutdown.connect(leave, weak=False)
            signals.worker_shutting_down.connect(shut_down, weak=False)

        def start(self, parent: Any) -> None:
            consumer = ConsumerCheck(connection, registry, parent, drain.is_set)
            watch(os.getpid(), consumer, *([] if self._forks else start()))

        def register_with_event_loop(self, parent: Any, hub: Any) -> None:
            # Celery often looks for a child's exit just before it can be seen, and then not for another 5 s.
            if self._reaping:
                self._reaping.cancel()  # this runs again after each reconnect
            if self._forks:
                self._reaping = hub.call_repeatedly(_REAP_SECONDS, parent.pool.maintain_pool)

        def close(self, parent: Any) -> None:
            drain.set()  # also where Celery stops without a signal

    return Lifetime


def _exit_despite_tools(code: int) -> None:
    """Python waits at exit for every tool's thread, even a hung one, so force the exit after a delay."""
    time.sleep(_EXIT_SECONDS)
    sys.stderr.flush()
    os._exit(code)
