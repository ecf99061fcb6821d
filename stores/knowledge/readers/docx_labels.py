"""Writes into a Word document, as plain text, what Word draws by itself: numbers, bullets and symbols."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from .docx_numbering import LEVELS, Label, Numbering, attribute, child, integer
from .symbol_fonts import in_unicode

_ITEM_STYLE = "AirwingItem"
_LIST = "ul[type='none'] > li"
# For mammoth: lists without markers, since each item's text begins with its own.
ITEM_STYLES = "".join(
    f"p.{_ITEM_STYLE}{level} => {' > '.join([_LIST] * (level + 1))}:fresh\n" for level in range(LEVELS)
)

_HEADING_STYLE = re.compile(r"heading ?[1-6]?|title", re.I)
# mammoth would drop their text: a figure's number, a word with a reading above it, and right-to-left runs.
_WRAPPERS = ("fldSimple", "ruby", "rubyBase", "dir", "bdo")
_CHECKBOXES = ("☐", "☑", "☒", "□", "✓", "✔", "✗")


class Labeller:
    """Rewrites the parts of one document that hold text."""

    def __init__(self, numbering: Element, styles: Element) -> None:
        self._styles = {attribute(style, "styleId") or "": style for style in styles.iterfind("{*}style")}
        self._numbering = Numbering(numbering, self._styles)

    def rewrite(self, part: Element) -> None:
        self._numbering.reset()  # notes and comments are counted apart from the body
        namespace = part.tag[: part.tag.find("}") + 1]
        for element in list(_shown(part)):
            if element.tag == f"{namespace}p":
                self._label(element, namespace)
            elif element.tag == f"{namespace}r":
                self._spell_out(element, namespace)
            elif element.tag.removeprefix(namespace) in _WRAPPERS:
                element.tag = f"{namespace}smartTag"

    def _label(self, paragraph: Element, namespace: str) -> None:
        properties = child(paragraph, "pPr")
        if properties is None or any(child(properties, "rPr", mark) is not None for mark in ("del", "moveFrom")):
            return
        empty = not any(text.text for text in paragraph.iter(f"{namespace}t"))
        if empty and child(properties, "sectPr") is not None:
            return  # only a section break
        if (label := self._numbering.count(properties)) is None or (empty and label.bullet):
            return
        style = child(properties, "pStyle")
        names = attribute(style), attribute(child(self._styles.get(attribute(style) or ""), "name"))
        heading = any(_HEADING_STYLE.fullmatch(name or "") for name in names)
        if not (marker := _marker(label)) or (heading and marker == "-"):
            return
        paragraph.insert(0, run := Element(f"{namespace}r"))
        SubElement(run, f"{namespace}t").text = f"{marker} "
        if not heading:
            style = SubElement(properties, f"{namespace}pStyle") if style is None else style
            style.set(f"{namespace}val", f"{_ITEM_STYLE}{label.level}")

    def _spell_out(self, run: Element, namespace: str) -> None:
        """Turn the run's symbols, and the choice in a legacy drop-down field, into text."""
        fonts = child(run, "rPr", "rFonts")
        if fonts is None:
            fonts = child(self._styles.get(attribute(child(run, "rPr", "rStyle")) or ""), "rPr", "rFonts")
        for part in list(run):
            if part.tag == f"{namespace}t":
                part.text = in_unicode(part.text or "", attribute(fonts, "ascii"))
            elif part.tag == f"{namespace}sym" and re.fullmatch("[0-9A-Fa-f]{2,4}", attribute(part, "char") or ""):
                symbol = in_unicode(chr(int(attribute(part, "char") or "", 16)), attribute(part, "font"))
                part.tag, part.text = f"{namespace}t", symbol if symbol.isprintable() else " "
            elif (field := child(part, "ffData", "ddList")) is not None:
                chosen = integer(attribute(child(field, "result")) or attribute(child(field, "default")), 0)
                for entry in field.findall(f"{namespace}listEntry")[chosen : chosen + 1]:
                    SubElement(run, f"{namespace}t").text = attribute(entry)


def _shown(part: Element) -> Iterator[Element]:
    """The elements in order, without deleted rows, or the first of the two copies of each text box."""
    waiting = [part]
    while waiting:
        element = waiting.pop()
        deleted = element.tag.endswith("}tr") and child(element, "trPr", "del") is not None
        if not deleted and not element.tag.endswith(("}Choice", "}del", "}moveFrom", "}pPr", "}rPr")):
            yield element
            waiting.extend(reversed(element))


def _marker(label: Label) -> str:
    if not label.bullet:
        return label.text.strip()
    symbol = in_unicode(label.text, label.font)
    return symbol if symbol in _CHECKBOXES else "-"
