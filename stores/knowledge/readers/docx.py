"""Word documents, by way of HTML."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, cast
from xml.etree import ElementTree
from zipfile import ZipFile

import mammoth  # pyright: ignore[reportMissingTypeStubs]

from .docx_labels import ITEM_STYLES, Labeller
from .extract import Extract, Unreadable
from .html import read_markup
from .office import open_package, package_title

MAX_XML_BYTES = 64 << 20  # mammoth holds the whole tree in memory

_STYLES = f"""
{ITEM_STYLES}
p[style-name='Title'] => h1:fresh
comment-reference => sup
"""
_HEADER_OR_FOOTER = re.compile(r"word/(header|footer)\d*\.xml")
_TEXT_PART = re.compile(r"word/(document|footnotes|endnotes|comments)\d*\.xml")
_NUMBERING_PART = re.compile(r"word/numbering\d*\.xml")
_STYLES_PART = re.compile(r"word/styles\d*\.xml")
_MATH_TAG = re.compile(rb"<(/?)m:(\w+)([^<>]*)>")


def read(data: bytes) -> Extract:
    package = open_package(data)
    parts = [part for part in package.infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in parts) > MAX_XML_BYTES:
        raise Unreadable(f"is too large: it unpacks to over {MAX_XML_BYTES >> 20} MiB of XML. Split it.")
    labeller = Labeller(_part(package, _NUMBERING_PART), _part(package, _STYLES_PART))
    copy = BytesIO()
    with ZipFile(copy, "w") as words:
        for part in parts:
            xml = _MATH_TAG.sub(_math_as_text, package.read(part))
            if _TEXT_PART.fullmatch(part.filename):
                labeller.rewrite(root := ElementTree.fromstring(xml))
                xml = ElementTree.tostring(root, "utf-8")
            elif _STYLES_PART.fullmatch(part.filename):
                xml = _with_defaults(ElementTree.fromstring(xml))
            if not _NUMBERING_PART.fullmatch(part.filename):  # or mammoth would number the lists again
                words.writestr(part.filename, xml)
    result = cast("Any", mammoth).convert_to_html(
        copy, style_map=_STYLES, include_embedded_style_map=False, convert_image=_alt_text
    )
    body = read_markup(result.value)
    if not body.text and any(name.startswith("word/media/") for name in package.namelist()):
        raise Unreadable("holds only pictures, as a scanned document does. Run OCR on it first.")
    text = "\n\n".join(filter(None, [body.text, *dict.fromkeys(_headers_and_footers(package))]))
    return Extract(text, package_title(package) or body.title)


def _part(package: ZipFile, name: re.Pattern[str]) -> ElementTree.Element:
    """The root of the part with such a name, or an empty element if there is none."""
    found = next(filter(name.fullmatch, package.namelist()), None)
    return ElementTree.fromstring(package.read(found)) if found else ElementTree.Element("none")


def _with_defaults(styles: ElementTree.Element) -> bytes:
    """A style's type and id are optional, but mammoth raises without them."""
    for style in styles.iterfind("{*}style"):
        namespace = style.tag.removesuffix("style")
        style.attrib = {f"{namespace}type": "paragraph", f"{namespace}styleId": ""} | style.attrib
    return ElementTree.tostring(styles, "utf-8")


def _math_as_text(tag: re.Match[bytes]) -> bytes:
    """mammoth drops equations. Their runs become ordinary ones, with a sign for a fraction or an index."""
    closing, name, rest = tag.groups()
    if name in (b"r", b"t"):
        return b"<%bw:%b%b>" % (closing, name, rest)
    sign = None if closing or rest.endswith(b"/") else {b"den": b"/", b"sup": b"^", b"sub": b"_"}.get(name)
    return b"<w:r><w:t>%b</w:t></w:r>" % sign if sign else b""


def _alt_text(image: Any) -> list[Any]:
    return [cast("Any", mammoth).html.text(f" {image.alt_text} ")] if image.alt_text else []


def _headers_and_footers(package: ZipFile) -> Iterator[str]:
    """The paragraphs of the headers and footers, which mammoth leaves out."""
    for name in sorted(filter(_HEADER_OR_FOOTER.fullmatch, package.namelist()), reverse=True):
        for paragraph in ElementTree.fromstring(package.read(name)).iterfind(".//{*}p"):
            parts = (part for part in paragraph.iterfind(".//{*}r/*") if part.tag.endswith(("}t", "}tab")))
            yield "".join(part.text or " " for part in parts).strip()
