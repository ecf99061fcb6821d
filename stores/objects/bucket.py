"""Objects in S3, Google Cloud Storage or Azure, through obstore, and its errors as Airwing's."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import from_url

from ...records import ConfigError, StoreUnavailable
from ..loop_thread import PerProcess
from .helper import Helper

CONNECT_SECONDS = 5
SILENCE_SECONDS = 30
REQUEST_SECONDS = 300
RETRY_SECONDS = 10
_RETRIES = 2
_PARTS_AT_ONCE = 4

_first_user: dict[str, int] = {}  # the process that started obstore's threads. A forked child inherits the entry


class Bucket:
    """`Objects` under a bucket's prefix. Credentials, region and endpoint come from the cloud's usual variables."""

    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._store: Any = from_url(
                url,
                client_options={
                    "allow_http": True,  # only an endpoint that the user names can be plain HTTP
                    "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
                    "read_timeout": timedelta(seconds=SILENCE_SECONDS),
                    "timeout": timedelta(seconds=REQUEST_SECONDS),
                },
                retry_config={"max_retries": _RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
            )
        except (BaseError, ValueError, OSError):  # its text may quote a key
            raise ConfigError(
                f"Cannot open the bucket {url}: a variable is missing or malformed. {self._fix}"
            ) from None

    def put(self, path: str, data: bytes) -> None:
        with self._faults():
            self._store.put(path, data, max_concurrency=_PARTS_AT_ONCE)

    def get(self, path: str) -> bytes | None:
        with self._faults(missing=path):
            return bytes(self._store.get(path).bytes())
        return None

    def remove(self, path: str) -> None:
        with self._faults(missing=path):
            self._store.delete(path)

    def remove_folder(self, path: str) -> None:
        while paths := [f"{path}/{name}" for name in self.files(path)]:
            with self._faults(missing=path):  # another worker is removing them too, so look again
                self._store.delete(paths)
                return

    def folders(self, path: str) -> list[str]:
        with self._faults():
            return [each.rpartition("/")[2] for each in self._store.list_with_delimiter(path)["common_prefixes"]]

    def files(self, path: str) -> list[str]:
        with self._faults():
            return [each["path"].rpartition("/")[2] for each in self._store.list_with_delimiter(path)["objects"]]

    @contextmanager
    def _faults(self, missing: str | None = None) -> Generator[None]:
        """Translate obstore's errors in the block. With `missing`, an object that is not there is no error."""
        try:
            yield
        except (BaseError, OSError) as error:
            # Quote only the status and the code: the rest may hold a signed URL, a key's id or a token.
            status = found[1] if (found := re.search(r"status code: (\d{3})", str(error))) else ""
            code = found[1] if (found := re.search(r"<Code>(\w{1,64})</Code>", str(error))) else ""
            if missing is not None and isinstance(error, FileNotFoundError):
                if code not in ("NoSuchKey", "BlobNotFound"):
                    self.files(missing)  # a missing bucket is a 404 too, but cannot be listed
                return
            why = f"{status} {code}".strip() or ("no reply in time" if "timed out" in str(error) else "no connection")
            if "redirect" in str(error).partition("\n")[0].lower():
                status, why = "301", "it is in another region"
            is_transient = status in ("408", "409", "429") or code in ("RequestTimeout", "NoSuchUpload")
            if status[:1] in ("3", "4") and not is_transient:
                raise ConfigError(f"The bucket {self._url} refused ({why}). {self._fix}") from None
            raise StoreUnavailable(f"Cannot use the bucket {self._url} ({why}). {self._fix}") from None

    @property
    def _fix(self) -> str:
        prefix = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}[self._url[:2]]
        return f"Check AIRWING_BLOB_URL, and the credentials and the endpoint in the {prefix}_* variables."


class ForkSafeBucket:
    """A `Bucket` that is opened on first use, in each process.

    obstore starts its threads once. A child that is forked after that has none: its calls would hang, and could hang
    its parent's too. Such a child makes its calls in a helper process.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket = PerProcess(self._open)

    def _open(self) -> Bucket | Helper:
        has_threads = _first_user.setdefault("pid", os.getpid()) == os.getpid()
        return Bucket(self._url) if has_threads else Helper(partial(Bucket, self._url))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bucket.get(), name)
