"""The audit's checks of the hooks in `support.hooked`. Each yields the kinds of fault that it finds."""

from support.hooked import HOOKED, HOOKED_OUTPUT, INPUT_MARK, OUTPUT_MARK, sent_secret
from support.job_record import JobRecord
from support.witness import tag_of


def has_hooks(job: JobRecord):
    """Hooks run on workers, so a job that never started has met none."""
    return job.info.agent in (HOOKED, HOOKED_OUTPUT) and bool(job.of("job_started"))


def check_hooks(job: JobRecord, stored_secrets, counts):
    counts["jobs with hooks"] += 1
    for text, marks in _inputs(job):
        counts["texts checked"] += marks
        counts["texts redacted"] += "[redacted]" in text
        if text.count(INPUT_MARK) != marks:
            yield "on_input not applied once"
    # A job that failed may not have read all that it was sent.
    sent = [sent_secret(job.info.id)] if job.info.status == "succeeded" else []
    if not stored_secrets.isdisjoint([f"secret-{job.info.session}", f"secret-{job.info.id}", *sent]):
        yield "redacted text stored"
    yield from _check_requests(job)
    yield from _check_calls(job, counts)
    if job.info.agent == HOOKED_OUTPUT and job.info.status == "succeeded":
        counts["outputs checked"] += 1
        if any(end.output.count(OUTPUT_MARK) != 1 for end in job.of("job_ended")):
            yield "on_output not applied once"


def _inputs(job):
    """Each logged text that came from outside, and how many marks it should have."""
    yield job.of("job_started")[0].prompt, 1
    yield from ((message.content, 1) for message in job.of("message_added") if message.source == "user")
    yield from ((resolution.result, 1) for resolution in job.of("call_resolved") if not resolution.expired)
    for call in job.calls:
        # The note of a person's edit is a text of its own. Airwing's words for a timeout, a sleep or a crash are none.
        edited = any(decision.arguments for decision in job.of("call_decided", call))
        timed = call.name == "nap" or any(resolution.expired for resolution in job.of("call_resolved", call))
        for result in job.of("call_finished", call):
            yield result.content, edited + (not timed and not result.interrupted)


def _check_requests(job):
    tag = tag_of(job.of("job_started")[0].prompt)
    if job.effects.times(f"misedited {tag}") or not all(reply.request_edit for reply in job.of("model_replied")):
        yield "around_model not applied once"
    if job.effects.times(f"told {tag}"):
        yield "redacted text sent to the model"


def _check_calls(job, counts):
    for call in job.calls:
        label, outcomes = call.arguments.get("label", ""), [each.outcome for each in job.of("call_finished", call)]
        if label.endswith("-block"):
            counts["blocked calls"] += outcomes == ["denied"]
            if job.effects.versions(label) or job.of("call_started", call) or "ok" in outcomes:
                yield "blocked call ran"
        if label.endswith("-rewrite"):
            counts["rewritten calls"] += (rewrites := len(job.of("call_rewritten", call)))
            if rewrites > 1 or (job.effects.versions(label) and not rewrites):
                yield "not rewritten once"
