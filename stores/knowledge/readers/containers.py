"""Tells what a zip archive or a compound file holds by its parts, whatever its name, and runs that reader."""

from __future__ import annotations

from io import BytesIO
from typing import Any, cast
from zipfile import ZipFile

from .decoding import fix_newlines
from .extract import ENCRYPTED, Extract, Unreadable
from .helper import resolve

_ZIP_PARTS = {
    "word/document": "docx.read",
    "xl/workbook.bin": "calamine.read_package",
    "xl/workbook": "xlsx.read",
    "ppt/presentation": "pptx.read",
    "META-INF/container.xml": "epub.read",
}
_OPEN_DOCUMENT_TYPES = {
    b"application/vnd.oasis.opendocument.text": "opendocument.read_text",
    b"application/vnd.oasis.opendocument.spreadsheet": "calamine.read_ods",
    b"application/vnd.oasis.opendocument.presentation": "opendocument.read_slides",
}
_PAGED = ("pptx.read", "opendocument.read_slides")
_OLD_FORMATS = {"worddocument": ("Word", ".docx"), "powerpoint document": ("PowerPoint", ".pptx")}


def read_zip(data: bytes) -> Extract:
    reader = _zip_reader(ZipFile(BytesIO(data)))
    extract: Extract = resolve(reader)(data)
    pages = extract.text.split("\f") if reader in _PAGED else [extract.text]
    return Extract("\f".join(map(fix_newlines, pages)), extract.title)


def _zip_reader(package: ZipFile) -> str:
    if any(part.flag_bits & 1 for part in package.infolist()):
        raise Unreadable(ENCRYPTED)
    names = [name.replace("\\", "/") for name in package.namelist()]
    for prefix, reader in _ZIP_PARTS.items():
        if any(name.startswith(prefix) and name.endswith((".xml", ".bin")) for name in names):
            return reader
    if "mimetype" in names:
        with package.open("mimetype") as part:
            stated = part.read(100)
        for prefix, reader in _OPEN_DOCUMENT_TYPES.items():
            if stated.startswith(prefix):
                return reader
    raise Unreadable("is binary: a zip archive, and no document that can be read. Unpack it, or save it as PDF.")


def read_compound(data: bytes) -> Extract:
    """Read a file in the container of Office 97-2003, which Outlook and all encrypted Office files use too."""
    import olefile  # pyright: ignore[reportMissingTypeStubs]

    with cast("Any", olefile).OleFileIO(BytesIO(data)) as compound:
        entries = {entry.name.lower() for entry in compound.root.kids}
        workbook = next((compound.openstream(name).read(64) for name in ("workbook", "book") if name in entries), b"")
    if not entries.isdisjoint(("encryptedpackage", "\tdrmcontent")) or _has_password(workbook):
        raise Unreadable(ENCRYPTED)
    if "__properties_version1.0" in entries:
        return resolve("msg.read")(data)
    if workbook:
        return resolve("calamine.read_xls")(data)
    for entry, (program, extension) in _OLD_FORMATS.items():
        if entry in entries:
            raise Unreadable(f"is in the binary format of {program} 97-2003. Save it as {extension} or PDF.")
    raise Unreadable("is corrupt, or in a binary Office format that cannot be read. Save it as PDF.")


def _has_password(workbook: bytes) -> bool:
    """Whether FilePass follows the first record, or WriteProtect after it. calamine says only "unknown format"."""
    rest = workbook[4 + int.from_bytes(workbook[2:4], "little") :]
    return rest.removeprefix(b"\x86\0\0\0").startswith(b"\x2f\0")
