"""Converts text in the fonts Symbol, Wingdings and Webdings to Unicode, with mammoth's tables."""

from __future__ import annotations

import re

from mammoth.docx import dingbats  # pyright: ignore[reportMissingTypeStubs]

PRIVATE_SYMBOL = re.compile("[\uf020-\uf0ff]")

_DECORATION = re.compile(r"^[A-Z]{6}\+| |MT$|-Regular$")  # a PDF names them "ABCDEF+SymbolMT" and "Wingdings2"
_DINGBATS = dingbats.dingbats
_SYMBOL_FONTS = {font.replace(" ", "").casefold(): font for font, _ in _DINGBATS}
# The symbol fonts have many boxes and ticks, most of them rare in Unicode. These are the ones that a reader knows.
_PLAIN_SYMBOLS = {
    (font, code): symbol
    for font, symbol, codes in (
        ("Wingdings", "☐", b"\x6f\x70\x71\x72\xa8"),
        ("Wingdings", "☒", b"\x78\xfd"),
        ("Wingdings", "☑", b"\xfe"),
        ("Wingdings", "✓", b"\xfc"),
        ("Wingdings", "✗", b"\xfb"),
        ("Wingdings 2", "☐", b"\x2a\xa3"),
        ("Wingdings 2", "☒", b"\x51\x53\x54"),
        ("Wingdings 2", "☑", b"\x52"),
        ("Wingdings 2", "✓", b"\x50"),
        ("Wingdings 2", "✗", b"\x4f"),
    )
    for code in codes
}


def in_unicode(text: str, font: str | None) -> str:
    """A symbol font puts its pictures in the places of letters, or in the private area from U+F000."""
    if (font := _SYMBOL_FONTS.get(_DECORATION.sub("", font or "").casefold())) is None:
        return text
    codes = ((font, ord(char) - 0xF000 if "\uf000" <= char <= "\uf0ff" else ord(char)) for char in text)
    return "".join(
        _PLAIN_SYMBOLS.get(code) or chr(_DINGBATS.get(code, ord(char))) for code, char in zip(codes, text, strict=True)
    )
