"""The boundaries of the built-in sandbox, each against the test's own files and loopback servers."""

import asyncio
import os
import socket
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

from airwing.records import ConfigError
from airwing.testing import SandboxSuite
from airwing.tools import SandboxCommand
from airwing.tools.sandbox.bubblewrap import host_view, messages, process
from airwing.tools.sandbox.bubblewrap.sandbox import Bubblewrap
from support.redis_server import wait_until
from support.sandbox import Sleepers, bubblewrap  # noqa: F401

pytestmark = pytest.mark.usefixtures("bubblewrap")


class TestBubblewrap(SandboxSuite):
    def make_sandbox(self):
        return Bubblewrap()


async def run(script, **fields):
    return await Bubblewrap().run(SandboxCommand(script=script, **fields))


async def python(code, **fields):
    return await run("python -S main.py", files={"main.py": code.encode()}, **fields)


async def test_it_has_the_workers_python_and_packages():
    result = await run("python3 -c 'import sys, PIL.Image, sqlite3, ssl; print(sys.version, PIL.__version__)'")
    assert result.output.decode() == f"{sys.version} {__import__('PIL').__version__}\n"


def test_it_describes_only_the_packages_that_a_command_can_import(tmp_path, monkeypatch):
    (tmp_path / "vendored.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("airwing.tools.sandbox.bubblewrap.sandbox._KNOWN_PACKAGES", ("vendored", "PIL"))
    assert Bubblewrap().description.endswith("include PIL.")


async def test_it_cannot_reach_the_hosts_loopback_or_its_unix_sockets(namespace):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"\0{namespace}")
        unix.listen()
        result = await python(
            "import socket\n"
            f"print(socket.socket().connect_ex({tcp.getsockname()}) != 0)\n"
            f"print(socket.socket(socket.AF_UNIX).connect_ex({unix.getsockname()}) != 0)\n"
            "print(open('/proc/net/route').read().splitlines()[1:])\n"
            "with socket.create_server(('localhost', 0)) as own: print(socket.socket().connect_ex(own.getsockname()))"
        )
    assert result.output.split() == [b"True", b"True", b"[]", b"0"]


async def test_calls_that_would_get_around_a_cap_or_a_namespace_are_refused():
    result = await python(
        "import ctypes, errno, socket\n"
        "libc = ctypes.CDLL(None, use_errno=True)\n"
        "for name, *arguments in (\n"
        "    ('unshare', 0x10000000), ('memfd_create', b'x', 0), ('shmget', 0, 4096, 0o600),\n"
        "    ('socket', socket.AF_VSOCK, socket.SOCK_STREAM, 0),\n"
        "): print(getattr(libc, name)(*arguments), errno.errorcode[ctypes.get_errno()])"
    )
    assert result.output.decode().splitlines() == ["-1 ENOSYS"] * 3 + ["-1 EAFNOSUPPORT"]


async def test_only_its_own_folders_can_be_written_and_etc_is_nearly_empty():
    folders = f"/ /usr/bin /etc /dev /run/airwing /skills {sysconfig.get_path('purelib')} /tmp /dev/shm ."
    result = await run(f'for f in {folders}; do test -w "$f" && echo "$f"; done; ls /usr/src /etc/ssh /home 2>&-')
    assert (await run("cat /proc/cmdline /proc/keys 2>&-")).output == b""
    assert result.output.split() == [b"/tmp", b"/dev/shm", b"."]


async def test_a_command_is_never_root_and_cannot_disturb_its_supervisor():
    sleepers = Sleepers()
    task = asyncio.create_task(run(sleepers.script))
    await asyncio.to_thread(wait_until, sleepers.all_began)
    assert {uid for each in sleepers.running() for uid in each.uids()} == {os.geteuid() or process.USER}
    task.cancel()
    result = await run("for s in INT TERM STOP KILL; do kill -$s 1; done; ls /proc/1/fd 2>&-; touch made; kill -9 0")
    assert (result.output, result.exit_code, list(result.files)) == (b"", 137, ["made"])


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel", "cancel, with a stuck supervisor"])
async def test_every_process_ends_with_the_command(ending, monkeypatch):
    sleepers = Sleepers()
    if ending in ("exit", "timeout"):
        began = 'until [ "$(cat /proc/*/comm 2>&- | grep -c sleep)" = 2 ]; do :; done'
        script = f"{sleepers.background}; {began}" if ending == "exit" else sleepers.script
        result = await run(script, seconds=60 if ending == "exit" else 0.3)
        assert result.stopped_by == {"exit": None, "timeout": "time"}[ending]
    else:
        task = asyncio.create_task(run(sleepers.script))
        await asyncio.to_thread(wait_until, sleepers.all_began)
        if "stuck" in ending:
            monkeypatch.setattr(process, "_STOP_SECONDS", 0.05)
            next(p for p in sleepers.running()[0].parents() if p.cmdline()[1:3] == ["-I", "-S"]).suspend()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        if "stuck" in ending:
            await asyncio.to_thread(wait_until, lambda: not sleepers.running())
    assert sleepers.running() == []


async def test_a_cancel_at_any_point_of_the_start_leaves_no_process_and_no_file():
    me, sandbox = psutil.Process(), Bubblewrap()
    for milliseconds in (0, 2, 10, 30):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sandbox.run(SandboxCommand(script="sleep 600")), milliseconds / 1000)
    assert [child for child in me.children() if child.name() == "bwrap"] == []
    assert [target for target in open_files() if "airwing-sandbox" in target] == []


def open_files():
    return [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]


async def test_the_way_in_for_a_worker_that_is_not_root_works_whoever_runs_the_tests(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1_000)
    result = await run("id -un; grep CapEff /proc/self/status; cp given copy", files={"given": b"1"})
    assert (result.output.split(), result.files) == ([b"sandbox", b"CapEff:", b"0" * 16], {"copy": b"1"})


async def test_the_kernel_limits_processes_too_and_the_cap_is_named_though_the_command_exits_at_once():
    result = await python(
        "import _thread, os, time\n"
        "try:\n"
        "    for count in range(200): _thread.start_new_thread(time.sleep, (600,))\n"
        "except RuntimeError: os._exit(count)",
        processes=8,
    )
    assert result.stopped_by == "processes"
    assert result.exit_code in (8, 137)  # it was refused a thread, or a sample came first


async def test_pages_that_forked_processes_share_count_once():
    code = "import os, time\ndata = b'x' * (40 << 20)\nos.fork(); os.fork(); time.sleep(0.2)"
    assert (await python(code, memory_bytes=140 << 20)).stopped_by is None


@pytest.mark.parametrize(
    "script", ["cat /dev/zero > big", "cat /dev/zero > /dev/shm/big", "touch a; seq 60000 | xargs touch"]
)
async def test_a_full_disk_stops_the_command_and_nothing_comes_back(script):
    result = await run(script, disk_bytes=1 << 20)
    assert (result.stopped_by, result.files) == ("disk", {})


async def test_odd_files_do_not_come_back_and_locked_ones_do():
    script = """
        ln given linked; echo new > first; ln first second; ln /bin/sh host 2>&-; mknod device c 1 3 2>&-
        truncate -s 100M sparse; truncate -s 1T vast; mkdir empty; ln -sf /bin/sh replaced
        python -S -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
        mkdir locked; echo in > locked/file; chmod 0 locked/file locked
        cp -p dated /tmp/; printf 2 > dated; touch -r /tmp/dated dated
        (mkdir deep; cd deep; for n in $(seq 25); do mkdir $(printf %0200d 0); cd 0*; done; touch end); chmod 0 .
    """
    result = await run(script, files={"given": b"1", "replaced": b"1", "dated": b"1"})
    assert result.files == {"first": b"new\n", "locked/file": b"in\n", "dated": b"2"}
    assert {path.split("/")[0]: reason.split(";")[0] for path, reason in result.skipped.items()} == {
        **dict.fromkeys(["linked", "second"], "a hard link"),
        "sparse": "a sparse file",
        "vast": "over the limit of 128 MB for a file",
        "empty": "an empty folder",
        "replaced": "a symbolic link",
        "socket": "not a regular file",
        "deep": "the path is too long",
    }


async def test_past_the_limit_on_bytes_the_files_nearest_the_top_come_back(monkeypatch):
    monkeypatch.setattr(messages, "MAX_CHANGED_BYTES", 10)
    result = await run("mkdir a; echo 12345 | tee a/deep > top")
    assert (list(result.files), list(result.skipped)) == (["top"], ["a/deep"])


PROBE = """
import asyncio, sys
from airwing.tools import SandboxCommand
from airwing.tools.sandbox.bubblewrap.sandbox import Bubblewrap
print(asyncio.run(Bubblewrap().run(SandboxCommand(script=sys.argv[1]))).output.decode())
"""


def test_a_project_that_is_its_own_venv_shows_only_its_packages(tmp_path):
    venv.create(project := tmp_path / "project", symlinks=True)
    packages = next(project.glob("lib/*/site-packages"))
    (packages / "installed.py").write_text("print('installed')")
    for name in (".env", "app.py", "bin/deploy.sh", "lib/keys.py"):
        (project / name).write_text("the-secret")
    code = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})" + PROBE
    command = [
        project / "bin/python",
        "-c",
        code,
        f"python -c 'import installed, PIL'; grep -rl the-secret {project}; echo end",
    ]
    assert subprocess.run(command, cwd=project, stdout=subprocess.PIPE).stdout.split() == [b"installed", b"end"]


async def test_a_project_a_home_or_an_env_file_inside_a_shown_folder_is_hidden(tmp_path, monkeypatch):
    for name in ("app/code.py", "home/.netrc", "agents/agent.py", "linked.env", "library.txt", "app/pkgs/mod.py"):
        (path := tmp_path / "system" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    system = tmp_path / "system"
    (system / "app/.env").symlink_to(system / "linked.env")
    monkeypatch.setattr(host_view, "_SYSTEM", [*host_view._SYSTEM, system, system / "app/pkgs"])
    monkeypatch.chdir(system / "app")
    monkeypatch.setenv("HOME", str(system / "home"))
    monkeypatch.syspath_prepend(system / "agents")
    result = await run(f"cd {system}; grep -rl text . 2>&- | sort; touch app/new 2>&- && echo written")
    assert result.output.split() == [b"./app/pkgs/mod.py", b"./library.txt"]


async def test_a_host_that_forbids_namespaces_gives_an_error_with_the_fix(tmp_path, monkeypatch):
    (fake := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=r"No permissions to create new namespace.*user namespaces"):
        await run("true")
