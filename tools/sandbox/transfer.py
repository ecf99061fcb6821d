"""Which files go into a sandbox and which come back, with a note for the model on each that does not."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from ...records import InvalidInput
from ...records.bounds import MAX_FILE_BYTES, MAX_FILES_PER_JOB
from ...records.paths import check_path

MAX_CHANGED_FILES = MAX_FILES_PER_JOB
MAX_CHANGED_BYTES = 256 << 20
MAX_GIVEN_FILES = 20_000
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 3_000
CACHE_FOLDERS = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints")
LISTED_PATHS = 10

TOO_LARGE = f"over the limit of {MAX_FILE_BYTES >> 20} MB for a file; split or compress it"
TOO_MANY = (
    f"one command saves at most {MAX_CHANGED_FILES:,} files and {MAX_CHANGED_BYTES >> 20} MB; "
    "put many files in one archive, and scratch files in /tmp"
)


@dataclass
class Omissions:
    """Paths by the reason why they were left out."""

    heading: str
    _paths: dict[str, list[str]] = field(default_factory=dict[str, list[str]])

    def add(self, path: str, reason: str) -> None:
        self._paths.setdefault(reason, []).append(path)

    def lines(self) -> list[str]:
        return [f"[{self.heading} ({reason}): {listed(paths)}]" for reason, paths in self._paths.items()]


def listed(paths: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(paths))
    names = ", ".join(f"{path!r:.200}" for path in distinct[:LISTED_PATHS])
    return f"{names} and more" if distinct[LISTED_PATHS:] else names


def choose_given(sizes: Mapping[str, int], room: int, omitted: Omissions) -> list[str]:
    """The paths that a disk can hold, within `room` bytes. Of two that clash, the later in `sizes` is kept."""
    files, folders = dict[str, int](), set[str]()
    for path, size in reversed(list(sizes.items())):
        encoded, parents = path.encode(), list(accumulate(path.split("/")[:-1], "{}/{}".format))
        if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
            omitted.add(path, "the name is too long for a disk")
        elif path in folders or not files.keys().isdisjoint(parents):
            omitted.add(path, "a newer file's path makes one name both a file and a folder")
        else:
            files[path] = size
            folders.update(parents)
    chosen: list[str] = []
    for path in sorted(files, key=files.__getitem__):
        if (room := room - files[path]) < 0 or len(chosen) == MAX_GIVEN_FILES:
            omitted.add(path, "there are more files than a command can be given, so the largest are left out")
        else:
            chosen.append(path)
    return chosen


def choose_saved(changed: Mapping[str, bytes], existing: Collection[str], omitted: Omissions) -> dict[str, bytes]:
    """The files to save, by workspace path. The limits hold here too, since any sandbox may have returned these."""
    saved, room = dict[str, bytes](), MAX_CHANGED_BYTES
    for path, data in changed.items():
        try:
            name = check_path(path)
        except InvalidInput:
            omitted.add(path, "a name must be UTF-8, not blank, under 1,024 characters and free of control characters")
            continue
        parts = name.split("/")
        if (cache := next((part for part in parts[:-1] if part in CACHE_FOLDERS), None)) and name not in existing:
            omitted.add("/".join(parts[: parts.index(cache) + 1]), "a cache")
        elif name != path and (name in existing or name in changed or name in saved):
            omitted.add(path, "the workspace would take its name for another file's; rename it")
        elif len(data) > MAX_FILE_BYTES:
            omitted.add(path, TOO_LARGE)
        elif len(saved) == MAX_CHANGED_FILES or len(data) > room:
            omitted.add(path, TOO_MANY)
        else:
            saved[name], room = data, room - len(data)
    return saved
