"""Making a session from a log that was written elsewhere: an optional addition to a `SessionStore`."""

from __future__ import annotations

from typing import Protocol

from ...records.transitions import ImportedSession
from .abilities import probe, requirement


class SessionImporter(Protocol):
    """An optional ability of a `SessionStore`, which `session.load` and `client.import_session` need.

    It takes two methods and one rule. `airwing.testing.SessionImporterSuite` tests them.

    - If a fork's part of the log ends before the latest `HistoryImported`, that event is appended. Otherwise a fork
      would take imported text past the hooks.
    """

    async def import_session(self, reservation: str, name: str, session: ImportedSession) -> None:
        """Turn the session `reservation`, from `reserve`, into the session `name`, which keeps its scope.

        The session appears at once and whole, or not at all. A repeat does nothing. Raises Conflict if `name` is in
        use, and NotFound if the reservation is gone. The latest `KnowledgeFiltered` gives the session's filter.
        """
        ...

    async def session_knowledge(self, name: str) -> list[str] | None:
        """The collections that the session's next job inherits. None if that is the default, or it is unknown."""
        ...


session_importer_of = probe(SessionImporter)
require_session_importer = requirement(SessionImporter, "cannot load or import a session")
