"""The types of a webhook's settings, with their checks. No error quotes a URL or a secret."""

from __future__ import annotations

import base64
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr
from pydantic_settings import NoDecode

from ..records import InvalidInput, JobStatus
from ..records.errors import unknown
from ..records.secrets import MASK
from ..records.tenants import check_tenant
from .modes import split_list

MAX_WEBHOOKS = 64
MAX_URL_CHARS = 4_096
MAX_SECRETS = 4
SECRET_BYTES = range(24, 65)  # as the Standard Webhooks specification asks


def server_of(url: SecretStr) -> str:
    """The part of a URL that may be shown: its scheme, host and port."""
    parts = urlsplit(url.get_secret_value())
    if "@" in parts.path + parts.query + parts.fragment:  # what looks like the host may be the start of a password
        return MASK
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _url(given: SecretStr) -> SecretStr:
    from yarl import URL  # the parser that sends it

    url = given.get_secret_value().strip()
    try:
        parts = URL(url)
        valid = parts.scheme in ("http", "https") and parts.host and parts.port != 0 and server_of(given)
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url or len(url) > MAX_URL_CHARS:
        raise ValueError(
            f"it must be an http:// or https:// URL of up to {MAX_URL_CHARS:,} characters, with no spaces. "
            "Percent-encode a password"
        )
    return SecretStr(url)


def _secrets(given: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    if len(given) > MAX_SECRETS:
        raise ValueError(f"it can hold up to {MAX_SECRETS} secrets")
    if not given or any(_key_bytes(secret) not in SECRET_BYTES for secret in given):
        raise ValueError(
            f"a secret is whsec_ and then {SECRET_BYTES[0]} to {SECRET_BYTES[-1]} random bytes in base64. "
            "Put no quotes around it, and commas between several. `airwing webhooks secret` makes one"
        )
    return given


def _key_bytes(secret: SecretStr) -> int:
    encoded = secret.get_secret_value().removeprefix("whsec_")
    try:
        return len(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    except ValueError:
        return 0


def _statuses(given: object) -> tuple[JobStatus, ...]:
    names = [name.lower().removeprefix("job.") for name in split_list(given)]
    for name in names:
        if name not in tuple(JobStatus):
            raise ValueError(unknown("status", name[:60], [status.value for status in JobStatus]).removesuffix("."))
    return tuple(status for status in JobStatus if status in names or not names)


def _tenant(given: str | None) -> str | None:
    """A blank one is refused: a variable that failed to expand must not send one customer every tenant's jobs."""
    try:
        return None if given is None else check_tenant(given)
    except InvalidInput as error:
        raise ValueError(f"{error} Leave the variable out to send every tenant's changes") from None


Url = Annotated[SecretStr, AfterValidator(_url)]
Secrets = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(split_list), AfterValidator(_secrets)]
Statuses = Annotated[tuple[JobStatus, ...], NoDecode, BeforeValidator(_statuses)]
Tenant = Annotated[str | None, AfterValidator(_tenant)]
