"""Where things are kept: four Protocols, and the stores that work alone. Importing this loads no tantivy or Redis."""

from typing import TYPE_CHECKING, Any

from .blobs import BlobStore
from .documents import Changes, DocumentStore, Head
from .knowledge.chunks import chunk_text
from .knowledge.store import KnowledgeStore
from .memory.notes import InMemoryNoteStore
from .notes import NoteEntry, NoteStore
from .sessions import SessionStore

if TYPE_CHECKING:
    from .redis.notes import RedisNoteStore

__all__ = [
    "BlobStore",
    "Changes",
    "DocumentStore",
    "Head",
    "InMemoryNoteStore",
    "KnowledgeStore",
    "NoteEntry",
    "NoteStore",
    "RedisNoteStore",
    "SessionStore",
    "chunk_text",
]


def __getattr__(name: str) -> Any:
    if name == "RedisNoteStore":
        from .redis.notes import RedisNoteStore

        return RedisNoteStore
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
