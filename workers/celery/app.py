"""Airwing's Celery app. It has one task and a queue per mode, and leaves the application's own app alone."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import celery
from celery import signals
from celery.backends.base import DisabledBackend
from kombu import Queue

from ...config.dev import redis_url
from ...config.settings import Settings
from ...records.transitions import Ready
from ...stores.bundle import open_archiver, redis_stores
from ...stores.celery_names import queue_name
from ...stores.loop_thread import PerProcess
from ...stores.migration.locations import Locations
from ...stores.migration.stranding import require_nothing_stranded
from ...stores.queue.celery_broker import TASK, CeleryBroker
from ...stores.redis.address import parse_address
from ...stores.redis.checks import require_usable
from ...stores.redis.connection import RedisConnection
from ...stores.tenants.stores import require_own_store
from ..process import logs
from ..registry import load_registry
from ..services.archiving import prepare_archive
from .lifetime import lifetime_step
from .loop_pool import LoopPool
from .pool_process import WorkerProcess
from .transport import broker_url, consumer_step, tls_options, transport_options

_YOUNG_OBJECTS = 20_000
_SWITCH_SECONDS = 0.001
_RECONNECT = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 2}
# Celery's stubs leave out its state and most of its worker's internals.
_celery: Any = celery


class _App(_celery.Celery):
    """A Celery app that never becomes the current one, and ignores the application's `CELERY_*` variables."""

    process: PerProcess[WorkerProcess]
    agent_names: tuple[str, ...]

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
    require_usable(connection := RedisConnection(url, settings.namespace))
    registry, address = replace(load_registry(settings, modes), own_queue=own_queue), parse_address(url)
    locations = Locations(connection, settings)
    prepare_archive(open_archiver(connection, settings, locations.database), connection)
    require_nothing_stranded(locations)
    if settings.webhooks and settings.session_store:
        require_own_store(redis_stores(connection, settings).sessions, "Webhooks (AIRWING_WEBHOOKS)")
    app = _App("airwing", set_as_current=False, loader="celery.loaders.app:AppLoader", fixups=[])
    app.conf.update(
        airwing_broker_url=broker_url(address),
        broker_url=broker_url(address),
        broker_use_ssl=tls_options(address),
        broker_transport_options=transport_options(settings, address),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_queues=[Queue(queue_name(name)) for name in registry.queues],
        task_default_queue=queue_name(registry.queues[0]),
        task_ignore_result=True,
        task_acks_late=True,
        # Celery treats `--pool prefork` as no choice, since it is its default, so this setting would override it.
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
    def work(job_id: str, mode: str, rank: int, millis: int, agent: str | None = None) -> None:  # pyright: ignore[reportUnusedFunction]
        app.process.get().work(Ready(job_id, mode, rank, millis, agent))

    app.steps["worker"].add(lifetime_step(app, registry, connection))
    app.steps["consumer"].add(consumer_step(CeleryBroker(connection)))
    signals.after_setup_logger.connect(logs.hide_secrets)
    signals.after_setup_task_logger.connect(logs.hide_secrets)
    return app


def run_worker(
    settings: Settings, modes: Sequence[str] = (), log_level: str = "info", own_queue: str | None = None
) -> int:
    """Serve jobs until SIGTERM or Ctrl-C, drain, and return the exit code."""
    app = make_app(settings, modes, own_queue)
    app.conf.worker_enable_remote_control = False  # or each killed worker leaves its control queue's binding in Redis
    logs.configure(settings.log_format, log_level)
    signals.setup_logging.connect(_keep_logging)
    warnings.filterwarnings("ignore", module="celery")
    # Only Celery's own pools send these signals.
    has_receivers = _celery.signals.task_prerun.receivers or _celery.signals.task_postrun.receivers
    worker = app.Worker(
        pool="threads" if has_receivers else LoopPool,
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
    # The event loop waits this long for the GIL after each read or write, whenever a tool's thread is computing.
    sys.setswitchinterval(_SWITCH_SECONDS)
    worker.start()
    return worker.exitcode or 0


def _keep_logging(**_: object) -> None:
    """A receiver of `setup_logging` stops Celery from configuring logging."""
