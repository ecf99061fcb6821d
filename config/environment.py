"""The environment with `.env` beneath it, for code that runs in an application, which may not have loaded that file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def environment(names: Iterable[str]) -> dict[str, str]:
    """Those of these variables that a worker started here would have."""
    saved: dict[str, str | None] = {}
    with suppress(OSError, UnicodeDecodeError):  # reading the settings reports a bad file
        if Path(".env").is_file():
            from dotenv import dotenv_values

            saved = dotenv_values(".env", encoding="utf-8-sig")
    return {name: value for name in names if (value := os.environ.get(name, saved.get(name))) is not None}
