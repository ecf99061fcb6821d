"""What the audit reads: a job's log, and the lines that were recorded outside Redis."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from airwing.records import JobInfo


class Effects:
    """An index of the lines of the effects file."""

    def __init__(self, lines):
        self._times, self._details, self._versions = Counter(lines), defaultdict(list), defaultdict(set)
        for line in lines:
            first, _, rest = line.partition(" ")
            second, _, detail = rest.partition(" ")
            self._details[first,].append(rest)
            self._details[first, second].append(detail)
            self._versions[first.partition("@")[0]].add(first)

    def times(self, line):
        return self._times[line]

    def details(self, *words):
        """The rest of each line that begins with these one or two words."""
        return self._details.get(words, [])

    def versions(self, label):
        """The labels that a call ran with. A hook or a person changes LABEL to LABEL@SOMETHING."""
        return self._versions.get(label, set())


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
        """The label after a person's edit and a hook's."""
        changes = [call, *self.of("call_decided", call), *self.of("call_rewritten", call)]
        return next((change.arguments.get("label") for change in reversed(changes) if change.arguments), None)
