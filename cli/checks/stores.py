"""Whether the database and the bucket work, and whether the settings would strand data."""

import secrets
from collections.abc import Iterator

from ...config.dev import redis_url
from ...config.settings import Settings
from ...records import ConfigError, StoreUnavailable
from ...stores.bundle import open_database, require_archive
from ...stores.migration.locations import KINDS, Locations, describe
from ...stores.migration.stranding import stranded
from ...stores.objects.blobs import ObjectBlobStore
from ...stores.redis.connection import RedisConnection
from ..output.terminal import count
from .finding import Finding


def check_database(settings: Settings) -> Iterator[Finding]:
    if database := open_database(settings):
        from ...stores.sql.identity import database_id

        known = database_id(database, create=False)
        yield Finding("database", "ok", f"Reached {database.address}{f', whose id is {known}' if known else ''}.")


def check_archive(settings: Settings) -> Iterator[Finding]:
    connection = RedisConnection(redis_url(settings), settings.namespace)
    if not (archive := require_archive(connection, settings, open_database(settings))):
        return
    from ...stores.archive.recovery import count_missing, is_redis_behind

    state = archive.state()
    # Twice, since a session that moves during the count may be missed.
    if state.in_use and count_missing(archive) and (missing := count_missing(archive)):
        fix = "Its backup may be older than Redis. Restore a newer one, or delete those sessions."
        yield Finding("archive", "fail", f"The database lacks {count(missing, 'archived session')}. {fix}")
    elif is_redis_behind(archive):
        fix = "Start a worker, which takes in the later sessions, before any client."
        yield Finding("archive", "warn", f"Redis is older than the archive. {fix}")
    else:
        yield Finding("archive", "ok", f"It has {count(state.sessions, 'session')}.")


def check_bucket(settings: Settings) -> Iterator[Finding]:
    if not settings.blob_url:
        return
    store = ObjectBlobStore(settings.blob_url.get_secret_value(), settings.namespace)
    scope = f"airwing-probe-{secrets.token_hex(8)}"
    store.get(scope, "probe")  # before any write, since some servers create a missing bucket for one
    store.put(scope, "probe", b"probe")
    found = store.get(scope, "probe")
    store.delete(scope)
    if found == b"probe" and store.get(scope, "probe") is None:
        yield Finding("bucket", "ok", f"Wrote, read, listed and deleted a small file in {store.url}.")
    else:
        yield Finding("bucket", "fail", f"{store.url} does not show a write or a delete at once. Use one that does.")


def check_locations(settings: Settings) -> Iterator[Finding]:
    locations = Locations(RedisConnection(redis_url(settings), settings.namespace), settings)
    for kind in KINDS:
        locations.check_settings(kind)
        try:
            problem = stranded(locations, kind, wanted := locations.wanted(kind, create=False))
        except (ConfigError, StoreUnavailable):
            yield Finding("stores", "unknown", f"Cannot tell where the {kind} are, until the failure above is fixed.")
            continue
        yield Finding("stores", "fail" if problem else "ok", problem or f"The {kind} are in {describe(wanted)}.")
