"""Replacing one exact match in a file, and keeping every other byte of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ...records import FileWritten, InvalidInput
from ...records.codec import clean_text
from ...stores.queue.contents import Contents, check_file_size, from_text, unicode_encoding, with_original
from ..tokens import as_json
from .files import Files

MAX_HINT_CHARS = 1 << 20
"""A near miss is looked for in a text of up to this length."""

_LINE_END = re.compile(r"(\r\r\n|\r\n|\r|\n)\ufeff?")
_LISTED = 5
_QUOTED_CHARS = 600


def edit(files: Files, written: FileWritten, old: str, new: str) -> tuple[Contents, int]:
    """The file with `new` in place of `old`, and the line of the change. Raises InvalidInput, written for a model."""
    path, old, new = written.path, clean_text(old), clean_text(new)
    if not written.has_text:
        raise InvalidInput(f"{path!r} ({written.media_type}) has no text, so it cannot be edited.")
    text = files.text(written)
    source = _source(written, files.data(written), text) if written.original else None
    start = _only_match(path, text, old)
    if old == new:
        raise InvalidInput("old and new are the same, so there is nothing to change.")
    line = text.count("\n", 0, start) + 1
    if source:
        return _edit_source(written, *source, text, (start, start + len(old)), new), line
    return from_text(path, text[:start] + new + text[start + len(old) :]), line


def _source(written: FileWritten, data: bytes, text: str) -> tuple[str, str]:
    """The file's own characters, with its byte order mark and line ends, and the encoding that gives them."""
    from ...stores.knowledge.readers.decoding import detect, fix_newlines

    with suppress(UnicodeError):
        if encoding := unicode_encoding(data) or detect(data)["encoding"]:
            source = data.decode(encoding)
            if fix_newlines(source) == text and source.encode(encoding) == data:
                return source, encoding
    raise InvalidInput(
        f"The text of {written.path!r} was extracted from it ({written.media_type}), so a change cannot be written "
        "back. Put the changed text in a new file with write_file."
    )


def _edit_source(
    written: FileWritten, source: str, encoding: str, text: str, span: tuple[int, int], new: str
) -> Contents:
    from ...stores.knowledge.readers.decoding import fix_newlines

    start, stop = (_index_in(source, text, index) for index in span)
    ending = _LINE_END.search(source, start) or _LINE_END.search(source)
    edited = source[:start] + re.sub(r"\r?\n", ending[1] if ending else "\n", new) + source[stop:]
    try:
        data = edited.encode(encoding)
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{written.path!r} is in the encoding {encoding}, which has no {error.object[error.start]!r}. "
            "Use another character, or write the whole file anew with write_file."
        ) from None
    check_file_size(written.path, len(data))
    return with_original(from_text(written.path, fix_newlines(edited)), data, media_type=written.media_type)


def _index_in(source: str, text: str, index: int) -> int:
    """The place in `source` of a place in its text. The two differ in length only at the ends of lines."""
    lines, column = text.count("\n", 0, index), index - text.rfind("\n", 0, index) - 1
    if not lines:
        return len(source) - len(source.lstrip("\ufeff")) + column
    return next(islice(_LINE_END.finditer(source), lines - 1, None)).end() + column


def _only_match(path: str, text: str, old: str) -> int:
    if not old:
        raise InvalidInput("old is empty. Give the text to replace; to add text, repeat what is beside it in new.")
    starts = list(islice(_matches(text, old), _LISTED + 1))
    if len(starts) == 1:
        return starts[0]
    if starts:
        count = len(starts) if len(starts) <= _LISTED else f"more than {_LISTED}"
        lines = ", ".join(dict.fromkeys(str(text.count("\n", 0, start) + 1) for start in starts[:_LISTED]))
        raise InvalidInput(
            f"old matches {count} times in {path!r} (line {lines}). Nothing was changed. "
            "Add some of the text around it, so that it matches once."
        )
    raise InvalidInput(f"old is not in {path!r}. Nothing was changed. {_hint(text, old)}")


def _matches(text: str, old: str) -> Iterator[int]:
    """Overlapping ones too: "aa" is in "aaa" twice."""
    start = -1
    while (start := text.find(old, start + 1)) >= 0:
        yield start


def _hint(text: str, old: str) -> str:
    plain = old.replace("\r\n", "\n")
    if plain != old and plain in text:
        return 'The lines of its text end in "\\n", and those of old in "\\r\\n". Use "\\n".'
    if plain.replace("\n", "\r\n") in text:
        return 'Its lines end in "\\r\\n". Use that in old and in new.'
    if len(text) <= MAX_HINT_CHARS and (span := _span_but_for_whitespace(text, old)):
        line, found = text.count("\n", 0, span[0]) + 1, text[span[0] : span[1]]
        quote = f": {as_json(found)}" if len(found) <= _QUOTED_CHARS else ". Read it again, and copy it exactly."
        return f"The text at line {line} differs only in spaces, tabs or line breaks{quote}"
    return "Read the file again, and copy the text exactly."


def _span_but_for_whitespace(text: str, old: str) -> tuple[int, int] | None:
    wanted = "".join(old.split())
    if not wanted or (at := "".join(text.split()).find(wanted)) < 0:
        return None
    found = list(islice(re.finditer(r"\S", text), at, at + len(wanted)))
    return found[0].start(), found[-1].end()
