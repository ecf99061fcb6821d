"""Submit jobs and follow them. Importing this loads no model SDK, no Celery and no tantivy."""

from ..records import (
    AirwingError,
    ConfigError,
    Conflict,
    Forbidden,
    InvalidInput,
    JobCancelled,
    JobFailed,
    JobStatus,
    Limits,
    NotFound,
    QueueFull,
    SessionBusy,
    StoreUnavailable,
    UnsupportedVersion,
)
from ..stores.knowledge.ingest.sync import IngestReport
from .canvas import AgentTaskFailed, agent_task
from .client import AsyncClient, Client
from .collection import AsyncCollection, Collection
from .group import AsyncGroup, Group
from .job import AsyncJob, Job
from .notebook import AsyncNotebook, Notebook
from .schedule import AsyncSchedule, Schedule
from .session import AsyncSession, Session
from .tenant import AsyncTenant, Tenant
from .updates import Update
from .webhook import AsyncWebhook, Webhook

__all__ = [
    "AgentTaskFailed",
    "AirwingError",
    "AsyncClient",
    "AsyncCollection",
    "AsyncGroup",
    "AsyncJob",
    "AsyncNotebook",
    "AsyncSchedule",
    "AsyncSession",
    "AsyncTenant",
    "AsyncWebhook",
    "Client",
    "Collection",
    "ConfigError",
    "Conflict",
    "Forbidden",
    "Group",
    "IngestReport",
    "InvalidInput",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobStatus",
    "Limits",
    "NotFound",
    "Notebook",
    "QueueFull",
    "Schedule",
    "Session",
    "SessionBusy",
    "StoreUnavailable",
    "Tenant",
    "UnsupportedVersion",
    "Update",
    "Webhook",
    "agent_task",
]
