"""Saving the files that a tool returned, and telling the model of them in the call's result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...context.workspace.files import Files, can_be_shown, info_of, summary_of
from ...records import Attachment, CallFinished, FileWritten, InvalidInput
from ...records.codec import clean_text
from ...records.paths import check_path
from ...tools.define.outcomes import File


@dataclass
class StoredFiles:
    """A call's files whose blobs are stored, and why the others are not."""

    written: list[FileWritten] = field(default_factory=list[FileWritten])
    refusals: list[str] = field(default_factory=list[str])

    def add_to(self, result: CallFinished, files: Files) -> CallFinished:
        """Make each file a version, and name it in the result. No other file may be logged before these are."""
        lines, attachments = [result.content] if result.content else [], list(result.attachments)
        for written in self.written:
            version = files.add_taken(written)
            lines.append(f"[Saved {written.path} (version {version}, {summary_of(info_of(written, version))}).]")
            if can_be_shown(written):
                attachments.append(Attachment(written.path, version))
        return replace(
            result,
            content="\n".join([*lines, *self.refusals]),
            attachments=tuple(attachments),
            outcome="error" if self.refusals else result.outcome,
        )


def store_files(returned: Sequence[File], files: Files) -> StoredFiles:
    """Read each file's text and store its blobs. Blocks. One that is refused does not keep the others out."""
    stored = StoredFiles()
    for file in returned:
        try:
            stored.written.append(files.store(check_path(file.path), file.data))
        except InvalidInput as error:
            stored.refusals.append(clean_text(f"[The tool ran, but {file.path!r:.200} was not saved. {error}]"))
    return stored
