"""The files and workspace groups. Their files are the session's own, and never the worker's disk."""

from __future__ import annotations

from ...context.workspace.files import can_be_shown, summary_of
from ...context.workspace.workspace import edit_file, files_of
from ...records import Attachment, FileWritten
from ...records.paths import check_path
from ..define.outcomes import TextWithAttachments
from ..define.tool import ContextAwareTool
from .base import BuiltinTool, at_least, in_thread
from .paging import count_lines, fits, most_that_fits, page_of_text, position, with_footer

MAX_PAGES = 8
_HAS_TEXT = "[This PDF has text too. To read that, leave out page.]"


class ReadFile(BuiltinTool):
    """Reads a workspace file, one page at a time."""

    name = "read_file"

    @in_thread
    def execute(
        self,
        path: str,
        offset: int = 1,
        limit: int | None = None,
        column: int = 1,
        version: int | None = None,
        page: int | None = None,
    ) -> str:
        """Read a workspace file: up to limit lines, from line offset (and column, in a long line).
        Or see a PDF's page as an image.
        """
        at_least(0, offset=offset, page=page)
        at_least(1, limit=limit)
        files = files_of(self.context.workspace)
        text = files.text(written := files.find(check_path(path), version))
        if can_be_shown(written):  # it has no lines, so an offset can only mean a page
            return _shown(written, version or files.version_of(written), text, page or offset, limit)
        if page and written.media_type == "application/pdf":
            return _shown(written, version or files.version_of(written), _HAS_TEXT, page, limit or 1)
        return self._page(text, offset or 1, column or 1, limit) if text else "The file is empty."

    def _page(self, text: str, line: int, column: int, limit: int | None) -> str:
        if (start := position(text, line, column)) == len(text):
            return "The file ends just before that place."
        wanted = text[start : start + self.context.page_chars + 1]
        if limit is not None and limit <= wanted.count("\n"):
            wanted = wanted.removesuffix(wanted.split("\n", limit)[-1])
        if len(wanted) == len(text) and fits(self.context, text):
            return text
        lines = count_lines(text) + (not text.endswith("\n"))

        def render(size: int) -> str:
            body = wanted[:size]
            ends = start + size == len(text)
            if "\n" in body and not ends:
                body = body[: body.rindex("\n") + 1]
            passed = body.count("\n")
            more = f"offset={line + passed}, column={1 if passed else column + size}"
            where = f"Lines {line}-{line + body.count(chr(10), 0, -1)} of {lines}"
            return with_footer(body, where, None if ends else more.removesuffix(", column=1" if column == 1 else ""))

        return render(most_that_fits(self.context, len(wanted), render) or len(wanted[:1]))


def _shown(written: FileWritten, version: int, note: str, first: int, limit: int | None) -> str:
    """A result with `limit` pages as images. With no range, it has as many as a prompt would."""
    pages = [None] if first <= 1 and limit is None else range(first or 1, (first or 1) + min(limit or 1, MAX_PAGES))
    result = TextWithAttachments(note)
    result.attachments = tuple(Attachment(written.path, version, page) for page in pages)
    return result


class WriteFile(BuiltinTool):
    """Writes a new version of a workspace file."""

    name = "write_file"

    @in_thread
    def execute(self, path: str, content: str) -> str:
        """Write a whole workspace file. Old versions are kept."""
        info = self.context.workspace.write(path, content)
        return f"Wrote {info.path:.200} (version {info.version}, {info.size} bytes)."


class EditFile(BuiltinTool):
    """Replaces one exact match in a workspace file."""

    name = "edit_file"

    @in_thread
    def execute(self, path: str, old: str, new: str) -> str:
        """Replace text in a workspace file. old must match exactly, and only once."""
        info, line = edit_file(self.context.workspace, path, old, new)
        return f"Edited {info.path:.200} at line {line} (version {info.version}, {info.size} bytes)."


class ListFiles(BuiltinTool):
    """Lists the workspace's files."""

    name = "list_files"

    @in_thread
    def execute(self, offset: int = 0) -> str:
        """List the workspace's files."""
        lines = [f"{info.path} (version {info.version}, {summary_of(info)})" for info in self.context.workspace.files()]
        return page_of_text(self.context, "\n".join(lines), offset) if lines else "No files yet."


def get_file_tools() -> list[ContextAwareTool]:
    """A new instance of `read_file`."""
    return [ReadFile()]
