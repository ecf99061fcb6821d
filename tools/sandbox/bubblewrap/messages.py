"""The worker's side of the supervisor's request and reply. The reply comes from the sandbox, so it is not trusted."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterator, Mapping
from typing import IO, cast, get_args

from ....records.bounds import MAX_FILE_BYTES
from ..protocol import SKILLS_FOLDER, Cap, SandboxCommand, SandboxResult
from ..transfer import CACHE_FOLDERS, MAX_CHANGED_BYTES, MAX_CHANGED_FILES, TOO_LARGE, TOO_MANY
from . import supervisor

_MAX_NAMES_BYTES = 128 << 20


def write_request(file: IO[bytes], command: SandboxCommand, setup: Mapping[str, object]) -> None:
    header = marshal.dumps(
        {
            "script": command.script.encode(),
            "files": [(path.encode(), len(data)) for path, data in command.files.items()],
            "skill_files": [(path.encode(), len(data)) for path, data in command.skill_files.items()],
            "skills_folder": SKILLS_FOLDER,
            "seconds": command.seconds,
            "memory_bytes": command.memory_bytes,
            "processes": command.processes,
            "disk_bytes": command.disk_bytes,
            "output_bytes": command.output_bytes,
            "max_file_bytes": MAX_FILE_BYTES,
            "max_changed_files": MAX_CHANGED_FILES,
            "max_changed_bytes": MAX_CHANGED_BYTES,
            "cache_folders": {name.encode() for name in CACHE_FOLDERS},
            "too_large": TOO_LARGE,
            "too_many": TOO_MANY,
            **cast("dict[str, str]", setup),
        }
    )
    file.writelines([len(header).to_bytes(8, "little"), header, *command.files.values(), *command.skill_files.values()])
    file.flush()


def read_reply(file: IO[bytes], command: SandboxCommand) -> SandboxResult | None:
    """None if the supervisor did not get to its end."""
    if (size := file.seek(0, os.SEEK_END)) > MAX_CHANGED_BYTES + command.output_bytes + _MAX_NAMES_BYTES:
        return None
    files, deleted, skipped, output = dict[str, bytes](), list[str](), dict[str, str](), b""
    for kind, name, data in _records(file, size):
        match kind:
            case supervisor.FILE:
                files[name] = data
            case supervisor.DELETED:
                deleted.append(name)
            case supervisor.SKIPPED:
                skipped[name] = data.decode(errors="replace")
            case supervisor.OUTPUT:
                output = data
            case _:
                exit_code, omitted, cap = data.decode().split(" ")
                return SandboxResult(
                    exit_code=int(exit_code),
                    output=output,
                    omitted_bytes=int(omitted),
                    stopped_by=cast("Cap", cap) if cap in get_args(Cap) else None,
                    files=files,
                    deleted=deleted,
                    skipped=skipped,
                )
    return None


def _records(file: IO[bytes], size: int) -> Iterator[tuple[bytes, str, bytes]]:
    file.seek(0)
    while len(head := file.read(supervisor.RECORD.size)) == supervisor.RECORD.size:
        kind, name_length, data_length = supervisor.RECORD.unpack(head)
        if file.tell() + name_length + data_length > size:
            return
        yield kind, file.read(name_length).decode(errors="surrogateescape"), file.read(data_length)
