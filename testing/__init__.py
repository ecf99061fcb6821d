"""For testing agents, tools and stores with no Redis and no model."""

from ..records import ToolCall
from .blob_suite import BlobListerSuite, BlobRemoverSuite, BlobStoreSuite
from .call_gate_suite import CallGateSuite
from .client import AsyncInMemoryClient, InMemoryClient
from .document_suite import DocumentStoreSuite, MetadataKeeperSuite
from .import_suite import SessionImporterSuite
from .input_suite import InputRewriterSuite
from .listing_suite import ListerSuite
from .note_suite import NoteStoreSuite
from .sandbox_suite import SandboxSuite
from .scheduler_suite import SchedulerSuite
from .scripted import ScriptedModel
from .session_filter_suite import FilterKeeperSuite
from .session_suite import SessionStoreSuite
from .snapshot_suite import SnapshotKeeperSuite
from .tool_context import tool_context
from .unread_suite import UnreadKeeperSuite
from .usage_suite import UsageKeeperSuite
from .vector_suite import VectorKeeperSuite
from .wait_suite import ProgressFeedSuite, WaitKeeperSuite

__all__ = [
    "AsyncInMemoryClient",
    "BlobListerSuite",
    "BlobRemoverSuite",
    "BlobStoreSuite",
    "CallGateSuite",
    "DocumentStoreSuite",
    "FilterKeeperSuite",
    "InMemoryClient",
    "InputRewriterSuite",
    "ListerSuite",
    "MetadataKeeperSuite",
    "NoteStoreSuite",
    "ProgressFeedSuite",
    "SandboxSuite",
    "SchedulerSuite",
    "ScriptedModel",
    "SessionImporterSuite",
    "SessionStoreSuite",
    "SnapshotKeeperSuite",
    "ToolCall",
    "UnreadKeeperSuite",
    "UsageKeeperSuite",
    "VectorKeeperSuite",
    "WaitKeeperSuite",
    "tool_context",
]
