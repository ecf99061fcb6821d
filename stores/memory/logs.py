"""`Logs` in memory."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from ...records import (
    Event,
    log,
)
from ...records import transitions as t
from ..refusals import refusal
from ..sessions import RESERVATION_SECONDS
from .lifecycle import Session
from .tables import Tables


class MemoryLogs(Tables):
    async def session(self, name: str) -> t.StoredSession | None:
        if not (session := self._sessions.get(name)):
            return None
        return t.StoredSession(scope=session.scope, length=len(session.log), notebook=session.notebook)

    async def reserve(self, name: str) -> str:
        with self._lock:
            session = self._session(name)
            if session.expires is not None:
                session.expires = max(session.expires, time.time() + RESERVATION_SECONDS)
            return session.scope

    async def read(self, scope: str, after: int, limit: int) -> list[Event]:
        with self._lock:
            entries = self._scopes[scope].log[after : after + limit] if scope in self._scopes else []
        return [log.stamp(log.decode(data), n, job, at) for n, (data, job, at) in enumerate(entries, after + 1)]

    async def fork(self, source: str, target: str, length: int) -> None:
        with self._lock:
            for name in (source, target):
                if name not in self._sessions:
                    raise refusal("no_session", name)
            old, new = self._sessions[source], self._sessions[target]
            if new.agent:
                raise refusal("session_exists", target)
            new = replace(old, name=target, scope=new.scope, log=old.log[:length], jobs=[], line=[], expires=None)
            new.retention = _retention(old)
            self._sessions[target] = self._scopes[new.scope] = new
            self._life.start_idling(new)

    async def delete(self, name: str) -> Sequence[str]:
        with self._lock:
            if name not in self._sessions:
                return ()
            if self._sessions[name].open:
                raise refusal("busy", name)
            return self._purge(self._sessions[name])

    async def collected(self, scope: str) -> None:
        with self._lock:
            self._garbage.discard(scope)


def _retention(session: Session) -> float | None:
    """A child's session has none of its own, since it goes with its parent's. Its fork takes the nearest above it."""
    parent = session.jobs[0].parent if session.jobs else None
    return _retention(parent.session) if parent and not session.retention else session.retention
