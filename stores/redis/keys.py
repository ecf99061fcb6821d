"""Every key is `<namespace>:v1:<kind>` or `<namespace>:v1:<kind>:<name>`; docs/reference/storage.md lists the kinds.

A namespace and a kind hold no colon, and a user's text is only ever the last part. So no name reaches another key.
"""

from __future__ import annotations

import re

FORMAT_VERSION = 2
"""The newest format that this Airwing reads. Format 2 has the keys of format 1, and sessions in an archive."""
KEY_VERSION = 1


class Keys:
    """Builds the names of one namespace's keys."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.prefix = f"{namespace}:v{KEY_VERSION}:"

    def __call__(self, kind: str, name: str | None = None) -> str:
        return f"{self.prefix}{kind}" if name is None else f"{self.prefix}{kind}:{name}"


def glob_escape(text: str) -> str:
    """The pattern of SCAN's MATCH that matches exactly this text."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", text)
