"""The four store Protocols, the stock stores, and the parts for writing your own: see docs/how-to/stores.md.

Importing this loads no tantivy, redis or fakeredis.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..records.log import decode as decode_event
from ..records.log import encode as encode_event
from .knowledge.chunks import chunk_text
from .knowledge.embedders.protocol import Embedder
from .knowledge.store import KnowledgeStore
from .memory.blobs import InMemoryBlobStore
from .memory.documents import InMemoryDocumentStore
from .memory.notes import InMemoryNoteStore
from .protocols.blobs import BlobLister, BlobRemover, BlobStore
from .protocols.call_gate import CallGate
from .protocols.documents import Changes, DocumentStore, Head, MetadataKeeper
from .protocols.filters import FilterKeeper
from .protocols.imports import SessionImporter
from .protocols.inputs import InputRewriter
from .protocols.listings import Lister
from .protocols.notes import NotebookLister, NoteEntry, NoteStore
from .protocols.progress import ProgressFeed
from .protocols.scheduler import Scheduler
from .protocols.sessions import SessionStore
from .protocols.signals import Signals, Watch
from .protocols.snapshots import SnapshotKeeper
from .protocols.unread import UnreadKeeper
from .protocols.usage import UsageKeeper
from .protocols.vectors import VectorKeeper, Vectors
from .protocols.waits import WaitKeeper

if TYPE_CHECKING:
    from .memory.sessions import InMemorySessionStore
    from .redis.blobs import RedisBlobStore
    from .redis.documents import RedisDocumentStore
    from .redis.notes import RedisNoteStore
    from .redis.sessions import RedisSessionStore

__all__ = [
    "BlobLister",
    "BlobRemover",
    "BlobStore",
    "CallGate",
    "Changes",
    "DocumentStore",
    "Embedder",
    "FilterKeeper",
    "Head",
    "InMemoryBlobStore",
    "InMemoryDocumentStore",
    "InMemoryNoteStore",
    "InMemorySessionStore",
    "InputRewriter",
    "KnowledgeStore",
    "Lister",
    "MetadataKeeper",
    "NoteEntry",
    "NoteStore",
    "NotebookLister",
    "ProgressFeed",
    "RedisBlobStore",
    "RedisDocumentStore",
    "RedisNoteStore",
    "RedisSessionStore",
    "Scheduler",
    "SessionImporter",
    "SessionStore",
    "Signals",
    "SnapshotKeeper",
    "UnreadKeeper",
    "UsageKeeper",
    "VectorKeeper",
    "Vectors",
    "WaitKeeper",
    "Watch",
    "chunk_text",
    "decode_event",
    "encode_event",
]

_LAZY = {
    "InMemorySessionStore": ".memory.sessions",
    "RedisBlobStore": ".redis.blobs",
    "RedisDocumentStore": ".redis.documents",
    "RedisNoteStore": ".redis.notes",
    "RedisSessionStore": ".redis.sessions",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
