"""How Celery reads its queues from Redis."""

from __future__ import annotations

import ssl
import warnings
from typing import Any
from urllib.parse import quote

from celery import bootsteps

from ...config.settings import Settings
from ...records.transitions import ALL_RANKS
from ...stores.celery_names import KEY_KIND
from ...stores.queue.celery_broker import CeleryBroker
from ...stores.redis.address import Address
from ...stores.redis.keys import Keys
from .consumer import MessageReader


def broker_url(address: Address) -> str:
    login = ":".join(quote(part or "", safe="") for part in (address.username, address.password))
    login = f"{login}@" if address.password else ""
    if address.path:
        return f"redis+socket://{login}{quote(address.path)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master else "redis"
    hosts = [(f"[{host}]" if ":" in host else host, port) for host, port in address.hosts]
    return ";".join(f"{scheme}://{login}{host}:{port}/{address.db}" for host, port in hosts)


def tls_options(address: Address) -> dict[str, Any] | None:
    checks = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}
    return address.tls and {**address.tls, "ssl_cert_reqs": checks[address.tls["ssl_cert_reqs"]]}


def transport_options(settings: Settings, address: Address) -> dict[str, Any]:
    options: dict[str, Any] = {
        # These three name the lists that `stores/queue/celery_broker.py` writes to.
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


def consumer_step(broker: CeleryBroker) -> type:
    """The boot step that adapts each channel that Celery consumes from."""

    class AdaptChannel(bootsteps.StartStopStep):
        """Runs again after each reconnect, which makes a new channel."""

        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, parent: Any) -> None:
            channel = parent.task_consumer.channel
            MessageReader(channel, broker, parent.app.agent_names)
            # On a disconnect, kombu would restore its unacknowledged messages, or pickle them to a file in /tmp.
            # Neither is of use: their jobs are running, or the sweeper sends them again.
            channel.do_restore = False
            warnings.filterwarnings("ignore", r"\s*In Celery 5\.1")  # on each reconnect, of a setting that is set

    return AdaptChannel
