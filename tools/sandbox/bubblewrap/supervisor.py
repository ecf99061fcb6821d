"""Process 1 of a sandbox: unpacks the files, runs the command under its caps, and packs what it changed.

This is a script, which runs inside the sandbox and cannot import Airwing. When it exits, the kernel ends every other
process there and frees the files. It starts once for each command, so it keeps to modules that load quickly.

Its arguments are three descriptors. The request has a header's length, the header in `marshal`, and the files' bytes.
The reply is a series of records: `RECORD`, a name, and data. The third gives a byte once the request is written.
Anything on standard input, or its end, means that it must stop.
"""

# ruff: noqa: PTH101, PTH103, PTH123, PTH208, SIM105
import _signal  # pyright: ignore[reportMissingModuleSource, reportMissingImports]
import ctypes
import marshal
import os
import resource
import select
import stat
import struct
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

RECORD = struct.Struct("=cIQ")
"""A record's kind, and the lengths of its name and its data."""
FILE, DELETED, SKIPPED, OUTPUT, END = b"f", b"d", b"s", b"o", b"e"
MAX_NEW_ENTRIES = 50_000
"""Files and folders. An empty one takes the kernel's memory and no space, so it counts toward the cap on disk."""
MAX_REPORTED = 100
"""Skipped paths, for each reason."""
SAMPLE_SECONDS = 0.02

_MAX_PATH_BYTES = 3_500
_MAX_HOLE_BYTES = 1 << 20
_MAX_OPEN_FILES = 1_024
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
_SIGINT, _SIGKILL, _SIGPIPE, _SIGXFSZ = 2, 9, 13, 25


def main() -> None:
    source, reply, ready = map(int, sys.argv[1:])
    if not os.read(ready, 1):
        os._exit(1)
    length = int.from_bytes(os.pread(source, 8, 0), "little")
    request = marshal.loads(os.pread(source, length, 8))
    _protect_self(request)
    given, offset = _unpack(source, 8 + length, request["folder"], request["files"], 0o755)
    _unpack(source, offset, request["skills_folder"], request["skill_files"], 0o555)
    for folder, _, _ in os.walk(request["skills_folder"]):
        os.chmod(folder, 0o555)
    os.chdir(request["folder"])

    command = _Command(request)
    exit_code, cap = command.run()
    with open(reply, "wb", buffering=1 << 16) as out:
        records = () if cap == "disk" else _Changes(request, source, given).records()
        ending = f"{exit_code} {command.omitted} {cap}".encode()
        for group in (records, [(OUTPUT, b"", bytes(command.head + command.tail)), (END, b"", ending)]):
            for kind, name, data in group:
                out.write(RECORD.pack(kind, len(name), len(data)) + name)
                out.write(data)
    os._exit(0)


def _protect_self(request: "dict[str, Any]") -> None:
    with open("/proc/self/oom_score_adj", "wb") as score:  # if the host runs out of memory, the worker is spared
        score.write(b"1000")
    if os.getuid() == 0:  # root owns the host's devices, and no limit on processes applies to it
        user = request["user"]
        for folder in request["writable"]:
            os.chown(folder, user, user)
        os.setgroups([])
        os.setresgid(user, user, user)
        os.setresuid(user, user, user)
    libc = ctypes.CDLL(None)
    # A change of user clears the first. The second keeps the command from tracing this process or using its files.
    if libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0) or libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("prctl failed")
    _default_action(_SIGINT)  # process 1 gets only the signals that it handles
    os.umask(0o022)


def _default_action(number: int) -> None:
    _signal.signal(number, _signal.SIG_DFL)  # pyright: ignore[reportUnknownMemberType]


def _unpack(
    source: int, offset: int, root: str, files: "list[tuple[bytes, int]]", mode: int
) -> "tuple[dict[bytes, tuple[int, int]], int]":
    """Returns each file's offset and size in the request, and the offset after the last."""
    os.chdir(root)
    places: dict[bytes, tuple[int, int]] = {}
    folders = {b""}
    for path, size in files:
        if (folder := path.rpartition(b"/")[0]) not in folders:
            os.makedirs(folder, exist_ok=True)
            folders.add(folder)
        places[path], end = (offset, size), offset + size
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        while offset < end:
            offset += os.sendfile(file, source, offset, end - offset)
        os.close(file)
    return places, offset


class _Command:
    """Runs the shell, keeps the start and the end of its output, and samples what it uses."""

    def __init__(self, request: "dict[str, Any]") -> None:
        self._request = request
        self.head, self.tail, self.omitted = bytearray(), bytearray(), 0
        self._disk_before = self._disk()
        self._tasks, self._last_pid = 0, 1
        self._peaks: list[int] = []
        """The most tasks that there can have been, between each two of the latest samples."""

    def run(self) -> "tuple[int, str]":
        """The exit code, and the cap that stopped it, if one did."""
        output, writing = os.pipe()
        if not (shell := os.fork()):
            self._become_shell(writing)
        os.close(writing)
        try:
            exit_code, cap = self._watch(shell, output)
        finally:
            _kill_all()
        os.set_blocking(output, False)
        try:
            while self._read(output):
                pass
        except BlockingIOError:  # its other end was sent over a socket, and is still in flight
            pass
        return exit_code, "disk" if self._disk_is_full() else cap

    def _become_shell(self, output: int) -> None:
        request = self._request
        try:
            os.setsid()  # or `kill 0` would reach bwrap
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output, 1)
            os.dup2(output, 2)
            for descriptor in map(int, os.listdir("/proc/self/fd")):
                os.closerange(max(descriptor, 3), descriptor + 1)
            os.nice(10)
            _default_action(_SIGPIPE)
            _default_action(_SIGXFSZ)
            # Two more: this process, and the one that shows that the cap has been passed.
            limits = {resource.RLIMIT_NPROC: request["processes"] + 2, resource.RLIMIT_NOFILE: _MAX_OPEN_FILES}
            for kind, limit in (limits | {resource.RLIMIT_CORE: 0, resource.RLIMIT_MSGQUEUE: 0}).items():
                hard = resource.getrlimit(kind)[1]
                limit = limit if hard < 0 else min(limit, hard)
                resource.setrlimit(kind, (limit, limit))
            shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
            os.execve(shell, [shell.removeprefix("/bin/"), "-c", "--", request["script"]], request["variables"])
        except BaseException as error:
            os.write(2, f"The shell did not start: {error}\n".encode())
        finally:
            os._exit(126)

    def _watch(self, shell: int, output: int) -> "tuple[int, str]":
        events = select.poll()
        for descriptor in (0, output):
            events.register(descriptor, select.POLLIN)
        deadline, sample_at = time.monotonic() + self._request["seconds"], time.monotonic() + SAMPLE_SECONDS
        wait = SAMPLE_SECONDS
        while True:
            for descriptor, _ in events.poll(1000 * wait):
                if descriptor == 0:
                    os._exit(1)
                if not self._read(output):
                    events.unregister(output)
                    wait = 0.0001  # the shell is probably about to exit
            wait = min(2 * wait, SAMPLE_SECONDS)
            if (exit_code := _reap(shell)) is not None:
                return exit_code, "processes" if self._forked_past_cap(failed=exit_code != 0) else ""
            if (now := time.monotonic()) >= sample_at:
                if cap := self._cap_passed() or ("time" if now >= deadline else ""):
                    return 128 + _SIGKILL, cap
                sample_at = time.monotonic() + SAMPLE_SECONDS

    def _read(self, output: int) -> bool:
        data, limit = os.read(output, 1 << 16), self._request["output_bytes"]
        room = limit // 2 - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        if (extra := len(self.head) + len(self.tail) - limit) > 0:
            del self.tail[:extra]
            self.omitted += extra
        return bool(data)

    def _cap_passed(self) -> str:
        threads = self._count_tasks()
        if self._tasks > self._request["processes"]:
            return "processes"
        # A forked process shares pages, which only the slower second measure counts once.
        limit = self._request["memory_bytes"]
        if all(sum(_memory(each, exact=exact) for each in threads) > limit for exact in (False, True)):
            return "memory"
        return "disk" if self._disk_is_full() else ""

    def _forked_past_cap(self, *, failed: bool) -> bool:
        """A command can meet the kernel's limit and exit between two samples. The ids that it used up show that."""
        self._count_tasks()
        return max(self._tasks, *self._peaks if failed else [0]) > self._request["processes"]

    def _count_tasks(self) -> "list[list[str]]":
        before, threads, after = _last_pid(), _threads(), _last_pid()
        # Several are kept, since a sample may fall while a process exits.
        self._peaks = [*self._peaks[-10:], self._tasks + after - self._last_pid]
        self._tasks, self._last_pid = sum(map(len, threads)), before
        return threads

    def _disk(self) -> "tuple[int, int]":
        """The bytes and the entries in use."""
        disks = [os.statvfs(folder) for folder in self._request["writable"]]
        size = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        return size, sum(disk.f_files - disk.f_ffree for disk in disks)

    def _disk_is_full(self) -> bool:
        size, entries = (now - before for now, before in zip(self._disk(), self._disk_before, strict=True))
        return size > self._request["disk_bytes"] or entries > MAX_NEW_ENTRIES


def _reap(shell: int) -> "int | None":
    """Collect the processes that have ended, orphans included. Returns the shell's exit code if it is among them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == shell:
            code = os.waitstatus_to_exitcode(ended[1])
            return code if code >= 0 else 128 - code
    return None


def _kill_all() -> None:
    """End every other process of the namespace, so that no file changes while it is read."""
    try:
        while True:
            os.kill(-1, _SIGKILL)
            os.wait()
    except (ProcessLookupError, ChildProcessError):
        pass


def _proc(path: str) -> bytes:
    """Empty if the process has ended, or does not show this."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _last_pid() -> int:
    return int((_proc("/proc/sys/kernel/ns_last_pid") or b"1").split()[0])


def _threads() -> "list[list[str]]":
    """For each of the command's processes, the folders of its threads."""
    found: list[list[str]] = []
    for pid in os.listdir("/proc"):
        if pid.isdigit() and pid != "1":
            try:
                found.append([f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")])
            except (FileNotFoundError, ProcessLookupError):
                pass
    return found


def _memory(threads: "list[str]", *, exact: bool) -> int:
    """A process's own memory in bytes, without the files that it maps. A thread that has ended shows none."""
    measures = [("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:"))] if exact else []
    for name, fields in (*measures, ("status", (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:"))):
        for thread in threads:
            lines = _proc(f"{thread}/{name}").split(b"\n")
            if kilobytes := sum(int(line.split()[1]) for line in lines if line.startswith(fields)):
                return kilobytes << 10
    return 0


class _Changes:
    """Compares the working folder with the given files. It follows no link, and opens only regular files."""

    def __init__(self, request: "dict[str, Any]", source: int, given: "dict[bytes, tuple[int, int]]") -> None:
        self._request, self._source, self._given = request, source, given
        self._files_left, self._bytes_left = request["max_changed_files"], request["max_changed_bytes"]
        self._inodes: set[int] = set()
        self._caches: set[bytes] = request["cache_folders"]
        self._given_in_caches = [path for path in given if not self._caches.isdisjoint(path.split(b"/"))]

    def records(self) -> "Iterator[tuple[bytes, bytes, bytes]]":
        entries = dict(self._walk())
        yield from ((DELETED, path, b"") for path in self._given if path not in entries)
        reported: dict[str, int] = {}
        # If there are too many, a report at the top is worth more than the depths of an unpacked archive.
        for path in sorted(entries, key=lambda path: (path not in self._given, path.count(b"/"), path)):
            found = self._read(path, entries[path])
            if isinstance(found, bytes):
                yield FILE, path, found
            elif found:
                reported[found] = reported.get(found, 0) + 1
                if reported[found] <= MAX_REPORTED:
                    yield SKIPPED, path, found.encode()

    def _walk(self) -> "Iterator[tuple[bytes, os.stat_result]]":
        """Everything but the folders that have something in them. A new cache is one entry."""
        os.chmod(self._request["folder"], 0o700)
        folders = [b""]
        for folder in folders:
            names = os.listdir(folder or b".")
            if folder and not names:
                yield folder[:-1], os.lstat(folder)
            for path in (folder + name for name in names):
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode) and len(path) <= _MAX_PATH_BYTES and not self._is_new_cache(path):
                    os.chmod(path, 0o700)
                    folders.append(path + b"/")
                else:
                    yield path, status

    def _is_new_cache(self, folder: bytes) -> bool:
        """The worker would drop its files, so they must not use up the limits on what comes back."""
        is_cache = folder.rpartition(b"/")[2] in self._caches
        return is_cache and not any(path.startswith(folder + b"/") for path in self._given_in_caches)

    def _read(self, path: bytes, status: os.stat_result) -> "bytes | str | None":
        """A changed file's bytes, the reason why it is skipped, or None if it is as it was given."""
        if len(path) > _MAX_PATH_BYTES:
            return "the path is too long"
        if stat.S_ISDIR(status.st_mode):
            return "a cache" if self._is_new_cache(path) else "an empty folder"
        if not stat.S_ISREG(status.st_mode):
            return "a symbolic link" if stat.S_ISLNK(status.st_mode) else "not a regular file"
        is_link = status.st_ino in self._inodes
        self._inodes.add(status.st_ino)
        if not status.st_mode & stat.S_IRUSR:
            os.chmod(path, 0o600)
        offset, size = self._given.get(path, (0, -1))
        if size == status.st_size and self._is_unchanged(path, offset, size):
            return None
        if is_link:
            return "a hard link; make a copy"
        if status.st_size > self._request["max_file_bytes"]:
            return self._request["too_large"]
        if status.st_size > 512 * status.st_blocks + _MAX_HOLE_BYTES:
            return "a sparse file; copy it with cp --sparse=never"
        if not self._files_left or status.st_size > self._bytes_left:
            return self._request["too_many"]
        self._files_left, self._bytes_left = self._files_left - 1, self._bytes_left - status.st_size
        with open(path, "rb", buffering=0) as file:
            return file.read()

    def _is_unchanged(self, path: bytes, offset: int, size: int) -> bool:
        """By its bytes: a time stamp can be set back, and a write through a memory map may not move it."""
        file = os.open(path, os.O_RDONLY)
        try:
            pieces = ((start, min(1 << 16, size - start)) for start in range(0, size, 1 << 16))
            return all(os.pread(file, n, start) == os.pread(self._source, n, offset + start) for start, n in pieces)
        finally:
            os.close(file)


if __name__ == "__main__":
    if os.getpid() != 1:  # anywhere else, `_kill_all` would end the user's own processes
        sys.exit("This runs only as process 1 of a sandbox.")
    main()
