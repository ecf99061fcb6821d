"""The cells of a table: what a reader can say about one, and what kind of value it holds."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

Row = list[str]


class Spanned(str):
    """The text of a merged cell, in its columns after the first."""


class Header(str):
    """The text of a cell that the file sets apart, as a header cell or in bold."""


class Kind(Enum):
    """What a cell holds."""

    NOTHING = auto()  # an empty cell, or a lone sign such as "$"
    MISSING = auto()  # what stands in for a value: a dash, "n/a"
    YEAR = auto()
    DATE = auto()
    NUMBER = auto()
    QUANTITY = auto()  # a number with a unit: "4 - 20 years"
    OTHER_VALUE = auto()  # an address, a truth value or a formula
    WORDS = auto()


VALUES = frozenset(Kind) - {Kind.NOTHING, Kind.MISSING, Kind.WORDS}
CURRENCY = re.compile(r"(?:US|[ACR])?[$€£¥₹]")
CLOSER = re.compile(r"\)?%|%?\)")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_KINDS = re.compile(
    "|".join(
        f"(?P<{kind.name}>{pattern})"
        for kind, pattern in {
            Kind.NOTHING: f"|{CURRENCY.pattern}|{CLOSER.pattern}",
            Kind.MISSING: r"[-–—−?*.…]+|n[/.]?[am]\.?|nan|null|nil|none|tb[acd]|unknown|pending|various|indefinite"
            r"|#[a-z/0]+[!?]?",
            Kind.YEAR: r"(?:19|20)\d\d",
            Kind.DATE: r"\d{4}[-/]\d\d(?:[-/]\d\d)?(?:[ t]\d\d:[\d:.+z-]+)?|\d\d?[./-]\d\d?[./-](?:\d\d){1,2}"
            rf"|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?, )?(?:\d\d){{1,2}}",
            Kind.NUMBER: r"[-+−–(<>~]{0,2}[$€£¥₹]? ?[-(]?\.?\d[\d.,:/'’\-– ]*+(?:e[-+]?\d+)?[%$€£¥₹) ]*+",
            Kind.QUANTITY: r"(?:[-+−(<>~$€£¥₹]{0,2}|(?-i:[A-Z]{3} ))\d[\d.,'\-– ]*+(?:to [\d.,]+ )?(?:[^\d\s]{1,12})?",
            Kind.OTHER_VALUE: r"https?://\S+|[^\s@]++@[^\s@.]++\.\S+|true|false|yes|=\S.*|[☐☒☑✓✔✗]",
        }.items()
    ),
    re.I,
)


def kind_of(cell: str) -> Kind:
    return _kind_of(cell) if len(cell) < 500 else Kind.WORDS


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> Kind:
    found = _KINDS.fullmatch(cell)
    return Kind[found.lastgroup] if found and found.lastgroup else Kind.WORDS


def filled(row: Row) -> dict[int, str]:
    """The cells that have text of their own, by column."""
    return {column: cell for column, cell in enumerate(row) if cell and type(cell) is not Spanned}


def at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def is_marked(row: Row) -> bool:
    """Whether the file sets the whole row apart."""
    return all(type(cell) is Header for cell in filled(row).values())
