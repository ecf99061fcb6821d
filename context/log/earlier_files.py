"""The files that a session had at its snapshot."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ...records import Attachment, FileWritten

Versions = Mapping[str, Sequence[FileWritten]]

# The names that offloading makes up. There may be one for each result, so a snapshot leaves these files out.
# A sub-agent's call ids begin with d or e, and a replay adds "-new".
_OFFLOADED = re.compile(
    r"outputs/[\w-]*-(?:c[0-9a-f]+|[de]\d{8,})(?:-new)?\.txt|inputs/(?:prompt|message)-[0-9a-f]{8}\.txt"
)


@dataclass
class SavedFiles:
    """What a snapshot keeps of the files."""

    kept: dict[str, dict[int, FileWritten]] = field(default_factory=dict[str, dict[int, FileWritten]])
    """By path and version: each file's last version, and those that the view shows. No offloaded text is here."""
    has_offloaded: bool = False
    versions: int = 0
    size: int = 0
    """With `versions`, what counts toward the workspace's limits."""


@dataclass(frozen=True)
class EarlierFiles:
    """Answers from the snapshot where it can. Otherwise it calls `load`, which blocks while it reads the log."""

    saved: SavedFiles = field(default_factory=SavedFiles)
    load: Callable[[], Versions] = dict

    def count(self, path: str) -> int:
        """The number of the path's versions."""
        if self.saved.has_offloaded and is_offloaded(path):
            return len(self.load().get(path, ()))
        return max(self.saved.kept.get(path, ()), default=0)

    def get(self, path: str, version: int) -> FileWritten:
        return self.saved.kept.get(path, {}).get(version) or self.load()[path][version - 1]

    def latest(self, *, offloaded: bool) -> dict[str, tuple[int, FileWritten]]:
        """Each path's last version and its number, in the order in which the paths were made."""
        if offloaded and self.saved.has_offloaded:
            return {path: (len(versions), versions[-1]) for path, versions in self.load().items()}
        return {path: (last := max(versions), versions[last]) for path, versions in self.saved.kept.items()}

    def save(self, later: Versions, images: Iterable[Attachment]) -> SavedFiles:
        """These files and the `later` ones, for the next snapshot. `images` are those of its view."""
        kept = {path: {last: written} for path, (last, written) in self.latest(offloaded=False).items()}
        for path, versions in later.items():
            if not is_offloaded(path):
                kept[path] = {self.count(path) + len(versions): versions[-1]}
        for image in images:
            if (path := image.path) in kept and image.version not in kept[path]:
                since = image.version - self.count(path)
                kept[path][image.version] = later[path][since - 1] if since > 0 else self.get(path, image.version)
        written = [each for versions in later.values() for each in versions]
        return SavedFiles(
            kept,
            self.saved.has_offloaded or any(map(is_offloaded, later)),
            self.saved.versions + len(written),
            self.saved.size + sum(map(stored_size, written)),
        )


def is_offloaded(path: str) -> bool:
    return bool(_OFFLOADED.fullmatch(path))


def stored_size(written: FileWritten) -> int:
    return written.size + written.original_size
