"""The conformance suite for a `Sandbox`."""

from __future__ import annotations

import asyncio
import os
import secrets
import tempfile
from abc import ABC, abstractmethod
from typing import Any
from unittest.mock import patch

from ..tools import Sandbox, SandboxCommand, SandboxResult
from .suite import equal, false, raises, states_rules, true

_PATIENCE_SECONDS = 120
"""Far more than any of these commands needs, and far less than their `sleep 600`."""


async def _run(sandbox: Sandbox, script: str, **fields: Any) -> SandboxResult:
    return await asyncio.wait_for(sandbox.run(SandboxCommand(script=script, **fields)), _PATIENCE_SECONDS)


@states_rules(lambda suite: suite.make_sandbox())
class SandboxSuite(ABC):
    """The tests that a `Sandbox` must pass. Subclass it under a name that begins with `Test`.

    They need a POSIX shell and coreutils. They cannot see a sandbox's network, or processes that it leaves running.
    """

    @abstractmethod
    def make_sandbox(self) -> Sandbox:
        """A new sandbox."""

    def test_it_describes_itself(self, sandbox: Sandbox) -> None:
        """`description` is text for the model."""
        true(sandbox.description.strip())

    async def test_output_and_exit_code_come_back(self, sandbox: Sandbox) -> None:
        """Both streams come back in order, as bytes. Standard input is empty. A failed command is a result."""
        result = await _run(sandbox, r"echo one; echo two >&2; cat; printf '\377'; exit 3")
        equal((result.output, result.exit_code), (b"one\ntwo\n\xff", 3))
        equal((result.omitted_bytes, result.stopped_by), (0, None))

    async def test_only_new_and_changed_files_come_back(self, sandbox: Sandbox) -> None:
        """Given files arrive whole. `files` has those whose bytes are new or changed, also after a failure."""
        files = {"in/ü b.bin": bytes(range(256)) * 5_000, "empty": b"", "same": b"1", "edited": b"1", "gone": b"1"}
        script = "mkdir out; cp in/* out/copy; cp empty new; printf 1 > same; printf 2 > edited; rm gone; exit 1"
        result = await _run(sandbox, script, files=files)
        equal(dict(result.files), {"out/copy": files["in/ü b.bin"], "new": b"", "edited": b"2"})
        equal((list(result.deleted), dict(result.skipped)), (["gone"], {}))

    async def test_runs_share_nothing(self, sandbox: Sandbox) -> None:
        """Runs may overlap, and none sees the files of another, whether that runs beside it or ran before."""
        script = "ls; cat /tmp/left 2>/dev/null; echo left > /tmp/left; touch left"
        results = await asyncio.gather(*(_run(sandbox, script, files={name: b""}) for name in "ab"))
        equal([result.output for result in (*results, await _run(sandbox, script))], [b"a\n", b"b\n", b""])

    async def test_skill_files_are_readable_and_stay_out(self, sandbox: Sandbox) -> None:
        """`skill_files` are in /skills, and a change to one never comes back."""
        script = "cat /skills/s/a.txt; (echo changed > /skills/s/a.txt) 2>/dev/null"
        result = await _run(sandbox, script, skill_files={"s/a.txt": b"text"})
        equal((result.output, dict(result.files)), (b"text", {}))

    async def test_the_worker_is_out_of_sight(self, sandbox: Sandbox) -> None:
        """A command sees neither the worker's variables nor its files."""
        secret = secrets.token_hex(8)
        with patch.dict(os.environ, SANDBOX_SUITE_SECRET=secret), tempfile.NamedTemporaryFile("w") as file:
            print(secret, file=file, flush=True)
            result = await _run(sandbox, f"env; cat /proc/[0-9]*/environ '{file.name}'; echo ran")
        true(result.output.endswith(b"ran\n"))
        false(secret.encode() in result.output)

    async def test_links_and_special_files_are_skipped(self, sandbox: Sandbox) -> None:
        """A symbolic link is never followed, and a FIFO is never opened. Each is named in `skipped`."""
        script = "ln -s /bin/sh outside; ln -s given inside; ln -s /usr folder; ln -s loop loop; mkfifo fifo"
        result = await _run(sandbox, script, files={"given": b"1"})
        equal((dict(result.files), sorted(result.skipped)), ({}, ["fifo", "folder", "inside", "loop", "outside"]))

    async def test_a_background_process_does_not_hold_the_result_up(self, sandbox: Sandbox) -> None:
        """The command ends with its shell, even if another of its processes holds the output open."""
        result = await _run(sandbox, "sleep 600 & echo done", seconds=600)
        equal((result.output, result.exit_code, result.stopped_by), (b"done\n", 0, None))

    async def test_a_cancel_ends_the_run(self, sandbox: Sandbox) -> None:
        """`run` does not block the event loop. A cancel ends it with CancelledError, and the sandbox works on."""
        task = asyncio.ensure_future(sandbox.run(SandboxCommand(script="sleep 600", seconds=600)))
        await _run(sandbox, "true")
        true(task.cancel())
        true((await asyncio.wait([task], timeout=_PATIENCE_SECONDS))[0])
        with raises(asyncio.CancelledError):
            task.result()
        equal((await _run(sandbox, "echo on")).output, b"on\n")

    async def test_the_cap_on_time(self, sandbox: Sandbox) -> None:
        """After `seconds`, the command is stopped even if it ignores SIGTERM, and its output so far comes back."""
        result = await _run(sandbox, "trap '' TERM; echo began; sleep 600", seconds=1)
        equal((result.stopped_by, result.output), ("time", b"began\n"))

    async def test_the_cap_on_memory(self, sandbox: Sandbox) -> None:
        """`memory_bytes` holds for all of a command's processes together."""
        script = "for n in 1 2 3 4; do (head -c 30000000 /dev/zero; sleep 600) | tail -c 30000000 & done; wait"
        equal((await _run(sandbox, script, memory_bytes=64 << 20)).stopped_by, "memory")

    async def test_the_cap_on_processes(self, sandbox: Sandbox) -> None:
        """A command is stopped if it has more than `processes` at one time, but not if it has them one by one."""
        equal((await _run(sandbox, "for n in $(seq 40); do sleep 0; done", processes=16)).stopped_by, None)
        script = "for n in $(seq 40); do sleep 600 & done; wait"
        equal((await _run(sandbox, script, processes=16)).stopped_by, "processes")

    async def test_the_cap_on_disk(self, sandbox: Sandbox) -> None:
        """A command may write `disk_bytes` beyond its given files, in its folder and in /tmp together."""
        caps = {"disk_bytes": 4 << 20, "files": {"given": bytes(3 << 20)}}
        equal((await _run(sandbox, "cp given /tmp/copy", **caps)).stopped_by, None)
        equal((await _run(sandbox, "cp given /tmp/copy; cp given copy", **caps)).stopped_by, "disk")

    async def test_the_cap_on_output(self, sandbox: Sandbox) -> None:
        """Past `output_bytes`, the first and the last half are kept, and the command goes on to its end."""
        result = await _run(sandbox, "printf start; head -c 1000000 /dev/zero; printf end", output_bytes=1_000)
        equal(result.output, b"start" + bytes(992) + b"end")
        equal((result.omitted_bytes, result.exit_code, result.stopped_by), (999_008, 0, None))
