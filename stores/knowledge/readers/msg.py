"""Outlook messages, read by python-oxmsg."""

# pyright: reportMissingTypeStubs=false
from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.utils import format_datetime
from functools import partial
from io import BytesIO
from typing import Any, cast

import compressed_rtf
import olefile
from oxmsg import Message
from oxmsg.domain.encodings import encoding_from_codepage
from oxmsg.domain.model import UnrecognizedCodePageError, UnsupportedEncodingError
from oxmsg.recipient import Recipient
from oxmsg.storage import Storage

from . import eml, rtf
from .decoding import decode, detect
from .extract import Extract, Unreadable
from .html import read_markup
from .mail import ENCRYPTED_MAIL, attached_file, attachment, declared_text, message, plain_body

# Property ids, from [MS-OXPROPS].
_SUBJECT, _BODY, _RTF_BODY, _HTML_BODY, _ATTACHED_DATA = 0x0037, 0x1000, 0x1009, 0x1013, 0x3701
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE, _RECIPIENT_TYPE, _DISPLAY_NAME = 0x3FFD, 0x3FDE, 0x0C15, 0x3001
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0C1A, 0x0042), (0x5D01, 0x0C1F)
_RECIPIENT_ADDRESSES, _FILE_NAMES = (0x39FE, 0x3003), (0x3707, 0x3704, _DISPLAY_NAME)
_UNICODE, _EIGHT_BIT, _BINARY = 0x001F, 0x001E, 0x0102
_RECIPIENT_HEADERS = {1: "To", 2: "Cc", 3: "Bcc"}
_EMBEDDED = "__substg1.0_3701000D"
_PROPERTIES = "__properties_version1.0"


def read(data: bytes) -> Extract:
    with cast("Any", olefile).OleFileIO(BytesIO(data)) as compound:
        return _Mail(cast("Any", Storage).from_ole(compound)).read()


class _Mail:
    """One message. It decodes its own strings: python-oxmsg takes those of an unnamed code page for Latin-9."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._mail = Message(storage)
        streams = (stream for part in (storage, *storage.storages) for stream in part.streams)
        sample = b"\n".join(stream.bytes_.rstrip(b"\0") for stream in streams if stream.name.endswith("001E"))
        named = map(self._code_page, (_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE))
        self._encoding = next((one for one in named if declared_text(sample, one)), None) or detect(sample)["encoding"]

    def read(self) -> Extract:
        kind = self._mail.message_class.lower().rstrip("\0")
        if kind == "ipm.note.smime" or kind.startswith("ipm.note.rpmsg"):
            raise Unreadable(ENCRYPTED_MAIL)
        headers = {"From": self._address(self._storage, _SENDER_NAMES, _SENDER_ADDRESSES) or self._mail.sender or ""}
        recipients: dict[int, list[str]] = {}
        for part in self._storage.iter_recipient_storages():
            number = (Recipient(part).properties.int_prop_value(_RECIPIENT_TYPE) or 1) & 3
            recipients.setdefault(number, []).append(self._address(part, (_DISPLAY_NAME,), _RECIPIENT_ADDRESSES))
        headers |= {name: ", ".join(recipients.get(number, ())) for number, name in _RECIPIENT_HEADERS.items()}
        sent = self._mail.sent_date
        headers |= {"Date": format_datetime(sent) if sent else "", "Subject": self._text(self._storage, _SUBJECT)}
        attachments = list(self._storage.iter_attachment_storages())
        if "multipartsigned" in kind and attachments:  # the whole message is its one attachment
            return message(headers, eml.read_parts(_stream(attachments[0], _ATTACHED_DATA, _BINARY)))
        return message(headers, [next(filter(None, self._bodies()), ""), *map(self._attachment, attachments)])

    def _code_page(self, number: int) -> str | None:
        with suppress(UnrecognizedCodePageError, UnsupportedEncodingError):
            return encoding_from_codepage(self._mail.properties.int_prop_value(number) or -1)
        return None

    def _text(self, storage: Storage, *numbers: int) -> str:
        """The first of these properties that has a value."""
        for number in numbers:
            wide, narrow = _stream(storage, number, _UNICODE), _stream(storage, number, _EIGHT_BIT)
            text = wide.decode("utf-16-le", "replace") or declared_text(narrow, self._encoding)
            if text := (text or narrow.decode(errors="replace")).rstrip("\0"):
                return text
        return ""

    def _address(self, storage: Storage, names: tuple[int, ...], addresses: tuple[int, ...]) -> str:
        """The name and the address. An Exchange directory path in place of the address is left out."""
        name, address = self._text(storage, *names).strip("' "), self._text(storage, *addresses)
        is_mailbox = "@" in address and not address.startswith("/")
        return f"{name} <{address}>" if name and is_mailbox and name != address else name or address

    def _bodies(self) -> Iterator[str]:
        """The body in each form that the message may have, the richest first."""
        markup = _stream(self._storage, _HTML_BODY, _BINARY).rstrip(b"\0")
        text = declared_text(markup, self._code_page(_INTERNET_CODE_PAGE)) or decode(markup)
        yield read_markup(text or self._text(self._storage, _HTML_BODY)).text
        yield plain_body(self._text(self._storage, _BODY))
        if compressed := _stream(self._storage, _RTF_BODY, _BINARY):
            yield rtf.read(cast("Any", compressed_rtf).decompress(compressed)).text

    def _attachment(self, part: Storage) -> str:
        name = self._text(part, *_FILE_NAMES) or "unnamed"
        if inner := next((inner for inner in part.storages if inner.name == _EMBEDDED), None):
            return attachment(name, partial(_embedded, inner))
        return attached_file(name, _stream(part, _ATTACHED_DATA, _BINARY))


def _stream(storage: Storage, number: int, kind: int) -> bytes:
    with suppress(KeyError):
        return storage.property_stream_bytes(number, kind)
    return b""


def _embedded(storage: Storage) -> Extract:
    if not any(stream.name == _PROPERTIES for stream in storage.streams):
        raise Unreadable("is an embedded object that cannot be read.")
    # python-oxmsg expects the header of a top-level message, which is 8 bytes longer.
    streams = (
        replace(one, bytes_=bytes(8) + one.bytes_) if one.name == _PROPERTIES else one for one in storage.streams
    )
    return _Mail(replace(storage, streams=tuple(streams))).read()
