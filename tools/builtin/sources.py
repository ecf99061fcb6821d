"""A job's collections and its workspace, as the one body of documents that the knowledge tools see."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

from contextlib import suppress
from difflib import get_close_matches

from ...context import Context, Workspace
from ...records import InvalidInput, ToolError
from ...records.knowledge import Hit
from ...records.paths import check_path
from ...stores.knowledge.scratch.index import Part
from ...stores.knowledge.store import KnowledgeStore, search_together

WORKSPACE = "workspace"
_KEYS_COMPARED = 5_000


class Sources:
    """Finds a document by its key, or by `source::key` where two sources have that key. Its methods block."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._labels: dict[tuple[str, str], str] = {}
        self.stores: dict[str, KnowledgeStore | Workspace] = {}
        for store in dict.fromkeys(context.knowledge):
            name = store.name.replace("::", ":")
            while name == WORKSPACE or name in self.stores:
                name += "+"
            self.stores[name] = store
        self.stores[WORKSPACE] = context.workspace

    def search(self, query: str, top_k: int) -> tuple[list[tuple[str, Hit]], str | None]:
        """The best passages of all sources, ranked together, each with its source's name. Also `Hits.notice`."""
        parts: dict[KnowledgeStore, tuple[str, Part]] = {}  # a workspace may write to one of the collections
        for name, source in self.stores.items():
            for part in source._parts(query) if isinstance(source, Workspace) else [Part(source)]:
                parts.setdefault(part.store, (name, part))
        found, notice = search_together(list(parts), query, top_k)
        named = list(parts.values())
        return [(named[number][0], named[number][1].locate(hit)) for number, hit in found], notice

    def advise(self, advice: str) -> str:
        """What to say after a miss. Where there is nothing to find, another try would be a waste."""
        workspace = self._context.workspace
        stores = filter(None, [*self._context.knowledge, workspace._shared])
        if workspace.files() or not all(store.is_empty() for store in stores):
            return advice
        return "There is nothing to search: this job has no files, and no documents in its `knowledge`."

    def label(self, source: str, key: str) -> str:
        if (source, key) not in self._labels:
            others = (store for name, store in self.stores.items() if name != source)
            taken = self._qualified(key) or any(store.get(key) is not None for store in others)
            self._labels[source, key] = f"{source}::{key}" if taken else key
        return self._labels[source, key]

    def collection(self, source: str) -> str | None:
        """The name of the source's collection. None for the workspace."""
        store = self.stores[source]
        return None if isinstance(store, Workspace) else store.name

    def find(self, label: str) -> tuple[str, str, str]:
        """The source, key and text of the document."""
        found = self._qualified(label)
        held = [found] if found else [each for name in self.stores if (each := self._get(name, label))]
        if len(held) > 1:
            choices = " or ".join(repr(f"{name}::{label}") for name, _, _ in held)
            raise ToolError(f"{len(held)} documents have that key. Use {choices:.400}.")
        if not held:
            raise ToolError(f"There is no document {label!r:.100}. {self._suggestion(label)}")
        return held[0]

    def _qualified(self, label: str) -> tuple[str, str, str] | None:
        source, _, key = label.partition("::")
        return self._get(source, key) if key and source in self.stores else None

    def _get(self, source: str, key: str) -> tuple[str, str, str] | None:
        if (text := self.stores[source].get(key)) is None:
            return None
        if source == WORKSPACE:  # any spelling of a path finds the file, but it is indexed under the normal one
            with suppress(InvalidInput):
                path = check_path(key)
                key = path if any(info.path == path for info in self._context.workspace.files()) else key
        return source, key, text

    def _suggestion(self, label: str) -> str:
        keys = [info.path for info in self._context.workspace.files()]
        keys += [key for store in self._context.knowledge for key in store.keys()]  # noqa: SIM118
        wanted = label[:200].casefold()
        near = [key for key in keys if wanted in key.casefold()][:3]
        near = near or get_close_matches(wanted, keys[:_KEYS_COMPARED])
        if near:
            return f"Did you mean {' or '.join(map(repr, dict.fromkeys(near))):.300}?"
        return self.advise("Find keys with search_knowledge or grep_knowledge.")
