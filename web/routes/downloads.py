"""The response that hands over a workspace file. Its bytes and its name may come from anybody, a model included."""

from __future__ import annotations

import re
from urllib.parse import quote

from fastapi import Response

# Types that no browser runs as a page, a script or a style sheet. Any other is sent as plain bytes.
_INERT = re.compile(
    r"(?:image|audio|video)/[\w.-]+|text/(?:plain|csv|markdown|tab-separated-values)"
    r"|application/(?:pdf|json|zip|msword|vnd\.(?:openxmlformats-officedocument|oasis\.opendocument|ms-)[\w.-]+)",
    re.ASCII,
)
_MAX_NAME_CHARS = 200


def attachment(path: str, data: bytes, media_type: str) -> Response:
    """A download, which a browser saves and never opens. The gate adds `nosniff` and the content security policy."""
    kind = media_type if _INERT.fullmatch(media_type) else "application/octet-stream"
    return Response(data, headers={"Content-Type": kind, "Content-Disposition": _disposition(path)})


def _disposition(path: str) -> str:
    """By RFC 6266. Marks that reorder text are dropped, since they can disguise an extension."""
    spaced = re.sub(r"\s", " ", path.rpartition("/")[2])  # macOS puts a narrow space in a screenshot's name
    name = "".join(filter(str.isprintable, spaced))[-_MAX_NAME_CHARS:] or "file"
    fallback = re.sub(r"[^\w. ()-]", "_", name, flags=re.ASCII)
    return f"attachment; filename=\"{fallback}\"; filename*=UTF-8''{quote(name, safe='')}"
