"""Chooses a file's reader, and runs it: here for a small text file, and otherwise in a helper process."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress

from ....records.bounds import MAX_FILE_BYTES
from ....records.codec import clean_text
from ....records.errors import InvalidInput
from .decoding import check_encoding, decode, fix_newlines
from .extract import Empty, Extract, Unreadable, one_line, refusing_failures
from .helper import resolve
from .isolation import call
from .media import COMPOUND_MAGIC, ZIP_MAGIC, extension_of, has_binary_signature

MAX_TITLE_CHARS = 200
MAX_IN_PROCESS_BYTES = 1 << 20
"""Up to this size a linear reader ends far inside the time limit, so it needs no helper process."""

# Named, and not imported, so that a format's library is loaded only for a file that needs it.
_TEXT = "text.read"
_READERS = {
    extension: reader
    for reader, extensions in {
        "text.read_markdown": ".md .markdown .mdx",
        "html.read": ".html .htm .xhtml",
        "delimited.read": ".csv .tsv",
        "json_data.read": ".json .ipynb",
        "json_data.read_lines": ".jsonl .ndjson",
        "eml.read": ".eml .mht .mhtml",
        "pdf.read": ".pdf",
        "containers.read_zip": ".docx .docm .dotx .xlsx .xlsm .xltx .xlsb .pptx .pptm .ppsx .odt .ods .odp .epub",
    }.items()
    for extension in extensions.split()
}
_SIGNATURES = {
    b"%PDF-": "pdf.read",
    b"{\\rtf": "rtf.read",
    ZIP_MAGIC: "containers.read_zip",
    COMPOUND_MAGIC: "containers.read_compound",
}
_DATA_READERS = ("delimited.read", "json_data.read", "json_data.read_lines")
_LINEAR_READERS = (_TEXT, "text.read_markdown", *_DATA_READERS)
_DECODING_READERS = (*_LINEAR_READERS, "html.read")
# These end their own lines, and may put form feeds between pages.
_TIDY_READERS = (_TEXT, "text.read_markdown", "pdf.read", "containers.read_zip")
_MAIL_HEADER = re.compile(r"^(?:mime-version|message-id|received|from): ", re.I | re.M)


def read_bytes(name: str, data: bytes, *, encoding: str | None = None) -> str:
    """A job's file as text. Raises InvalidInput with the reason if it cannot be read.

    CSV and JSON stay as they were written: a model reads them well from the top, may be asked about
    their syntax, and should name the lines that the user sees. `encoding` replaces detection for a text file.
    """
    try:
        return _extract(name, data, encoding, data_as_written=True).text
    except Unreadable as error:
        if isinstance(error, Empty) and not data.startswith(tuple(_SIGNATURES)):
            with suppress(Unreadable):
                return decode(data, encoding)  # such as an `__init__.py`, or a page that is all script
        raise InvalidInput(f"The file {name!r} {error}") from error.__cause__


def read_document(name: str, data: bytes, *, encoding: str | None = None) -> Extract:
    """A file as text for the search index, where each passage must make sense by itself. Raises Unreadable."""
    extract = _extract(name, data, encoding, data_as_written=False)
    title = "".join(char for char in one_line(extract.title or "")[:MAX_TITLE_CHARS] if char.isprintable())
    return Extract(unicodedata.normalize("NFC", extract.text), unicodedata.normalize("NFC", title) or None)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Unreadable(f"is too large: the limit is {MAX_FILE_BYTES >> 20} MiB. Split it.")


def parse(data: bytes, reader: str) -> tuple[str, str | None]:
    """Run a reader. The text and the title are plain data, which can leave a helper process."""
    extract: Extract = resolve(reader)(data)
    text = clean_text(extract.text if reader in _TIDY_READERS else fix_newlines(extract.text))
    if not text or text.isspace():
        raise Empty("is empty: it holds no text.")
    if not text.isascii() or len(text) > MAX_FILE_BYTES:
        check_size(len(text.encode()))
    return str(text), str(extract.title) if extract.title else None


def _extract(name: str, data: bytes, encoding: str | None, *, data_as_written: bool) -> Extract:
    check_encoding(encoding)
    check_size(len(data))
    if not data or data.isspace():
        raise Empty("is empty.")
    with refusing_failures():
        reader = _reader(name, data, encoding)
        if data_as_written and reader in _DATA_READERS:
            reader = _TEXT
        if encoding is not None and reader in _DECODING_READERS:
            if has_binary_signature(data):
                raise Unreadable("is binary, and not in a format that can be read as text.")
            data = decode(data, encoding).encode("utf-8-sig")  # the mark leaves the reader nothing to detect
        in_process = reader in _LINEAR_READERS and len(data) <= MAX_IN_PROCESS_BYTES
        text, title = parse(data, reader) if in_process else call("formats.parse", data, reader)
        return Extract(text, title)


def _reader(name: str, data: bytes, encoding: str | None) -> str:
    """Choose by content where that is unmistakable, since downloads often have the wrong extension, or none."""
    for signature, reader in _SIGNATURES.items():
        if data.startswith(signature):
            return reader
    extension = extension_of(name)
    if extension == ".rtf" and b"{\\rtf" in data[:64]:
        return "rtf.read"
    if extension not in (".xls", ".doc", ".msg"):
        return _READERS.get(extension, _TEXT)
    # Many programs export HTML, MIME or delimited text under the name of an Office file.
    head = decode(data, encoding).lstrip()[:4096]
    if re.match(r"[\w-]+: ", head) and _MAIL_HEADER.search(head):
        return "eml.read"
    if not head.startswith("<"):
        return "delimited.read" if extension == ".xls" else _TEXT
    if re.search(r"<(?:html|table)\b", head, re.I) and not re.search(r"<(?:\w+:)?Workbook\b", head):
        return "html.read"
    return _TEXT
