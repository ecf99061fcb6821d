"""Airwing's Celery app. It has one task and a queue per mode, and leaves the application's own app alone."""

from __future__ import annotations

import gc
import os
import ssl
import sys
import threading
import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import celery
from celery import bootsteps, signals
from celery.backends.base import DisabledBackend
from kombu import Queue

from ..client.broker import KEY_KIND, TASK, queue_name, vetted
from ..config.dev import redis_url
from ..config.settings import Settings
from ..records.errors import ConfigError, unknown
from ..records.transitions import ALL_RANKS, Ready
from ..stores.loop_thread import PerProcess
from ..stores.redis.address import Address, parse_address
from ..stores.redis.checks import require_usable
from ..stores.redis.keys import Keys
from ..stores.redis.link import Link
from . import logs, tracing
from .health import Check, ConsumerCheck, LoopCheck, Watchdog
from .process import DrainSignal, WorkerProcess
from .roster import Roster, load_roster

_EXIT_SECONDS = 3
_YOUNG_OBJECTS = 20_000
_RECONNECT = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 2}
# Celery's stubs leave out its state and most of its worker's internals.
_celery: Any = celery


class _App(_celery.Celery):
    """Never the current app, and deaf to the `CELERY_*` variables, which are the application's."""

    process: PerProcess[WorkerProcess]

    def set_current(self) -> None:
        pass

    def set_default(self) -> None:
        pass

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        connection = self._connection(self.conf["airwing_broker_url"], **options)
        # Celery has no setting for this, and would try as seldom as every 30 s after a long outage.
        connection.ensure_connection = partial(connection.ensure_connection, **_RECONNECT)
        return connection

    connection_for_write = connection = connection_for_read

    def _get_backend(self) -> Any:
        return DisabledBackend(app=self)


def make_app(settings: Settings, modes: Sequence[str] = (), own_queue: str | None = None) -> Any:
    """Raises ConfigError or StoreUnavailable where a worker could do no work."""
    url = redis_url(settings)
    require_usable(link := Link(url, settings.namespace))
    roster, address = replace(load_roster(settings, modes), own_queue=own_queue), parse_address(url)
    app = _App("airwing", set_as_current=False, loader="celery.loaders.app:AppLoader", fixups=[])
    app.conf.update(
        airwing_broker_url=_broker_url(address),
        broker_url=_broker_url(address),
        broker_use_ssl=_tls(address),
        broker_transport_options=_transport_options(settings, address),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_queues=[Queue(queue_name(name)) for name in roster.queues],
        task_default_queue=queue_name(roster.queues[0]),
        task_ignore_result=True,
        task_acks_late=True,
        # Celery takes `--pool prefork` for its own default, and would let this setting win over it.
        worker_pool="prefork" if {"prefork", "--pool=prefork", "-Pprefork"} & set(sys.argv) else "threads",
        worker_concurrency=settings.concurrency,
        worker_prefetch_multiplier=1,
        worker_disable_rate_limits=True,
        worker_proc_alive_timeout=60,
        # A job outlives the connection that brought its message.
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
    )
    if own_queue:
        # Somebody waits for this worker to stop, and Celery notices a signal only when a poll ends.
        app.conf.broker_transport_options["polling_interval"] = 0.05

    @app.task(name=TASK, shared=False)
    def work(job_id: str, mode: str, rank: int, millis: int, *_: object) -> None:  # pyright: ignore[reportUnusedFunction]
        app.process.get().work(Ready(job_id, mode, rank, millis))

    app.steps["worker"].add(_lifetime_step(app, roster, link))
    app.steps["consumer"].update((_DropHeldMessages, _VetMessages))
    signals.after_setup_logger.connect(logs.hide_secrets)
    signals.after_setup_task_logger.connect(logs.hide_secrets)
    return app


class _DropHeldMessages(bootsteps.StartStopStep):
    """Kombu puts the messages that it holds back when it disconnects, or else pickles them to a file in /tmp.

    Neither is of use: their jobs are running, or the sweeper sends them again.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, parent: Any) -> None:
        parent.task_consumer.channel.do_restore = False
        warnings.filterwarnings("ignore", r"\s*In Celery 5\.1")  # on each reconnect, of a setting that is set


class _VetMessages(bootsteps.StartStopStep):
    """A malformed message would end the worker, or hold one of its slots for good. So Celery never sees one."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, parent: Any) -> None:
        client = parent.task_consumer.channel.client
        parse = client.parse_response

        def parse_response(connection: Any, command: str, **options: Any) -> Any:
            reply = parse(connection, command, **options)
            if command != "BRPOP" or not reply:
                return reply
            if message := vetted(reply[1]):
                return reply[0], message
            logs.logger.warning("Dropped a message of %d bytes that is not Airwing's.", len(reply[1]))
            return None

        client.parse_response = parse_response


def _for_queues(roster: Roster, queues: Collection[str]) -> Roster:
    """Celery's `-Q` chooses the modes, as `--mode` does."""
    if set(queues) == set(map(queue_name, roster.queues)):
        return roster
    try:
        modes = {queue_name(mode): mode for mode in roster.settings.all_modes()}
        for queue in set(queues) - modes.keys():
            raise ConfigError(unknown("queue", queue, modes))
        return load_roster(roster.settings, [modes[queue] for queue in queues])
    except ConfigError as error:
        raise SystemExit(f"airwing: {error}") from None


def _lifetime_step(app: _App, roster: Roster, link: Link) -> type:
    """Ties a `WorkerProcess` to each process of the pool: the main one for threads, each child for prefork."""
    drain, flush_spans = DrainSignal(), tracing.export_if_asked()
    # Tools run on other threads than the one that imported the application's app, and must find it there too.
    own_app = _celery._state._tls.current_app or _celery._state.default_app

    watchdogs: dict[int, Watchdog] = {}

    def watch(worker_pid: int, *checks: Check) -> None:
        watchdogs[os.getpid()] = Watchdog(roster.settings, worker_pid, checks)

    def start() -> Check:
        _celery._state.set_default_app(own_app)
        # A tool may wait for one of the application's tasks: those run on other workers, so it cannot deadlock.
        _celery._state._set_task_join_will_block(False)
        return LoopCheck(roster.settings, app.process.get().loop)

    def start_child(**_: object) -> None:
        watch(os.getppid(), start())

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
        # After the pool: a child that is forked while this step's threads import or connect inherits their locks.
        requires = ("celery.worker.components:Pool",)

        def __init__(self, parent: Any, **options: Any) -> None:
            nonlocal roster
            super().__init__(parent, **options)
            roster = _for_queues(roster, app.amqp.queues.consume_from)
            self._forks = "prefork" in parent.pool_cls.__module__
            app.process = PerProcess(lambda: WorkerProcess(roster, 1 if self._forks else parent.concurrency, drain))
            signals.worker_process_init.connect(start_child, weak=False)
            signals.worker_process_shutdown.connect(join, weak=False)
            signals.worker_shutdown.connect(leave, weak=False)
            signals.worker_shutting_down.connect(shut_down, weak=False)

        def start(self, parent: Any) -> None:
            consumer = ConsumerCheck(roster.settings, link, roster.queues, parent, drain.is_set)
            watch(os.getpid(), consumer, *([] if self._forks else [start()]))

        def close(self, parent: Any) -> None:
            drain.set()  # also where Celery stops without a signal

    return Lifetime


def _exit_despite_tools(code: int) -> None:
    """Python waits at exit for every tool's thread, even one that hangs and whose job has long moved on."""
    time.sleep(_EXIT_SECONDS)
    sys.stderr.flush()
    os._exit(code)


def run_worker(
    settings: Settings, modes: Sequence[str] = (), log_level: str = "info", own_queue: str | None = None
) -> int:
    """Serve jobs until SIGTERM or Ctrl-C, drain, and return the exit code."""
    app = make_app(settings, modes, own_queue)
    app.conf.worker_enable_remote_control = False  # each worker that is killed would leave its mailbox's name in Redis
    logs.configure(settings.log_format, log_level)
    signals.setup_logging.connect(_keep_logging)
    warnings.filterwarnings("ignore", module="celery")
    worker = app.Worker(
        pool="threads",
        hostname=f"airwing-{os.getpid()}@{_celery.utils.nodenames.gethostname()}",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # With 1,000 jobs in flight the collector's defaults take a fifth of the CPU, much of it on modules and classes.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    worker.start()
    return worker.exitcode or 0


def _keep_logging(**_: object) -> None:
    """A receiver of `setup_logging` keeps Celery from taking the logs over."""


def _broker_url(address: Address) -> str:
    login = ":".join(quote(part or "", safe="") for part in (address.username, address.password))
    login = f"{login}@" if address.password else ""
    if address.path:
        return f"redis+socket://{login}{quote(address.path)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master else "redis"
    hosts = [(f"[{host}]" if ":" in host else host, port) for host, port in address.hosts]
    return ";".join(f"{scheme}://{login}{host}:{port}/{address.db}" for host, port in hosts)


def _tls(address: Address) -> dict[str, Any] | None:
    checks = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}
    return address.tls and {**address.tls, "ssl_cert_reqs": checks.get(address.tls["ssl_cert_reqs"], ssl.CERT_REQUIRED)}


def _transport_options(settings: Settings, address: Address) -> dict[str, Any]:
    options: dict[str, Any] = {
        # These three name the lists that `client/broker.py` writes to.
        "global_keyprefix": Keys(settings.namespace)(KEY_KIND, ""),
        "priority_steps": list(ALL_RANKS),
        "sep": ":",
        # Celery need not track what it has delivered: the lease does that, and the sweeper resends.
        "ack_emulation": False,
        "socket_timeout": 10,
        "socket_connect_timeout": 3,
        "socket_keepalive": True,
        "health_check_interval": 5,
    }
    if address.master:
        tls = {"ssl": True, **address.tls} if address.tls else {}
        sentinels = {"password": address.sentinel_password, "socket_timeout": 1, **tls}
        options |= {"master_name": address.master, "sentinel_kwargs": sentinels}
    return options
