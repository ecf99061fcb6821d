"""Word's automatic numbering. A file stores only the rules, so the numbers are counted as Word counts them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from string import ascii_lowercase
from xml.etree.ElementTree import Element

LEVELS = 9
_MAX_NUMBER = 32_767  # Word's own limit on a start value
_MAX_LABEL_CHARS = 255
_MAX_STYLE_DEPTH = 20

_ROMAN = tuple(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)
_ALPHABETS = {
    "lowerLetter": ascii_lowercase,
    "upperLetter": ascii_lowercase.upper(),
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
}
_HAN_COUNTING = ("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand")


@dataclass(frozen=True, slots=True)
class Label:
    """What stands before a paragraph of a list: a number such as "4.2", or a bullet in its font."""

    text: str
    level: int
    bullet: bool
    font: str | None


@dataclass(frozen=True, slots=True)
class _Level:
    """The rules of one level of a list."""

    start: int
    format: str
    pattern: str  # such as "%1.%2"
    restart_after: int  # it restarts after a paragraph of any level before this one
    legal: bool  # shows every level in digits
    style: str | None
    font: str | None


@dataclass(frozen=True, slots=True)
class _List:
    """A `w:num`. All that have the same definition share one count, which is how a list resumes."""

    definition: str
    levels: dict[int, _Level]
    restarts: frozenset[int]  # the levels that start afresh where this list first uses them


def attribute(element: Element | None, name: str = "val") -> str | None:
    """An attribute in the element's own namespace, which differs in Strict files."""
    return None if element is None else element.get(element.tag[: element.tag.find("}") + 1] + name)


def child(element: Element | None, *names: str) -> Element | None:
    for name in names:
        element = None if element is None else element.find(element.tag[: element.tag.find("}") + 1] + name)
    return element


def integer(text: str | None, default: int) -> int:
    return min(int(text), _MAX_NUMBER) if text and re.fullmatch("[0-9]{1,9}", text) else default


class Numbering:
    """The lists of a document, and how far each has counted."""

    def __init__(self, numbering: Element, styles: dict[str, Element]) -> None:
        self._styles = styles
        self._counts: dict[str, dict[int, int]] = {}
        self._used = set[tuple[str, int]]()
        definitions = {attribute(each, "abstractNumId"): each for each in numbering.iterfind("{*}abstractNum")}
        lists = {attribute(each, "numId"): each for each in numbering.iterfind("{*}num")}
        levels = {
            key: dict(_level(each, attribute(each, "ilvl")) for each in definition.iterfind("{*}lvl"))
            for key, definition in definitions.items()
        }
        self._lists: dict[str | None, _List] = {}
        for key, element in lists.items():
            definition = attribute(child(element, "abstractNumId"))
            if style := attribute(child(definitions.get(definition), "numStyleLink")):
                linked = lists.get(attribute(child(styles.get(style), "pPr", "numPr", "numId")))
                definition = attribute(child(linked, "abstractNumId"))
            if definition is not None and definition in levels:
                self._lists[key] = _list(element, definition, dict(levels[definition]))

    def reset(self) -> None:
        self._counts.clear()
        self._used.clear()

    def count(self, properties: Element | None) -> Label | None:
        """Count the next paragraph, given its `w:pPr`, and return its label if it has one."""
        key, index = self._place(properties)
        if key is None or key not in self._lists or index not in self._lists[key].levels:
            return None
        numbered = self._lists[key]
        levels, level = numbered.levels, numbered.levels[index]
        counts = self._counts.setdefault(numbered.definition, {})
        if index in numbered.restarts and (key, index) not in self._used:
            counts.pop(index, None)
        self._used.add((key, index))
        counts[index] = counts[index] + 1 if index in counts else level.start
        for other, rules in levels.items():
            if other < index:
                counts.setdefault(other, rules.start)  # a level that was skipped counts as used
            elif other > index and index < rules.restart_after:
                counts.pop(other, None)

        def number(found: re.Match[str]) -> str:
            if (shown := int(found[1]) - 1) not in levels:
                return ""
            style = levels[shown].format
            return _format(counts.get(shown, levels[shown].start), "" if level.legal and "Zero" not in style else style)

        text = re.sub("%([1-9])", number, level.pattern)[:_MAX_LABEL_CHARS]
        return Label(text, index, level.format == "bullet", level.font)

    def _place(self, properties: Element | None) -> tuple[str | None, int]:
        """The paragraph's list and level. Either can come from its style, or from a style that that is based on."""
        key = attribute(child(properties, "numPr", "numId"))
        index = attribute(child(properties, "numPr", "ilvl"))
        name, names = attribute(child(properties, "pStyle")), list[str]()
        while name is not None and name in self._styles and len(names) < _MAX_STYLE_DEPTH:
            names.append(name)
            key = key or attribute(child(self._styles[name], "pPr", "numPr", "numId"))
            index = index or attribute(child(self._styles[name], "pPr", "numPr", "ilvl"))
            name = attribute(child(self._styles[name], "basedOn"))
        if key in self._lists and child(properties, "numPr", "ilvl") is None:
            linked = {level.style: at for at, level in self._lists[key].levels.items()}
            if style := next((name for name in names if name in linked), None):
                return key, linked[style]
        return key, integer(index, 0)


def _level(element: Element, place: str | None) -> tuple[int, _Level]:
    index = min(integer(place, 0), LEVELS - 1)
    # A custom format has an ordinary one beside it, for older versions of Word.
    formats = [attribute(each) for each in element.iterfind(".//{*}numFmt")]
    legal = child(element, "isLgl")
    return index, _Level(
        start=integer(attribute(child(element, "start")), 0),
        format=(formats[-1] if formats else None) or "decimal",
        pattern=(attribute(child(element, "lvlText")) or "")[:_MAX_LABEL_CHARS],
        restart_after=integer(attribute(child(element, "lvlRestart")), index),
        legal=legal is not None and attribute(legal) not in ("0", "false", "off"),
        style=attribute(child(element, "pStyle")),
        font=attribute(child(element, "rPr", "rFonts"), "ascii"),
    )


def _list(element: Element, definition: str, levels: dict[int, _Level]) -> _List:
    restarts = set[int]()
    for override in element.iterfind("{*}lvlOverride"):
        if (rules := child(override, "lvl")) is not None:
            levels.update([_level(rules, attribute(override, "ilvl"))])
        index, start = integer(attribute(override, "ilvl"), 0), child(override, "startOverride")
        if start is not None and index in levels:
            levels[index] = replace(levels[index], start=integer(attribute(start), 0))
            restarts.add(index)
    return _List(definition, levels, frozenset(restarts))


def _format(number: int, style: str) -> str:
    """The number in one of Word's formats. Those that are not known here come out as digits."""
    if style in ("none", "bullet"):
        return ""
    if style == "decimalZero":
        return f"{number:02}"
    if style == "ordinal":
        suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number}{suffix}"
    if style in _ALPHABETS and 0 < number <= 780:
        repeats, letter = divmod(number - 1, len(_ALPHABETS[style]))
        return _ALPHABETS[style][letter] * (repeats + 1)  # after z come aa and bb
    if style in ("lowerRoman", "upperRoman") and number > 0:
        numeral = ""
        for value, letters in _ROMAN:
            repeats, number = divmod(number, value)
            numeral += letters * repeats
        return numeral.upper() if style == "upperRoman" else numeral
    if style.startswith("decimalEnclosedCircle") and 0 < number <= 20:
        return chr(ord("①") + number - 1)
    if style in _HAN_COUNTING and 0 < number < 100:
        tens, units = divmod(number, 10)
        digits = ["", *"一二三四五六七八九"]
        return (digits[tens] if tens > 1 else "") + ("十" if tens else "") + digits[units]
    return str(number)
