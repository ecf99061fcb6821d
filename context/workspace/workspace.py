"""A session's files as tools see them: versioned and searchable."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial

from ...records import FileWritten, InvalidInput
from ...records.knowledge import Hits, Matches
from ...records.paths import check_path
from ...stores.knowledge.scratch.index import Part, Text, search_parts
from ...stores.knowledge.scratch.store import ScratchStore
from ...stores.knowledge.store import KnowledgeStore
from ...stores.memory.blobs import InMemoryBlobStore
from ..indexes import Indexes
from .editing import edit
from .files import FileInfo, Files, info_of, unstamped


class Workspace:
    """Files that keep every version. Methods block and are safe across threads.

    Given a `knowledge_store`, it indexes each write there at once, and its searches cover all that the store holds.
    """

    def __init__(self, knowledge_store: KnowledgeStore | None = None) -> None:
        self._files = Files(InMemoryBlobStore(), "")
        self._shared = knowledge_store
        self._indexes = Indexes()
        self._indexing = threading.Lock()

    def write(self, path: str, text: str | bytes) -> FileInfo:
        """Create the file, or add a version of it. Bytes are kept as they are, and their text is read from them."""
        if not isinstance(text, str | bytes | bytearray | memoryview):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InvalidInput(f"A file's text must be a string or bytes, not {type(text).__name__}.")
        return self._add(self._files.store(check_path(path), text if isinstance(text, str) else bytes(text)))

    def read(self, path: str, version: int | None = None) -> str:
        """The text of a version, by default the latest, or a note on why it has none. Raises NotFound."""
        return self._files.text(self._files.find(check_path(path), version))

    def read_bytes(self, path: str, version: int | None = None) -> bytes:
        """The bytes of a version, as they were given. Raises NotFound."""
        return self._files.data(self._files.find(check_path(path), version))

    def revert(self, path: str, version: int) -> FileInfo:
        """Add a version with the contents of an earlier one."""
        self._files.reserve(written := unstamped(self._files.find(check_path(path), version)))
        return self._add(written)

    def files(self) -> list[FileInfo]:
        """The latest version of each file, by path."""
        return [info_of(last, version) for _, (version, last) in sorted(self._files.latest().items())]

    def get(self, key: str) -> str | None:
        """The file at that path, else the knowledge store's document of that key, else None."""
        if path := self._path_of(key):
            return self.read(path)
        return self._shared.get(key) if self._shared else None

    def search(self, query: str, top_k: int = 5) -> Hits:
        """The best passages of the latest versions. A hit's key is its path."""
        return search_parts(self._parts(query), query, top_k)

    def grep(self, query: str, key: str | None = None, *, offset: int = 0, limit: int = 100) -> Matches:
        """The lines that hold `query`, whatever their case, in all files or in one."""
        key = self._path_of(key) or key
        matches, total = (self._shared or ScratchStore()).grep(query, key, offset=offset, limit=limit), 0
        if self._shared:
            return matches
        for path, (_, written) in sorted(self._files.latest().items()):
            if key in (None, path) and written.has_text:  # one at a time, so that they are never all in memory
                (store := ScratchStore()).add(path, self._files.text(written))
                found = store.grep(query, offset=max(0, offset - total), limit=limit - len(matches))
                matches.extend(found)
                total += found.total
        return Matches(matches, total)

    def _path_of(self, key: str | None) -> str | None:
        with suppress(InvalidInput):
            if self._files.has(path := check_path(key)):
                return path
        return None

    def _add(self, written: FileWritten) -> FileInfo:
        info = self._files.add(written)
        if self._shared:
            with self._indexing:
                self._shared.add(info.path, self.read(info.path))
        return info

    def _parts(self, query: str) -> list[Part]:
        """What to search for this query, alone or together with collections."""
        if self._shared:
            return [Part(self._shared)]
        files = [written for _, written in reversed(self._files.latest().values()) if written.has_text]
        texts = [Text(file.path, file.blob, file.size, partial(self._files.text, file)) for file in files]
        return self._indexes.files.parts(texts, query)


def files_of(workspace: Workspace) -> Files:
    return workspace._files  # pyright: ignore[reportPrivateUsage]


def edit_file(workspace: Workspace, path: str, old: str, new: str) -> tuple[FileInfo, int]:
    """Add a version in which `new` replaces the one match of `old`. Returns it, and the line of the change."""
    files = files_of(workspace)
    contents, line = edit(files, files.find(check_path(path), None), old, new)
    return workspace._add(files.put(contents)), line  # pyright: ignore[reportPrivateUsage]


def workspace_over(files: Files, indexes: Indexes) -> Workspace:
    workspace = Workspace()
    workspace._files, workspace._indexes = files, indexes  # pyright: ignore[reportPrivateUsage]
    return workspace
