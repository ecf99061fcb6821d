"""One `bwrap` process, from its start to the end of everything in it. All of this blocks."""

from __future__ import annotations

import json
import os
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

USER = 65534
"""The command's user and group: nobody."""

_START_SECONDS = 30
_STOP_SECONDS = 2
_MAX_ERROR_BYTES = 2_000


def run_bwrap(
    command: Sequence[str],
    descriptors: Sequence[int],
    lifeline: socket.socket,
    seconds: float,
    on_start: Callable[[], None],
) -> str:
    """Run until it exits, `lifeline` has something to read, or `seconds` pass. Returns what it said went wrong.

    Call it on a thread that lasts as long as the call: `--die-with-parent` watches the thread, not the process.
    """
    with ExitStack() as stack:
        identity, channel, passed = ["--uid", str(USER), "--gid", str(USER)], None, list[socket.socket]()
        if os.geteuid() == 0:
            # bwrap maps the sandbox's user to its own, so root's command would be root to the kernel. It waits for
            # a map of two users instead: root, to mount what only root can reach, and nobody, to run the command.
            channel, block = map(stack.enter_context, socket.socketpair())
            passed = [block, info := stack.enter_context(block.dup())]
            identity = ["--userns-block-fd", str(block.fileno()), "--info-fd", str(info.fileno())]
            identity += [word for name in ("SETUID", "SETGID", "CHOWN") for word in ("--cap-add", f"CAP_{name}")]
        process = subprocess.Popen(
            [command[0], "--unshare-all", "--unshare-user", "--cap-drop", "ALL", *identity, *command[1:]],
            stdin=lifeline.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[*descriptors, *(end.fileno() for end in passed)],
            env={},  # and not --clearenv, which would leave the worker's variables in bwrap's memory
            cwd="/",
            start_new_session=True,  # no terminal to write to, and no Ctrl-C while the worker drains
        )
        stack.enter_context(process)
        try:
            for end in passed:
                end.close()
            if channel:
                _map_users(channel)
            on_start()
            return _wait(process, lifeline, seconds)
        except BaseException:
            _kill(process)
            raise


def _map_users(channel: socket.socket) -> None:
    channel.settimeout(_START_SECONDS)
    info = b""
    while not info.rstrip().endswith(b"}"):
        if not (piece := channel.recv(4096)):
            return  # bwrap has failed, and says why
        info += piece
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{json.loads(info)['child-pid']}/{name}").write_text(f"0 0 1\n{USER} {USER} 1\n")
    channel.sendall(b"1")


def _wait(process: subprocess.Popen[bytes], lifeline: socket.socket, seconds: float) -> str:
    """The supervisor stops by itself when it is told to, and so bwrap collects it. A kill is the last resort."""
    assert process.stderr
    deadline, errors = time.monotonic() + seconds, b""
    with selectors.PollSelector() as selector:
        selector.register(process.stderr, selectors.EVENT_READ)
        selector.register(lifeline, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(min(left, 3_600)):
                if key.fileobj is lifeline:
                    selector.unregister(lifeline)
                    deadline = min(deadline, time.monotonic() + _STOP_SECONDS)
                elif piece := os.read(key.fd, _MAX_ERROR_BYTES):
                    errors = (errors + piece)[-_MAX_ERROR_BYTES:]
                else:  # bwrap holds this open until it exits
                    return errors.decode(errors="replace").strip() or f"bwrap ended with status {process.wait()}"
    _kill(process)
    return "bwrap did not end in time, and was killed"


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The supervisor is in bwrap's group, and its end is that of the whole namespace."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
