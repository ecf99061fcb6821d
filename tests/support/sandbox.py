"""What tests of the group `code` share. Import the fixture `bubblewrap` where it is used."""

import secrets
from contextlib import suppress

import psutil
import pytest

from support.redis_server import need_program

CODE_MODE = {"AIRWING_MODES__CODER__TOOL_GROUPS": "files,workspace,code", "AIRWING_MODE": "coder"}


def need_bubblewrap():
    return need_program("bwrap")


@pytest.fixture
def bubblewrap():
    """Without `bwrap`, the test is skipped on a laptop and fails in CI."""
    return need_bubblewrap()


class Sleepers:
    """A script whose three processes never end, and which the host can tell from any others."""

    def __init__(self):
        self._seconds = f"600.{secrets.randbelow(10**9)}"
        sleep = f"sleep {self._seconds}"
        self.background = f"{sleep} & (trap '' TERM HUP; setsid {sleep} >/dev/null 2>&1 &)"
        self.script = f"{self.background}; {sleep}"

    def running(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.cmdline() == ["sleep", self._seconds] else []
        return found

    def all_began(self):
        return len(self.running()) == 3
