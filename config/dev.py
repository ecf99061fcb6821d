"""How commands and clients find Redis and the database: in the settings, or by an `airwing dev` in this folder."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..records import ConfigError
from .settings import Settings

_ADDRESS_FILE = "dev.url"
_DATABASE_FILE = "dev.database"


def redis_url(settings: Settings) -> str:
    if settings.redis_url:
        return settings.redis_url.get_secret_value()
    if url := running_dev(settings.data_dir):
        return url
    raise ConfigError("No Redis is set. Set AIRWING_REDIS_URL, or start `airwing dev` in this folder.")


def database_url(settings: Settings) -> str | None:
    """That of `airwing dev` goes only with its own Redis, or another Redis's sessions would be archived there."""
    if settings.database_url:
        return settings.database_url.get_secret_value()
    url = _announced(settings.data_dir / _DATABASE_FILE)
    return url if url and running_dev(settings.data_dir) == redis_url(settings) else None


def running_dev(data_dir: Path) -> str | None:
    """The Redis URL of a running `airwing dev`."""
    return _announced(data_dir / _ADDRESS_FILE)


def _announced(path: Path) -> str | None:
    """The file counts only while locked, so a killed `dev` is ignored."""
    with suppress(OSError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read() or None
    return None


@contextmanager
def announce_dev(data_dir: Path, url: str, database: str | None = None) -> Generator[None]:
    with _announce(data_dir / _DATABASE_FILE, database or ""), _announce(data_dir / _ADDRESS_FILE, url):
        yield


@contextmanager
def _announce(path: Path, url: str) -> Generator[None]:
    temporary = path.with_suffix(f".{os.getpid()}")
    with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(url)
        file.flush()
        temporary.replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
