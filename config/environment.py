"""The environment with `.env` beneath it, for code that runs in an application, which may not have loaded that file."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


def environment() -> dict[str, str]:
    """The variables that a worker started here would have."""
    saved: dict[str, str | None] = {}
    with suppress(OSError, UnicodeDecodeError):  # reading the settings reports a bad file
        if Path(".env").is_file():
            from dotenv import dotenv_values

            saved = dotenv_values(".env", encoding="utf-8-sig")
    return {name: value for name, value in saved.items() if value is not None} | dict(os.environ)


def variable(name: str) -> str:
    """One `AIRWING_*` variable, whatever is wrong with the others. As in the settings, case is ignored."""
    return {key.upper(): value for key, value in environment().items()}.get(name, "")
