"""`airwing sessions download`: a session's files, byte for byte."""

import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from ..connection import connect
from ..output.terminal import count, note, write_json
from .options import Json
from .sessions import Name


def download(
    name: Name,
    path: Annotated[str | None, Argument(metavar="[PATH]", help="A path in the workspace. By default, all.")] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="TARGET", help="A folder. For one file also a file, or - for stdout."),
    ] = None,
    version: Annotated[int | None, Option(metavar="N", help="By default, the latest.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that the folder has already.")] = False,
    as_json: Json = False,
) -> None:
    """Save one file of the workspace, or all of them, byte for byte."""
    from ...client.session import all_files
    from ...records import AirwingError, Conflict, InvalidInput
    from ...records.paths import check_path

    if path is None and (version is not None or output == "-"):
        raise InvalidInput("--version and --output - are for one file. Give its PATH.")
    if output == "-" and (as_json or sys.stdout.isatty()):
        raise InvalidInput("A file's bytes go only to a pipe or a file, and not as JSON. For its text, use `read`.")
    if output is None:  # a model may have named a file ".env" or "conftest.py", so all of them get their own folder
        output = "." if path is not None else f"files-{quote(name, safe='')}"
    saved: list[dict[str, str | int]] = []
    failed: list[str] = []
    with connect(session=name) as client:
        session, folder = client.session(name), Path(output).expanduser()
        if path is None:
            for file in session.files():  # so that a refusal comes before anything is written
                _place(folder, file.path, force)
            for each, data in all_files(session):
                try:
                    saved.append(_save(_place(folder, each, force), data))
                except (OSError, Conflict) as error:  # a disk refuses a long name, or both "a" and "a/b"
                    failed.append(f"{each!r} ({getattr(error, 'strerror', None) or 'File exists'})")
        elif output == "-":
            sys.stdout.buffer.write(session.read_bytes(path, version))
            sys.stdout.buffer.flush()
            return
        else:
            data, base = session.read_bytes(path, version), check_path(path).rpartition("/")[2]
            saved = [_save(_place(folder, base, force) if folder.is_dir() or output.endswith("/") else folder, data)]
    if as_json:
        write_json(saved)
    elif saved or not failed:
        note("\n".join(f"Saved {s['file']} ({count(int(s['size']), 'byte')})" for s in saved) or "No files.")
    if failed:
        raise AirwingError(f"Not saved: {', '.join(failed)}. Download each alone, with --output FILE.")


def _place(folder: Path, path: str, force: bool) -> Path:
    """A workspace path's place on disk. A model may have chosen it, so it must not leave the folder or overwrite."""
    from ...records import Conflict, InvalidInput

    target = folder / path
    if not target.resolve().is_relative_to(folder.resolve()):
        raise InvalidInput(f"{path!r} would be written outside {folder}. Download it alone, with --output FILE.")
    if os.path.exists(target) and not force:  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise Conflict(f"{target} exists already. Choose another --output, or replace it with --force.")
    return target


def _save(target: Path, data: bytes) -> dict[str, str | int]:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return {"file": str(target), "size": len(data)}
