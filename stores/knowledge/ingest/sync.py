"""Bring a collection up to date with files and folders."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ....records.errors import InvalidInput, NotFound
from ....records.jobs import Record
from ....records.knowledge import Document
from ....records.metadata import Metadata, check_metadata
from ...protocols.documents import Manifest
from ..library import Library
from ..readers.decoding import check_encoding
from ..readers.extract import Unreadable
from ..readers.formats import check_size, read_document
from .keys import KeyAssigner, Root, ancestry, sources_of
from .walk import Entry, walk

StrPath = str | os.PathLike[str]
FileMetadata = Metadata | Callable[[str], Metadata | None]
FileEncoding = str | Callable[[str], str | None]
Progress = Callable[[int, int, str], object]


@dataclass(frozen=True, slots=True)
class Skipped(Record):
    """A file or folder that could not be ingested. `path` is relative, as a key is."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class IngestReport(Record):
    """How many documents an ingest added, updated, left unchanged and removed, and what it left out."""

    added: int
    updated: int
    unchanged: int
    removed: int
    skipped: tuple[Skipped, ...]
    ignored: tuple[str, ...]
    """Hidden and git-ignored paths. A folder stands for all that it holds."""


class _PlannedFile(NamedTuple):
    """A file to ingest, and the key chosen for it."""

    root: Root
    entry: Entry
    key: str

    def lost_its_key(self, manifest: Manifest) -> bool:
        return self.key in manifest and manifest[self.key][1] != self.root.source_of(self.entry)


def ingest(
    library: Library,
    name: str,
    paths: StrPath | Iterable[StrPath],
    *,
    prune: bool = False,
    hidden: bool = False,
    moved: bool = False,
    metadata: FileMetadata | None = None,
    encoding: FileEncoding | None = None,
    progress: Progress | None = None,
) -> IngestReport:
    """Read the files, one at a time, and write those that changed.

    `prune` removes the documents that came from these paths and whose files have gone. `hidden` also takes hidden
    and git-ignored files. `moved` says that the paths were ingested before from another place, so that those
    documents are updated and not duplicated. `metadata` is given to every file, or is a function of a file's key.
    So is `encoding`, which replaces detection for text files. `progress(done, total, key)` is called after each file.
    """
    collection = library.collection(name)
    metadata = metadata if callable(metadata) else check_metadata(metadata)
    if not callable(encoding):
        check_encoding(encoding)
    roots = list(_roots(paths, hidden))
    manifest = library.manifest(name)
    keys = KeyAssigner(manifest, roots, moved=moved)
    plan = [_PlannedFile(root, entry, key) for root in roots for entry, key in keys.assign(root)]
    files = [file for file in plan if not file.entry.ignored]
    skipped: list[Skipped] = []
    counts = Counter[str]()
    sent: list[tuple[_PlannedFile, str]] = []

    def changed(files: list[_PlannedFile], progress: Progress | None) -> Iterator[Document]:
        for done, file in enumerate(files, 1):
            try:
                document = _document(file, metadata, encoding)
            except Unreadable as error:
                skipped.append(Skipped(file.key, f"It {error}"))
                # Its earlier text stays, and must not stay open to those whom the new metadata shuts out.
                ours = file.key in manifest and not file.lost_its_key(manifest)
                if ours and (earlier := library.document(name, file.key)):
                    relabelled = replace(earlier, metadata=_fields(file.key, metadata))
                    if relabelled.digest != earlier.digest:
                        yield relabelled
            else:
                stored = manifest.get(file.key)
                outcome = "added" if not stored else "unchanged" if stored[0] == document.digest else "updated"
                counts[outcome] += 1
                if stored != (document.digest, document.source):
                    sent.append((file, outcome))
                    yield document
            if progress:
                progress(done, len(files), file.key)

    library.add_unless_taken(name, changed(files, progress), manifest)
    # A concurrent run may have taken some of these keys first. Those files get others.
    while sent:
        manifest = library.manifest(name)
        lost = [(file, outcome) for file, outcome in sent if file.lost_its_key(manifest)]
        counts.subtract(outcome for _, outcome in lost)
        sent.clear()
        if lost:
            again = list(_rekeyed([file for file, _ in lost], KeyAssigner(manifest, roots, moved=False)))
            library.add_unless_taken(name, changed(again, None), manifest)
    return IngestReport(
        added=counts["added"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        removed=sum(map(collection.remove, _stale_keys(roots, keys))) if prune else 0,
        skipped=tuple(skipped),
        ignored=tuple(file.key for file in plan if file.entry.ignored),
    )


def _rekeyed(files: list[_PlannedFile], keys: KeyAssigner) -> Iterator[_PlannedFile]:
    for root, of_root in groupby(files, key=lambda file: file.root):
        for entry, key in keys.assign(replace(root, entries=[file.entry for file in of_root])):
            yield _PlannedFile(root, entry, key)


def _roots(paths: StrPath | Iterable[StrPath], hidden: bool) -> Iterator[Root]:
    """Walk the paths. A path inside another is merged into the outer one, so that no file is read twice."""
    given = [paths] if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable) else paths  # pyright: ignore[reportUnnecessaryIsInstance]
    located = sorted(map(_locate, given))
    is_folder = {path.resolve() if folder else path: folder for path, folder in located}
    followed = {path for path, folder in located if folder and path.is_symlink()}
    if not is_folder:
        raise InvalidInput("There is no path to ingest. Give a file or a folder.")
    found: dict[Path, dict[tuple[str, ...], Entry]] = {}
    for path in sorted(is_folder):
        outer = next((parent for parent in path.parents if parent in found), path)
        inner, entries = path.relative_to(outer).parts, found.setdefault(outer, {})
        entries.pop(inner, None)
        for entry in walk(path, hidden=hidden) if is_folder[path] else [Entry(())]:
            if not (entry.problem and path.joinpath(*entry.parts) in followed):
                entries[inner + entry.parts] = replace(entry, parts=inner + entry.parts)
    for (path, entries), source in zip(found.items(), sources_of(found), strict=True):
        yield Root(path, is_folder[path], source, list(entries.values()))


def _locate(given: object) -> tuple[Path, bool]:
    """The absolute path, and whether it is a folder. A link keeps its own name."""
    if not isinstance(given, str | os.PathLike) or given == "":
        raise InvalidInput(f"A path to ingest must be a non-empty string or a Path, not {given!r:.60}.")
    path = Path(os.path.expanduser(given))  # noqa: PTH111  # pyright: ignore  # pathlib's raises for a file named "~x"
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file or folder {str(path)!r}. Nothing was ingested or removed.") from None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The path {str(path)!r:.200} cannot be ingested: {error!s:.200}.") from None
    return path.parent.resolve() / path.name, is_folder


def _fields(key: str, metadata: FileMetadata | None) -> Metadata:
    return check_metadata(metadata(key) if callable(metadata) else metadata, f"metadata of {key!r}")


def _document(file: _PlannedFile, metadata: FileMetadata | None, encoding: FileEncoding | None) -> Document:
    root, entry, key = file
    if entry.problem:
        raise Unreadable(entry.problem)
    path = root.path.joinpath(*entry.parts)
    fields = _fields(key, metadata)  # outside the `try`, so that a mistake stops the ingest
    check_encoding(encoding := encoding(key) if callable(encoding) else encoding)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise Unreadable("is not a regular file, but a pipe, a socket or a device.")
        check_size(status.st_size)
        extract = read_document(path.name, path.read_bytes(), encoding=encoding)
        return Document(key, extract.text, extract.title, root.source_of(entry), fields)
    except OSError as error:
        raise Unreadable(f"cannot be read ({error.strerror}).") from error
    except InvalidInput as error:
        raise Unreadable(f"cannot be stored. {error}") from error


def _stale_keys(roots: list[Root], keys: KeyAssigner) -> Iterator[str]:
    """The keys under the roots whose files no longer exist, and the duplicates that a move leaves."""
    given = {root.source for root in roots}
    # Every entry of the walk still exists, read or not. So may anything in a folder that the walk did not enter.
    found = {root.source_of(entry): entry for root in roots for entry in root.entries}
    not_entered = {source for source, entry in found.items() if entry.ignored or entry.problem}
    for key, source in keys.sources.items():
        exists = source in found or not not_entered.isdisjoint(ancestry(source))
        if not given.isdisjoint(ancestry(source)) and (not exists or keys.key_of(source) != key):
            yield key
