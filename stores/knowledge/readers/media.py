"""A file's media type. The table is our own, since `mimetypes` differs by machine and by version of Python."""

from __future__ import annotations

from pathlib import PurePosixPath

from .decoding import detect

ZIP_MAGIC = b"PK\x03\x04"
COMPOUND_MAGIC = b"\xd0\xcf\x11\xe0"
UNKNOWN = "application/octet-stream"

_SAMPLE = 1 << 14
_OFFICE = "application/vnd.openxmlformats-officedocument"
_TEXT_TYPES = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "text/markdown"),
    **dict.fromkeys((".html", ".htm"), "text/html"),
    **dict.fromkeys((".jsonl", ".ndjson"), "application/x-ndjson"),
    **dict.fromkeys((".yaml", ".yml"), "application/yaml"),
    **dict.fromkeys((".js", ".mjs"), "text/javascript"),
    ".css": "text/css",
    ".csv": "text/csv",
    ".eml": "message/rfc822",
    ".ics": "text/calendar",
    ".ipynb": "application/x-ipynb+json",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".tsv": "text/tab-separated-values",
    ".xhtml": "application/xhtml+xml",
    ".xml": "application/xml",
}
_ZIP_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".odp": "application/vnd.oasis.opendocument.presentation",
    ".epub": "application/epub+zip",
}
_COMPOUND_TYPES = {
    ".doc": "application/msword",
    ".xls": "application/vnd.ms-excel",
    ".ppt": "application/vnd.ms-powerpoint",
    ".msg": "application/vnd.ms-outlook",
}


def media_type(name: str, data: bytes) -> str:
    """The media type of a file. Its signature decides. Its name only tells apart kinds of text, and of containers.

    So a JPEG named "a.png" is image/jpeg, and an error page named "a.pdf" is text/plain.
    """
    extension = extension_of(name)
    if data.startswith(COMPOUND_MAGIC):
        return _COMPOUND_TYPES.get(extension, "application/x-ole-storage")
    if data.startswith(b"{\\rtf"):
        return "application/rtf"
    if extension == ".pdf" and b"%PDF-" in data[:1024]:  # viewers allow junk before the signature
        return "application/pdf"
    found = detect(data[:_SAMPLE])
    if found["encoding"] is not None:
        return text_media_type(name)
    signature = found["mime_type"] or UNKNOWN
    return _ZIP_TYPES.get(extension, signature) if signature == "application/zip" else signature


def text_media_type(name: str) -> str:
    """The media type of a file that is known to be text."""
    return _TEXT_TYPES.get(extension_of(name), "text/plain")


def has_binary_signature(data: bytes) -> bool:
    """Whether the data begins as a known binary format does."""
    found = detect(data[:_SAMPLE])
    return found["encoding"] is None and found["mime_type"] not in (None, UNKNOWN)


def extension_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
