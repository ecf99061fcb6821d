"""The Redis that belongs to a data folder. The first command that needs it starts it, and it stops with the last.

Three files in `DATA_DIR/redis` are locks: `users` is shared by the commands that use the server, `socket` is held by
the server's keeper and says where it listens, and `start` lets one command at a time check for a server and start one.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from ...records import ConfigError, StoreUnavailable
from .children import PYTHON, last_line, start_supervised

MIN_VERSION = 7
MAX_SOCKET_PATH_BYTES = 100
START_SECONDS = 120
STOP_SECONDS = 30

_FAKE_SUFFIX = ".fake"
_SCRATCH = "scratch"
_OWN_ENTRIES = {"redis", "knowledge", "health", "dev.url"}
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class PrivateRedis:
    """A running private Redis: where it listens, and where it keeps its data."""

    socket: Path
    folder: Path

    @property
    def scratch(self) -> Path:
        """A folder for files derived from non-persistent data. It is emptied when the server stops or starts."""
        return self.folder / _SCRATCH

    @property
    def url(self) -> str:
        return f"unix://{quote(os.fsencode(self.socket))}"

    @property
    def persistent(self) -> bool:
        return self.socket.suffix != _FAKE_SUFFIX


def prepare_data_dir(data_dir: Path) -> None:
    """Make the folder, and keep it out of git unless it holds other people's files too."""
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=data_dir).close()
        if {entry.name for entry in data_dir.iterdir()} <= _OWN_ENTRIES:
            (data_dir / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ConfigError(
            f"Cannot write to {data_dir.absolute()} ({error.strerror}). Set AIRWING_DATA_DIR to a folder that you can."
        ) from None


def has_private_redis(data_dir: Path, create: bool) -> bool:
    """Whether the folder's server is running, or can be started on saved data. With `create`, no data is needed."""
    folder = data_dir / "redis"
    with suppress(OSError):
        return bool(
            _running_socket(folder) or ((create or (folder / "appendonlydir").is_dir()) and _find_redis_server())
        )
    return False


@contextmanager
def private_redis(data_dir: Path) -> Generator[PrivateRedis]:
    prepare_data_dir(data_dir)
    (folder := data_dir.resolve() / "redis").mkdir(0o700, exist_ok=True)
    keeper = None
    with (folder / "users").open("ab") as users:
        try:
            with (folder / "start").open("ab") as start_lock:
                fcntl.flock(start_lock, fcntl.LOCK_EX)
                fcntl.flock(users, fcntl.LOCK_SH)
                if not (path := _running_socket(folder)):
                    path, keeper = _start(folder)
            _wait_until_ready(folder, path)
            yield PrivateRedis(path, folder)
        finally:
            _release(folder, users)
            if keeper:
                keeper.poll()


def _try_lock(file: IO[Any], kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, kind | fcntl.LOCK_NB)
        return True
    return False


def _running_socket(folder: Path) -> Path | None:
    with suppress(FileNotFoundError), (folder / "socket").open("rb") as file:
        return None if _try_lock(file, fcntl.LOCK_SH) else Path(os.fsdecode(file.read()))
    return None


def _release(folder: Path, users: IO[bytes]) -> None:
    """Stop using the server. The last user waits until the server has saved its data and exited."""
    fcntl.flock(users, fcntl.LOCK_UN)
    while _running_socket(folder) and _try_lock(users, fcntl.LOCK_EX):  # the keeper is yet to notice
        fcntl.flock(users, fcntl.LOCK_UN)
        time.sleep(_POLL_SECONDS)
    fcntl.flock(users, fcntl.LOCK_SH)  # returns at once if others use it, or else when the keeper exits
    if not _running_socket(folder):
        shutil.rmtree(folder / _SCRATCH, ignore_errors=True)


def _find_redis_server() -> str | None:
    for program in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        with suppress(OSError, subprocess.SubprocessError):
            words = subprocess.run([program, "--version"], capture_output=True, timeout=10).stdout
            if (version := re.search(rb"v=(\d+)", words)) and int(version[1]) >= MIN_VERSION:
                return str(Path(program).absolute())
    return None


def _start(folder: Path) -> tuple[Path, subprocess.Popen[Any]]:
    if program := _find_redis_server():
        path = _socket_path(folder, ".sock")
        command = [program, "--port", "0", "--unixsocket", str(path), "--unixsocketperm", "600"]
        command += ["--appendonly", "yes", "--save", ""]
    else:
        path = _socket_path(folder, _FAKE_SUFFIX)
        command = [*PYTHON, "-m", "airwing.cli.devstack.fake_redis", str(path)]
    path.unlink(missing_ok=True)
    shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
    with (folder / "socket").open("wb") as address, (folder / "log").open("wb") as log:
        address.write(os.fsencode(path))
        address.flush()
        fcntl.flock(address, fcntl.LOCK_EX)
        options = {"cwd": folder, "stdout": log, "stderr": log, "pass_fds": [address.fileno()], "umask": 0o077}
        return path, start_supervised(command, folder / "users", STOP_SECONDS, **options)


def _socket_path(folder: Path, suffix: str) -> Path:
    """A socket path that is stable across restarts. The data folder's own path may be too long for a socket."""
    identity = folder.stat()
    name = hashlib.sha256(b"%d %s" % (identity.st_ino, os.fsencode(folder))).hexdigest()[:16] + suffix
    for base in (tempfile.gettempdir(), "/tmp"):
        home = Path(base, f"airwing-{os.getuid()}")
        if len(os.fsencode(home / name)) <= MAX_SOCKET_PATH_BYTES:
            with suppress(OSError):
                home.mkdir(0o700, exist_ok=True)
                found = home.lstat()
                if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
                    return home / name
    raise ConfigError(
        "There is no private place for Redis's socket. Set TMPDIR to a folder of yours with a short path."
    )


def _wait_until_ready(folder: Path, path: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while _running_socket(folder) and time.monotonic() < deadline:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(START_SECONDS)
            probe.connect(str(path))
            probe.sendall(b"*1\r\n$4\r\nPING\r\n")
            if b"PONG" in probe.recv(64):  # while it loads its data, the reply is an error
                return
        time.sleep(_POLL_SECONDS)
    with (folder / "log").open("rb") as log:
        raise StoreUnavailable(f"The private Redis did not start: {last_line(log)}\nIts log and data are in {folder}.")
