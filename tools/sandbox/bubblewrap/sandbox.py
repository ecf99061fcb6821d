"""`Bubblewrap`: a new set of Linux namespaces for each command, with its files in memory."""

from __future__ import annotations

import asyncio
import marshal
import mmap
import os
import shutil
import socket
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import IO

from ....records import ConfigError
from ..protocol import SKILLS_FOLDER, SandboxCommand, SandboxResult
from . import supervisor
from .host_view import HostView, host_view, is_installed
from .messages import read_reply, write_request
from .process import USER, run_bwrap
from .seccomp import syscall_filter

_TRANSFER_SECONDS = 60
_SUPERVISOR = "/run/airwing/supervisor.pyc"
_ETC = {
    "/etc/passwd": f"sandbox:x:{USER}:{USER}::/tmp:/bin/sh\n".encode(),
    "/etc/group": f"sandbox:x:{USER}:\n".encode(),
    "/etc/hosts": b"127.0.0.1 localhost sandbox\n",
}
_HOST_FACTS = ("/proc/cmdline", "/proc/keys")
"""Covered up, since a boot option or the name of a key can be a secret."""
_KNOWN_PACKAGES = (
    *("numpy", "pandas", "polars", "pyarrow", "duckdb", "scipy", "sklearn", "statsmodels", "sympy", "matplotlib"),
    *("seaborn", "plotly", "PIL", "openpyxl", "xlsxwriter", "docx", "pptx", "pypdf", "reportlab", "bs4", "yaml"),
)
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


class Bubblewrap:
    """The default `Sandbox`. It writes nothing to the host's disk, so a worker that dies leaves nothing behind."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise ConfigError("It needs Linux. Run the worker there, or name another sandbox in AIRWING_SANDBOX.")
        if not (program := shutil.which("bwrap")):
            raise ConfigError("There is no `bwrap` on PATH. Install bubblewrap, as with `apt-get install bubblewrap`.")
        self._program = program
        packages = ", ".join(name for name in _KNOWN_PACKAGES if is_installed(name))
        self.description = (
            "The sandbox is Linux, with no network, so nothing can be downloaded or installed. "
            f"`python` is Python {sysconfig.get_python_version()}, and its packages include {packages}."
        )

    @cached_property
    def _view(self) -> HostView:
        return host_view()

    async def run(self, command: SandboxCommand) -> SandboxResult:
        (ours, theirs), outcome = socket.socketpair(), Future[SandboxResult]()

        def work() -> None:
            with theirs:
                try:
                    outcome.set_result(self._run(command, theirs))
                except BaseException as error:
                    outcome.set_exception(error)

        with ours:
            # A thread of its own, since the worker's shared threads are for short work.
            threading.Thread(target=work, name="airwing-sandbox", daemon=True).start()
            done = asyncio.wrap_future(outcome)
            done.add_done_callback(lambda _: done.exception())  # after a cancel, nobody else reads it
            try:
                await asyncio.wait([done])
            except asyncio.CancelledError:
                with suppress(OSError):
                    ours.shutdown(socket.SHUT_WR)  # unlike a close, this holds if the worker has forked meanwhile
                await asyncio.wait([done])
                raise
        return done.result()

    def _run(self, command: SandboxCommand, lifeline: socket.socket) -> SandboxResult:
        view = self._view
        # A project, and so its venv, may itself be in /workspace.
        folder = "/files" if any(path.is_relative_to("/workspace") for path in view.paths) else "/workspace"
        # One page more than the cap, so that the supervisor sees a command pass it.
        room = command.disk_bytes + mmap.PAGESIZE
        sizes = {folder: _space(command.files) + room, "/tmp": room, "/dev/shm": room}
        sizes[SKILLS_FOLDER] = _space(command.skill_files) + mmap.PAGESIZE
        with ExitStack() as stack:
            files: list[IO[bytes]] = []

            def descriptor(data: bytes = b"") -> str:
                files.append(file := stack.enter_context(_nameless_file()))
                file.write(data)
                file.seek(0)
                return str(file.fileno())

            arguments = ["--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
            arguments += ["--seccomp", descriptor(syscall_filter())]
            for path in filter(os.path.exists, _HOST_FACTS):
                arguments += ["--ro-bind", os.devnull, path]
            for path, size in sizes.items():
                arguments += ["--size", str(size), "--tmpfs", path]
            arguments += view.arguments
            for path, data in (_ETC | {_SUPERVISOR: _compiled_supervisor()}).items():
                arguments += ["--perms", "0444", "--file", descriptor(data), path]
            arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
            ready, theirs = map(stack.enter_context, socket.socketpair())
            arguments += [str(view.python), "-I", "-S", _SUPERVISOR, descriptor(), descriptor(), str(theirs.fileno())]
            request, reply = files[-2:]

            def send_request() -> None:  # while the sandbox starts, which takes about as long
                setup = {"folder": folder, "writable": list(sizes), "user": USER, "variables": _variables(view)}
                write_request(request, command, setup)
                ready.sendall(b"1")

            descriptors, seconds = [file.fileno() for file in (*files, theirs)], command.seconds + _TRANSFER_SECONDS
            try:
                problem = run_bwrap([self._program, *arguments], descriptors, lifeline, seconds, send_request)
            except OSError as error:
                problem = f"bwrap could not be started: {error}"
            if result := read_reply(reply, command):
                return result
        raise ConfigError(f"{problem.rstrip('.')}. {_advice(problem)}")


@cache
def _compiled_supervisor() -> bytes:
    """As a .pyc file, since compiling it would take a tenth of each start."""
    code = compile(Path(supervisor.__file__).read_bytes(), "supervisor.py", "exec", dont_inherit=True)
    return MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _nameless_file() -> IO[bytes]:
    """In memory where this build of Python can do that."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("airwing-sandbox"), "w+b", buffering=1 << 18)
    return tempfile.TemporaryFile()


def _space(files: Mapping[str, bytes]) -> int:
    return sum(-(-len(data) // mmap.PAGESIZE) for data in files.values()) * mmap.PAGESIZE


def _variables(view: HostView) -> dict[str, str]:
    variables = {
        "PATH": f"{view.python.parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": "/tmp",
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "MPLBACKEND": "Agg",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",  # or a command that is stopped would lose what it had printed
        # By default each starts a thread for every core, which on a large host would pass the cap on processes.
        **dict.fromkeys(_THREAD_POOLS, str(min(os.cpu_count() or 1, 4))),
    }
    return variables | ({"PYTHONPATH": view.python_path} if view.python_path else {})


def _advice(problem: str) -> str:
    if "Unknown option" in problem:
        return "Install bubblewrap 0.8 or later."
    if any(words in problem for words in ("namespace", "uid map", "id_map", "Operation not permitted")):
        return (
            "The host must let this user create user namespaces and mount /proc in them, which a container or "
            "AppArmor often forbids. See docs/how-to/code.md, or name another sandbox in AIRWING_SANDBOX."
        )
    if "Permission denied" in problem or "No module named" in problem:
        return "The worker's Python must be readable by every user, since root's commands run as nobody."
    return "See docs/how-to/code.md for what the host needs."
