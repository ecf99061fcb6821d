"""EPUB books: the chapters in reading order."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from .decoding import decode
from .extract import Extract, Unreadable, join
from .html import read_markup
from .office import open_package, own_title


def read(data: bytes) -> Extract:
    package = open_package(data)
    path = fromstring(package.read("META-INF/container.xml")).findall(".//{*}rootfile")[0].attrib["full-path"]
    book = fromstring(package.read(path))
    chapters = list(dict.fromkeys(_chapters(book, posixpath.dirname(path))))
    if not _encrypted(package).isdisjoint(chapters):  # encrypted fonts alone are common, and do no harm
        raise Unreadable("is encrypted: it is protected by DRM. Use a copy without it.")
    names = set(package.namelist())
    texts = (
        read_markup(decode(package.read(name))).text if name in names else f"[The chapter {name} is missing.]"
        for name in chapters
    )
    if names.isdisjoint(chapters):
        raise Unreadable("is corrupt: it has none of its chapters.")
    return Extract(join(filter(None, texts), "\n\n"), own_title(book.findtext("{*}metadata//{*}title")))


def _chapters(book: Element, folder: str) -> Iterator[str]:
    items = {item.get("id"): item for item in book.iterfind("{*}manifest/{*}item")}
    for reference in book.iterfind("{*}spine/{*}itemref"):
        item = items.get(reference.get("idref"))
        if item is not None and item.get("media-type", "html").endswith(("html", "xml")):
            yield posixpath.normpath(posixpath.join(folder, unquote(item.attrib["href"])))


def _encrypted(package: ZipFile) -> set[str]:
    if "META-INF/encryption.xml" not in package.namelist():
        return set()
    references = fromstring(package.read("META-INF/encryption.xml")).iterfind(".//{*}CipherReference")
    return {unquote(reference.get("URI", "")) for reference in references}
