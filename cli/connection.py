"""How a command finds its settings, its Redis and its tenant. Nothing slow is imported until a command runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from .output.terminal import command_line, warn

if TYPE_CHECKING:
    from ..client import Client, Tenant
    from ..config.settings import Settings
    from ..records import WorkerInfo
    from ..stores.backend import Backend

_TenantOption = Annotated[str | None, Option(metavar="NAME", help="Act as this tenant, and see it alone.")]
_tenant: ContextVar[str | None] = ContextVar("tenant", default=None)


def with_tenant_option(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the option `--tenant`, which `connect` then obeys."""

    @functools.wraps(command)
    def call(tenant: str | None, **given: Any) -> None:
        token = _tenant.set(tenant)
        try:
            command(**given)
        finally:
            _tenant.reset(token)

    option = inspect.Parameter("tenant", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_TenantOption)
    parameters = [*inspect.signature(command).parameters.values(), option]
    cast("Any", call).__signature__ = inspect.Signature(parameters)
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call


def read_settings(**overrides: Any) -> Settings:
    from ..config.settings import check_spelling, load_settings

    check_spelling()
    return load_settings(**overrides)


@contextmanager
def connect(*, create: bool = False, submits: bool = False, session: str | None = None) -> Generator[Client]:
    """A client on `AIRWING_REDIS_URL`, on a running `dev`, or else on the private Redis that this folder has.

    With `create`, a folder with no private Redis gets one, if redis-server is installed to persist the data.
    With `create` or `submits`, the tenant may be a new one. `session` is as for `acting_client`.
    """
    from ..client import Client
    from ..config.dev import running_dev
    from .devstack.private_archive import use_private_archive
    from .devstack.private_redis import has_private_redis, private_redis

    settings, may_be_new = read_settings(), create or submits
    if settings.redis_url or running_dev(settings.data_dir) or not has_private_redis(settings.data_dir, create):
        yield acting_client(Client(), session, may_be_new=may_be_new)
    else:
        with private_redis(settings.data_dir) as redis:
            use_private_archive(settings)
            yield acting_client(Client(redis.url), session, may_be_new=may_be_new)


def acting_client(operator: Client, session: str | None, *, may_be_new: bool) -> Client:
    """The client of `--tenant`. Without that, the operator's, unless `session` is the id of a tenant's job."""
    if (name := _tenant.get()) is not None:
        find_tenant(operator, name, may_be_new=may_be_new)
    elif session:
        name = _tenant_of_job_session(operator, session)
    return operator if name is None else operator.for_tenant(name)


def _tenant_of_job_session(operator: Client, session: str) -> str | None:
    """A job that named no session has one under its id. The operator's own session of that name comes first."""
    from ..client.blocking import THREAD
    from ..records import InvalidInput, NotFound

    with suppress(NotFound, InvalidInput):
        job = operator.job(session).info()
        if (
            job.tenant
            and job.session == session
            and not THREAD.wait(backend(operator).stores.sessions.session(session))
        ):
            return job.tenant
    return None


def find_tenant(operator: Client, name: str, *, may_be_new: bool = False) -> Tenant:
    """The tenant's handle. The client would take a misspelt name for a new tenant, so this refuses it or warns."""
    from ..records import NotFound
    from ..records.errors import unknown

    info = (tenant := operator.tenant(name)).info()
    if info.created_at or info.erasing:
        return tenant
    if not may_be_new:
        known = [each.name for each in operator.tenants()]
        raise NotFound(f"{unknown('tenant', name, known)} `airwing tenants list` has them all.")
    warn(f"Tenant {name!r} is new, and has no caps. `{command_line('tenants', 'set', name)}` sets them.")
    return tenant


def live_workers(client: Client) -> list[WorkerInfo]:
    """Also under `--tenant`: whoever runs a command has the whole Redis."""
    from ..client.blocking import THREAD

    return THREAD.wait(backend(client).fleet.stores.sessions.workers())


def backend(client: Client) -> Backend:
    from ..client.blocking import inner
    from ..client.client import backend_of

    return backend_of(inner(client))
