"""The session store in memory, for `Agent.run` and for tests."""

from .fleet import MemoryFleet
from .jobs import MemoryJobs
from .leases import MemoryLeases
from .logs import MemoryLogs


class InMemorySessionStore(MemoryJobs, MemoryLogs, MemoryLeases, MemoryFleet):
    pass
