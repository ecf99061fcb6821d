"""Opens the zip archive of an Office, OpenDocument or EPUB file, within limits."""

from __future__ import annotations

import re
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

from .extract import Unreadable

MAX_UNPACKED_BYTES = 512 << 20
MAX_PARTS = 20_000

_INTERNAL_SUBSET = re.compile(rb"<!DOCTYPE[^>]*\[")
_STOCK_TITLE = re.compile(r"(powerpoint[ -])?pr[eéä]sentation( powerpoint)?\d*|slide 1|untitled( document)?", re.I)


def open_package(data: bytes) -> ZipFile:
    """The archive, once it is known to be safe to unpack. zipfile never gives more than the sizes checked here."""
    package = ZipFile(BytesIO(data))
    parts = package.infolist()
    if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"is too large: it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_PARTS:,} parts.")
    for part in parts:
        if part.filename.endswith((".xml", ".rels", ".opf")):
            with package.open(part) as stream:
                # A document type's own entities can expand a hundredfold. No office program writes any.
                if _INTERNAL_SUBSET.search(stream.read(4096)):
                    raise Unreadable(f"is corrupt: its part {part.filename!r:.80} declares a document type.")
    return package


def own_title(title: str | None) -> str | None:
    """The title, unless it is one that a program gives to every new file."""
    return None if title and _STOCK_TITLE.fullmatch(title) else title


def package_title(package: ZipFile) -> str | None:
    if "docProps/core.xml" not in package.namelist():
        return None
    return ElementTree.fromstring(package.read("docProps/core.xml")).findtext("{*}title")
