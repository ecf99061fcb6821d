"""The checks of `airwing doctor`. A check that raises is reported as a failure, and the others still run."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from redis.exceptions import ResponseError

from ...records import AirwingError
from ..connection import read_settings
from ..output.terminal import byte_size
from .agents import check_agents
from .embeddings import check_embeddings
from .finding import Finding
from .models import check_models
from .redis import check_redis
from .stores import check_archive, check_bucket, check_database, check_locations
from .webhooks import check_webhooks

FREE_DISK_BYTES = 1 << 30


def check_all(modes: Sequence[str], request: bool, *, only_models: bool = False) -> Iterator[Finding]:
    try:
        (settings := read_settings()).all_modes()
    except AirwingError as error:
        yield Finding("settings", "fail", str(error))
        return
    yield Finding("settings", "ok", f"Namespace {settings.namespace}.")
    if only_models:
        areas = {"agents": check_models(settings, modes)}
    else:
        areas = {"redis": check_redis(settings), "data": _check_data(settings.data_dir)}
        areas["database"], areas["archive"] = check_database(settings), check_archive(settings)
        areas["bucket"], areas["stores"] = check_bucket(settings), check_locations(settings)
        areas["webhooks"], areas["agents"] = check_webhooks(settings), check_agents(settings, modes, request)
    areas["embeddings"] = check_embeddings(settings, request)
    for check, findings in areas.items():
        try:
            yield from findings
        except AirwingError as error:
            yield Finding(check, "fail", str(error))
        except ResponseError as error:
            yield Finding(check, "fail", f"Redis refused a command: {error!s:.120}. Allow it, scripts included.")


def _check_data(folder: Path) -> Iterator[Finding]:
    folder = folder.absolute()
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
    except OSError as error:
        need = "Search indexes and `airwing health` need it. Point AIRWING_DATA_DIR at a local folder of this user's."
        yield Finding("data", "fail", f"{folder} cannot be written: {error.strerror}. {need}")
        return
    if free < FREE_DISK_BYTES:
        yield Finding("data", "warn", f"{folder} has only {byte_size(free)} free. Free some, or move AIRWING_DATA_DIR.")
    else:
        yield Finding("data", "ok", f"{folder} can be written, and has {byte_size(free)} free.")
