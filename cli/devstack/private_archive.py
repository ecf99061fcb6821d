"""The archive of a folder's private Redis: a SQLite file beside it."""

import os
from importlib.util import find_spec

from ...config.settings import Settings

ARCHIVE_FILE = "archive.db"


def use_private_archive(settings: Settings, *, create: bool = False) -> None:
    """Give this process and its children the file as their database, unless another is set.

    Without `create`, or without the extra `sql`, only a file that exists is used.
    """
    file = settings.data_dir.resolve() / ARCHIVE_FILE
    may_create = create and not settings.session_store and find_spec("sqlalchemy")
    if not settings.database_url and (may_create or file.exists()):
        os.environ["AIRWING_DATABASE_URL"] = f"sqlite:///{file}"
