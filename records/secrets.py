"""Masks secrets in text that is about to be logged or stored."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from urllib.parse import quote

MASK = "***"
# Shorter values are mostly flags and counts (TOKEN_TTL=3600), and masking them would garble the text.
MIN_SECRET_CHARS = 8

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(?<![A-Z])PASS)S?(?![A-Z])")
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|URL|PREFIX)$")
_URL_PASSWORD = re.compile(r"(://[^\s:/]{0,256}:)[^\s/]{1,2048}(?=@)")
_URL_QUERY = re.compile(r"([?&](?:\w{0,32}password|api[_-]?key|access_token|\w{0,32}secret)=)[^\s&#'\"]+", re.I)


def redact(text: str) -> str:
    """Mask passwords in URLs, and the values of environment variables that are named like keys or tokens."""
    for secret in sorted(_environment_secrets(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _URL_QUERY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def _environment_secrets() -> set[str]:
    secrets: set[str] = set()
    for name in _secret_names(tuple(os.environ)):
        value = os.environ.get(name, "").strip()
        # A list of keys leaks one at a time, and errors show values escaped or inside URLs.
        secrets |= {value, *map(str.strip, value.split(",")), repr(value)[1:-1]}
        secrets.add(quote(value, safe="", errors="replace"))
    return {secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS}


@lru_cache(maxsize=1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_NAME.search(name.upper()) and not _NAMES_A_PLACE.search(name.upper())]
