"""Builds the containers of documents that no installed library writes."""

import struct
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

_END, _FREE, _SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 512


def zip_file(parts):
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def compound_file(tree):
    """An [MS-CFB] file. A dict is a storage, and bytes are a stream, of under 4,096 bytes."""
    entries, small, small_table = [], bytearray(), []

    def chain(table, size, unit):
        start, count = len(table), -(-size // unit)
        table += [*range(start + 1, start + count), _END][:count]
        return start if count else _END

    def add(name, value):
        entries.append(entry := {"name": name, "kind": 1, "right": _FREE, "child": _FREE, "start": 0, "size": 0})
        index = len(entries) - 1
        if isinstance(value, bytes):
            entry.update(kind=2, start=chain(small_table, len(value), 64), size=len(value))
            small.extend(value + bytes(-len(value) % 64))
        else:
            for child in [add(*item) for item in value.items()]:
                entries[child]["right"], entry["child"] = entry["child"], child
        return index

    def numbers(values):
        return struct.pack(f"<{len(values)}I", *values) + b"\xff" * (-4 * len(values) % _SECTOR)

    def packed(entry):
        name = f"{entry['name']}\0".encode("utf-16-le")
        links = _FREE, entry["right"], entry["child"]
        return struct.pack("<64sHBB3I36xIQ", name, len(name), entry["kind"], 1, *links, entry["start"], entry["size"])

    add("Root Entry", tree)
    table = [0xFFFFFFFD]  # the table's own sector
    entries[0].update(kind=5, start=chain(table, len(small), _SECTOR), size=len(small))
    parts = [bytes(small), numbers(small_table), b"".join(map(packed, entries))]
    small_start, directory = (chain(table, len(part), _SECTOR) for part in parts[1:])
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16) + struct.pack("<5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<10I", 0, 1, directory, 0, 4096, small_start, len(parts[1]) // _SECTOR, _END, 0, 0)
    sectors = b"".join(part + bytes(-len(part) % _SECTOR) for part in parts)
    return header.ljust(_SECTOR, b"\xff") + numbers(table) + sectors
