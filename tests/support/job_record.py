"""What the audit reads: a job's log, and the lines that were recorded outside Redis."""

import sqlite3
from dataclasses import dataclass

from airwing.records import JobInfo


def scratch_database():
    """SQLite keeps it in a temporary file once it outgrows a few megabytes, so a long run's audit needs no more."""
    return sqlite3.connect("")


class Effects:
    """An index of the lines of the effects file."""

    def __init__(self, lines):
        self._database = scratch_database()
        self._database.execute("CREATE TABLE lines (line)")
        self._database.executemany("INSERT INTO lines VALUES (?)", ((line.removesuffix("\n"),) for line in lines))
        self._database.execute("CREATE INDEX sorted ON lines (line)")

    def _starting(self, start):
        query = "SELECT line FROM lines WHERE line >= ? AND line < ? ORDER BY rowid"
        return [line for (line,) in self._database.execute(query, (start, f"{start}\U0010ffff"))]

    def times(self, line):
        return self._database.execute("SELECT count(*) FROM lines WHERE line = ?", (line,)).fetchone()[0]

    def details(self, *words):
        """The rest of each line that begins with these words."""
        start = " ".join(words)
        return [line[len(start) + 1 :] for line in self._starting(f"{start} ")] + [""] * self.times(start)

    def versions(self, label):
        """The labels that a call ran with. A hook or a person changes LABEL to LABEL@SOMETHING."""
        if label is None:
            return set()
        changed = {line.partition(" ")[0] for line in self._starting(f"{label}@")}
        return changed | {label} if self.details(label) else changed


@dataclass
class JobRecord:
    """One job, with the effects of all."""

    info: JobInfo
    events: list
    effects: Effects

    def of(self, kind, call=None):
        return [event for event in self.events if event.type == kind and (not call or event.call_id == call.id)]

    @property
    def calls(self):
        return [call for reply in self.of("model_replied") for call in reply.calls]

    def final_label(self, call):
        """The label after a person's edit and a hook's. A call without arguments goes by its job's id."""
        changes = [call, *self.of("call_decided", call), *self.of("call_rewritten", call)]
        return next((change.arguments.get("label") for change in reversed(changes) if change.arguments), self.info.id)
