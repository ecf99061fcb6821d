"""How a command finds its settings and its Redis. Nothing slow is imported until a command runs."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..client import Client
    from ..config.settings import Settings
    from ..stores.backend import Backend


def read_settings(**overrides: Any) -> Settings:
    from ..config.settings import check_spelling, load_settings

    check_spelling()
    return load_settings(**overrides)


@contextmanager
def connect(*, create: bool = False) -> Generator[Client]:
    """A client on `AIRWING_REDIS_URL`, on a running `dev`, or else on the private Redis that this folder has.

    With `create`, a folder with no private Redis gets one, if redis-server is installed to persist the data.
    """
    from ..client import Client
    from ..config.dev import running_dev
    from .devstack.private_archive import use_private_archive
    from .devstack.private_redis import has_private_redis, private_redis

    settings = read_settings()
    if settings.redis_url or running_dev(settings.data_dir) or not has_private_redis(settings.data_dir, create):
        yield Client()
    else:
        with private_redis(settings.data_dir) as redis:
            use_private_archive(settings)
            yield Client(redis.url)


def backend(client: Client) -> Backend:
    from ..client.blocking import inner
    from ..client.client import backend_of

    return backend_of(inner(client))
