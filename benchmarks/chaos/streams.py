"""What `--streams` adds: followers of some jobs, whose deltas must add up to each reply."""

from contextlib import aclosing

from support.witness import recital

from .feature import Feature
from .waiting import insist


class Transcript:
    """Puts a follower's events together as a chat window would, and notes the kinds of fault in them."""

    def __init__(self, counts):
        self.after, self.logged, self.nonces, self.faults = None, 0, set(), set()
        self._counts, self._deltas = counts, []

    def add(self, event):
        text, self.after = "".join(self._deltas), event.id
        if event.type == "text_delta":
            self._deltas.append(event.text)
            self._counts["deltas"] += 1
        elif event.type == "reply_restarted":
            # The client restarts a reply that has gone wrong, so the sum alone would hide garbled text.
            if text:
                self._counts["replies restarted"] += 1
                self._check_recital(text)
            self._deltas.clear()
        elif event.type != "call_progress":
            self.logged += 1
            if int(event.id) != self.logged:
                self.faults.add("follower missed or repeated an event")
            if text != (event.content if event.type == "model_replied" else ""):
                self.faults.add("deltas do not add up")
            if event.type == "model_replied":
                self._counts.update({"replies followed": 1, "replies in several deltas": int(len(self._deltas) > 1)})
                if len(self._deltas) > 1:
                    self._check_recital(text)
            self._deltas.clear()

    def _check_recital(self, text):
        self.nonces.add(nonce := text.partition(" ")[0])
        if not "".join(recital(nonce)).startswith(text):
            self.faults.add("streamed text is not the model's")


class Streams(Feature):
    """Follows jobs from their submit, and resumes from the last event's id after an error."""

    async def accompany(self, app, conversation, job):
        async def follow():
            async with aclosing(job.events(after=transcript.after, deltas=True)) as events:
                async for event in events:
                    transcript.add(event)

        if conversation.is_followed:
            transcript = Transcript(self.counts)
            await insist(follow)
            self.counts["jobs followed"] += 1
            for kind in transcript.faults:
                self.found.add(kind, job.id)
            row = (job.id, conversation.name, transcript.logged, " ".join(transcript.nonces))
            self.ledger.write("INSERT INTO followed VALUES (?, ?, ?, ?)", *row)

    def check_job(self, job):
        for _, label, events, nonces in self.ledger.rows("SELECT * FROM followed WHERE job = ?", job.info.id):
            if events != len(job.events):
                yield "follower missed or repeated an event"
            if set(nonces.split()) - set(job.effects.details("reciting", label)):
                yield "streamed text is not the model's"
