"""Objects as files in a folder. It does not use obstore, whose local store does not sync what it writes."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...records import ConfigError, StoreUnavailable


class Folder:
    """`Objects` under `root`. A file appears whole or not at all, and is on the disk when `put` returns."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, path: str, data: bytes) -> None:
        target, folders = self._root / path, [self._root / parent for parent in Path(path).parents]
        unfinished = target.with_name(f".{secrets.token_hex(8)}")
        with self._faults():
            for folder in reversed(folders[:-1]):  # not the root: it may be a volume that is not mounted
                folder.mkdir(exist_ok=True)
            try:
                with unfinished.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                unfinished.replace(target)
            finally:
                unfinished.unlink(missing_ok=True)
            for folder in folders:  # each time, since whoever made a folder may not have synced it yet
                _sync(folder)

    def get(self, path: str) -> bytes | None:
        with self._faults(missing_ok=True):
            return (self._root / path).read_bytes()
        return None

    def remove(self, path: str) -> None:
        with self._faults(missing_ok=True):
            (self._root / path).unlink()
            _sync((self._root / path).parent)

    def remove_folder(self, path: str) -> None:
        with self._faults(missing_ok=True):
            while True:
                with suppress(FileNotFoundError):  # another worker is removing it too
                    shutil.rmtree(self._root / path)
                if not (self._root / path).exists():
                    break
            _sync((self._root / path).parent)

    def folders(self, path: str) -> Iterator[str]:
        with self._faults(missing_ok=True), os.scandir(self._root / path) as entries:
            yield from (entry.name for entry in entries if entry.is_dir())

    def files(self, path: str) -> Iterator[str]:
        with self._faults(missing_ok=True), os.scandir(self._root / path) as entries:
            yield from (entry.name for entry in entries if entry.is_file())

    @contextmanager
    def _faults(self, *, missing_ok: bool = False) -> Generator[None]:
        try:
            yield
        except OSError as error:
            problem = f"Cannot use the folder {self._root} ({error.strerror})."
            is_missing = isinstance(error, FileNotFoundError)
            if isinstance(error, PermissionError | NotADirectoryError) or (is_missing and not self._root.is_dir()):
                raise ConfigError(f"{problem} Create it for this user, or check AIRWING_BLOB_URL.") from None
            if not (is_missing and missing_ok):
                raise StoreUnavailable(f"{problem} Check its disk.") from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
