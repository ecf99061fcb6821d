"""The system calls that a command may not make, as a classic BPF program for `bwrap --seccomp`.

It is assembled here because libseccomp's bindings need a system library, which would be a second thing to install.
"""

from __future__ import annotations

import errno
import platform
import struct
from functools import cache

from ....records import ConfigError

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in the tables below, and the kernel's AUDIT_ARCH."""

_SOCKET, _CLONE = (41, 198), (56, 220)
_ABSENT = {
    # In a namespace of its own, a command could mount a tmpfs that no cap covers. A filter cannot read clone3's flags.
    "unshare": (272, 97),
    "clone3": (435, 435),
    # These hold memory that belongs to no process and to no folder, so no cap would count it.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # The worker's keyring is inherited, and the kernel's log is the host's.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    # Parts of the kernel that ordinary programs do without. io_uring could also open the sockets that are refused.
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
_FAMILIES = (1, 2, 10, 16)
"""Unix, IPv4, IPv6 and netlink, which a network namespace confines. It does not confine others, such as vsock."""
_CLONE_NEWUSER = 0x10000000
_X32 = 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in the kernel's seccomp_data

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if it holds and if it does not, and its operand."""

_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)


def _fail(code: int) -> Instruction:
    return (_RETURN, 0, 0, 0x00050000 | code)


@cache
def syscall_filter() -> bytes:
    if (machine := platform.machine()) not in _ARCHITECTURES:
        raise ConfigError(f"It supports x86_64 and aarch64, not {machine}. Name another sandbox in AIRWING_SANDBOX.")
    column, architecture = _ARCHITECTURES[machine]
    absent = _fail(errno.ENOSYS)  # as on an older kernel, so that programs fall back
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), absent]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), absent]
    for numbers in _ABSENT.values():
        program += [(_IF_EQUAL, 0, 1, numbers[column]), absent]
    clone = [(_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER), _fail(errno.EPERM), _ALLOW]
    socket = [step for family in _FAMILIES for step in ((_IF_EQUAL, 0, 1, family), _ALLOW)]
    for numbers, checks in ((_CLONE, clone), (_SOCKET, [*socket, _fail(errno.EAFNOSUPPORT)])):
        program += [(_IF_EQUAL, 0, len(checks) + 1, numbers[column]), (_LOAD, 0, 0, _FIRST_ARGUMENT), *checks]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in [*program, _ALLOW])
