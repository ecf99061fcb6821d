"""Email in MIME format, read by the standard library."""

from __future__ import annotations

from base64 import b64decode
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from email import errors, message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from typing import Any, cast

from .decoding import decode
from .extract import Extract, Unreadable
from .html import read_markup
from .mail import ENCRYPTED_MAIL, attached_file, attachment, declared_text, message, plain_body

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_EXTENSIONS = {"text/html": ".html", "text/csv": ".csv", "application/json": ".json"}

# Addresses are shown as written. The parser of addresses drops what is malformed, and sometimes raises.
_REGISTRY = HeaderRegistry()
for _name in _HEADERS:
    _REGISTRY.map_to_type(_name, cast("Any", UnstructuredHeader))
_POLICY = policy.default.clone(header_factory=_REGISTRY)


def read(data: bytes) -> Extract:
    resaved = data.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE))  # by a text editor
    mail = _parse(decode(data).encode() if resaved else data)
    for part in mail.walk() if resaved else ():
        # The editor changed the encoding of 8-bit text, but not the header that names it.
        if not part.is_multipart() and not str(part.get_payload()).isascii():
            part.set_param("charset", "utf-8")
    return _message(mail) if mail.keys() else Extract(decode(data))


def read_parts(data: bytes) -> Iterator[str]:
    """The body and the attachments, without the headers."""
    return _parts(_parse(data))


def _parse(data: bytes) -> EmailMessage:
    return message_from_bytes(data.removeprefix(BOM_UTF8).lstrip(), policy=_POLICY)


def _message(mail: EmailMessage) -> Extract:
    return message({name: ", ".join(map(str, mail.get_all(name, ()))) for name in _HEADERS}, _parts(mail))


def _parts(part: EmailMessage) -> Iterator[str]:
    kind, name = part.get_content_type(), part.get_filename()
    if kind == "multipart/encrypted" or part.get_param("smime-type") == "enveloped-data":
        raise Unreadable(ENCRYPTED_MAIL)
    if kind in _SIGNATURES:
        return
    if kind in ("message/rfc822", "message/global") and part.is_multipart():
        yield attachment(name or "message", lambda: _message(_enclosed(part)))
    elif kind == "message/delivery-status":
        yield "\n".join(f"{field}: {value}" for block in _children(part) for field, value in block.items())
    elif part.is_multipart():
        yield from _alternatives(part) if kind == "multipart/alternative" else _all_parts(_children(part))
        if any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in part.defects):
            yield "[The message is cut off here.]"
    elif not name and (kind in ("text/plain", "text/html") or kind.startswith("multipart/")):
        yield read_markup(_text(part)).text if kind == "text/html" else plain_body(_text(part))
    else:
        data = _payload(part)
        is_text = kind.startswith("text/") and not data.startswith(b"{\\rtf")
        text = declared_text(data, part.get_content_charset()) if is_text else None
        yield attached_file(name or f"unnamed{_EXTENSIONS.get(kind, '')}", text.encode("utf-8-sig") if text else data)


def _children(part: EmailMessage) -> list[EmailMessage]:
    return cast("list[EmailMessage]", part.get_payload())


def _all_parts(parts: list[EmailMessage]) -> Iterator[str]:
    for part in parts:
        yield from _parts(part)


def _alternatives(part: EmailMessage) -> Iterator[str]:
    """The last version of the body that has text, as a mail program shows it, and parts such as an invitation."""
    bodies = [child for child in _children(part) if child.is_multipart() or _is_body(child)]
    yield from next(filter(any, (list(_parts(body)) for body in reversed(bodies))), ())
    yield from _all_parts([child for child in _children(part) if not child.is_multipart() and not _is_body(child)])


def _is_body(part: EmailMessage) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not part.get_filename()


def _enclosed(part: EmailMessage) -> EmailMessage:
    inner = _children(part)[0]
    if str(part.get("Content-Transfer-Encoding", "")).lower() == "base64" and not inner.keys():
        return _parse(b64decode(_payload(inner)))  # MIME forbids this, and mail programs do it
    return inner


def _payload(part: EmailMessage) -> bytes:
    return cast("bytes | None", part.get_payload(decode=True)) or b""


def _text(part: EmailMessage) -> str:
    data = _payload(part)
    return declared_text(data, part.get_content_charset(), "replace") or decode(data)
