"""What `--files` adds: the comparison of submitted and returned files, as a job ends and again after the run."""

from functools import partial

from airwing.client import NotFound
from airwing.client.blocking import THREAD
from support.hooked import bytes_for
from support.job_record import JobRecord

from .feature import Feature
from .waiting import insist
from .workload import UPLOAD, client_of


async def has_file(session, path, label):
    try:
        return await session.read_bytes(path) == bytes_for(label)
    except NotFound:
        return False


def expected_files(job, upload_label):
    """Each file's kind, its path, and the label from which its bytes follow."""
    if upload_label and job.of("job_started"):
        yield "submitted", UPLOAD, upload_label
    for call in job.calls:
        if call.name == "render" and any(result.outcome == "ok" for result in job.of("call_finished", call)):
            yield "returned", f"made/{call.arguments['label']}.bin", call.arguments["label"]


class Files(Feature):
    """With the archive, the second comparison reads from Postgres, and most of the first read from Redis."""

    async def accompany(self, app, conversation, job):
        if conversation.has_upload:
            self.ledger.write("INSERT INTO uploads VALUES (?, ?)", job.id, conversation.name)
        elif '"render"' not in conversation.prompt(conversation.name):
            return
        await app.end_of(job.id)
        session = client_of(self.async_client, conversation.owner).session(conversation.session or job.id)
        events = await insist(session.events)
        record = JobRecord(None, [event for event in events if event.job_id == job.id], None)
        for _, path, label in expected_files(record, conversation.has_upload and conversation.name):
            self.counts["files compared as their job ended"] += 1
            if not await insist(partial(has_file, session, path, label)):
                self.found.add("file differs", job.id)

    def check_job(self, job):
        upload_label = self.ledger.value("SELECT label FROM uploads WHERE job = ?", job.info.id)
        for kind, path, label in expected_files(job, upload_label):
            self.counts.update({f"files {kind}": 1, "bytes of files": len(bytes_for(label))})
            session = client_of(self.async_client, self.ledger.owner_of(job.info.id)).session(job.info.session)
            if not THREAD.wait(has_file(session, path, label)):
                yield "file differs"
