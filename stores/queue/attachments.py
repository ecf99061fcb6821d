"""Submitting a job with files, which are freed at once if the job is refused."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ...records import Conflict, FileWritten, StoreUnavailable
from ...records.errors import NoRoom
from ...records.transitions import Ready, Submission
from ..bundle import Stores
from ..protocols.blobs import blob_remover_of
from .contents import Contents
from .repeats import REFUSALS, repeated_job


async def submit_with_files(
    stores: Stores, submission: Submission, contents: Sequence[Contents]
) -> tuple[str, Sequence[Ready]]:
    """Store the files' contents, and then do what `SessionStore.submit` does."""
    sessions = stores.sessions
    if submission.parent and await sessions.job(submission.id):  # a child's id is the same on every try
        return await sessions.submit(submission)
    try:
        return await _Attachments(stores, submission, await sessions.reserve(submission.session)).submit(contents)
    except (Conflict, NoRoom):
        # A repeat needs no room, and 0.1 may have stored its key with another fingerprint.
        if submission.idempotency_key and (earlier := await repeated_job(stores, submission, contents)):
            return earlier, ()
        raise


class _Attachments:
    """One submission's files in its session's scope.

    Any client or worker, of any version, may be about to use a blob that is named by its content, so such a blob can
    never be freed alone. In a named session each file therefore gets a random name, which nobody else knows until
    the job is accepted. Then a pointer from the content's name lets later submissions use it too.

    A new, unnamed session is freed whole. A child's files are never freed here, since another try may be using them.
    """

    def __init__(self, stores: Stores, submission: Submission, scope: str) -> None:
        self._stores, self._blobs, self._submission, self._scope = stores, stores.blobs, submission, scope
        self._named = submission.session != submission.id
        self._remover = blob_remover_of(stores.blobs) if self._named else None
        self._own: dict[str, str] = {}  # from a content's name to the random one

    async def submit(self, contents: Sequence[Contents]) -> tuple[str, Sequence[Ready]]:
        submission, names = self._submission, None
        try:
            blobs = {name: data for file in contents for name, data in file.blobs.items()}
            names = await asyncio.to_thread(self._store, blobs)
            files = tuple(_renamed(file, names) for file in submission.input.files)
            renamed = replace(submission, scope=self._scope, input=replace(submission.input, files=files))
            job_id, ready = await self._stores.sessions.submit(renamed)
        except Exception as error:
            if names is None or isinstance(error, REFUSALS):  # else the job may yet be stored
                await self._free()
            raise
        if job_id != submission.id:
            await self._free()
        elif self._own:
            await asyncio.to_thread(self._share)
        return job_id, ready

    def _store(self, blobs: Mapping[str, bytes]) -> dict[str, str]:
        """Store the blobs that the session lacks, and return the names of those that are not named by content."""
        pointers = {blob: self._blobs.get(self._scope, _pointer(blob)) for blob in blobs} if self._remover else {}
        accepted = {blob: name.decode() for blob, name in pointers.items() if name}
        new = {blob: data for blob, data in blobs.items() if blob not in accepted}
        self._stores.require_room(sum(map(len, new.values())), 0)
        for blob, data in new.items():
            if self._remover:
                self._own[blob] = secrets.token_hex(16)
            self._blobs.put(self._scope, self._own.get(blob, blob), data)
        return accepted | self._own

    def _share(self) -> None:
        with suppress(StoreUnavailable):  # a missing pointer only costs a second copy
            for blob, name in self._own.items():
                self._blobs.put(self._scope, _pointer(blob), name.encode())

    async def _free(self) -> None:
        session = self._submission.session
        with suppress(StoreUnavailable):  # then the files go with the session
            if await self._stores.sessions.job(self._submission.id):
                return  # the error came after the job was stored
            if not self._named and not self._submission.parent:
                await self._stores.delete_session(session)
            elif self._remover:
                for name in self._own.values():
                    await asyncio.to_thread(self._remover.remove, self._scope, name)
            await self._stores.collect_if_deleted(session, self._scope)


def _renamed(file: FileWritten, names: Mapping[str, str]) -> FileWritten:
    return replace(file, blob=names.get(file.blob, file.blob), original=names.get(file.original, file.original))


def _pointer(blob: str) -> str:
    return f"{blob}-at"
