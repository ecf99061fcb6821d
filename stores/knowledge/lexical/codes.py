"""Terms for what is more than its digits and words: versions, addresses, codes, dates, times and amounts.

A code is indexed under its canonical form. Each piece by which it can be found, such as 2.14 for 2.14.0, is indexed
with `PIECE` in front. So is the whole code, which therefore always scores above a longer one that holds it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address

PIECE = "~"

_MAX_CODE_CHARS = 256
# A code with more atoms, such as a UUID, is found whole or by its words.
_MAX_ATOMS = 8
_MAX_PIECE_ATOMS = 3
_MAX_SPREAD_CHARS = 48

# A time, a number with any dots, or letters.
_ATOM = re.compile(r"\d\d?(?::\d\d){1,2}(?!\d)|\d+(?:\.\d+)*|[^\W\d_]+")
_BETWEEN_CODES = re.compile(r"[^\w.:/@+'-]|(?<!\d)/|/(?!\d)|\.\.+")
_HAS_DIGIT = re.compile(r"\d")
_VERSION_MARK = re.compile(r"(?<![^\W_])v(?=\d+\.\d)")
_EMAIL = re.compile(r"[\w.+'-]+@([\w-]+(?:\.[\w-]+)+)")
_IPV6 = re.compile(r"[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}")
_MAC = re.compile(r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}|[0-9a-f]{4}(?:\.[0-9a-f]{4}){2}")
# Each two names that follow each other in a host name, a path or a dotted name.
_NAME_PAIR = re.compile(r"(?<![\w-])(?=([a-z][\w-]*+[./][a-z][\w-]*+))")
_NUMBER = re.compile(r"\d+(?:[.,']\d+)+")
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:([.,' ])\d{3}(?:\2\d{3})*)|[1-9]\d?(?:,\d\d)+,\d{3})(?:(?!\2)[.,](\d+))?")
_DATE = re.compile(r"(?<![\d.])(?:(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d\d?)([-/.])(\d\d?)\6(\d{4}))(?!\.?\d)")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"\b({'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"\b(\d\d?)(?:st|nd|rd|th|\.)?"
_BEFORE_YEAR = re.compile(rf"(?:{_MONTH} {_DAY}|{_DAY}[ -](?:of )?{_MONTH}),?[ -]\Z", re.IGNORECASE | re.ASCII)
# An IBAN, a statute's clause, or digits in groups. It begins with a digit, which the regex engine finds quickly.
_SPREAD = re.compile(
    r"\d(?:(?P<iban>(?<=\b[A-Z]{2}\d)\d(?:[ \u00a0]?[A-Z\d]{4}){3,7}(?:[ \u00a0]?\d{1,3})?\b)"
    r"|\d{0,3}(?:\(\w{1,4}\)){1,4}(?! ?\d)|[\d .()\u00a0\u2009\u202f/-]{5,}+(?:,\d+)?|\d{2,}+)"
)
_CAPITALS_BEFORE = re.compile(r"\b[A-Z]{2,5} \Z")
_PHONE = re.compile(r"\d+(?:\D{1,3}\d{2,})+|\d{1,3}\D{1,2}\d(?:\D{1,3}\d{2,}){2,}|\d{7,}")
_ISBN = re.compile(r"(?:97[89][ -])?\d{1,5}(?:[ -]\d{1,7}){2}[ -]\d")
_CLAUSE = re.compile(r"\d+(?:\(\w+\))+")
_DIGITS = re.compile(r"\d+")
_PHONE_DIGITS = range(7, 21)
# A phone number is also written without its country or its area.
_PHONE_ENDINGS = (7, 8, 9, 10)


def token_codes(token: str, language: str) -> list[str]:
    """The terms of the codes in one token, which is in lower case and unaccented."""
    terms: list[str] = []
    for code in _BETWEEN_CODES.split(token):
        if len(code) > _MAX_CODE_CHARS:
            continue
        if "@" in code and (email := _EMAIL.match(code)):
            terms += (*whole_code(email[0]), PIECE + email[1])
        elif mac := _MAC.fullmatch(code.strip(".:")):
            terms += (*whole_code("".join(filter(str.isalnum, mac[0]))), *_code(code))
        elif code.count(":") > 1 and (address := _ipv6(code)):
            terms += whole_code(address)
        elif _HAS_DIGIT.search(code):
            terms += _code(code)
        elif "." in (name := code.strip(".:'+-@")):
            terms.append(PIECE + name)
    if ("," in token or "'" in token or "." in token) and len(token) <= _MAX_CODE_CHARS:
        for number in _NUMBER.findall(token):
            terms += _amount(number, language)
    return list(dict.fromkeys((*terms, *name_pairs(token))))


def name_pairs(token: str) -> list[str]:
    """The terms that tell `db.prod.internal` from `prod.db.internal`, for a token in lower case."""
    return [PIECE + pair for pair in _NAME_PAIR.findall(token)] if len(token) <= _MAX_CODE_CHARS else []


def spread_codes(text: str) -> Iterator[str]:
    """The terms of the codes that tokens cut apart: "(555) 010 4477", "1 250 000", "5 March 2024", "12(3)(a)"."""
    for found in _SPREAD.finditer(text):
        run, start = found[0], found.start()
        if found["iban"]:
            yield from whole_code("".join(text[start - 2 : found.end()].lower().split()))
        if text[start - 2 : start].isupper() and (capitals := _CAPITALS_BEFORE.search(text, max(start - 6, 0), start)):
            yield PIECE + capitals[0].strip().lower() + _DIGITS.findall(run)[0]
        if not 3 < len(run) <= _MAX_SPREAD_CHARS:
            continue
        run = " ".join(run.split())
        if not run.isascii():
            run = _DIGITS.sub(lambda digits: "".join(str(int(digit)) for digit in digits[0]), run)
        if _CLAUSE.fullmatch(run):
            yield from whole_code(_canonical(_ATOM.findall(run.lower())))
        elif run[:2] in ("19", "20") and run[:4].isdigit():
            yield from _named_date(run[:4], text[max(start - 24, 0) : start])
        run = run.rstrip(" .()/-")
        if " " in run:
            yield from _amount(run, "")
        run = run.partition(",")[0].replace("(0)", "")
        if len(run) >= _PHONE_DIGITS.start and any(kind.fullmatch(run) for kind in (_PHONE, _ISBN)):
            digits = "".join(_DIGITS.findall(run))
            if len(digits) in _PHONE_DIGITS and not text[start - 1 : start].isalpha() and not _is_other_number(run):
                yield from whole_code(digits := digits.lstrip("0") or "0")
                yield from (PIECE + digits[-size:] for size in _PHONE_ENDINGS if size < len(digits))


def _is_other_number(run: str) -> bool:
    """Whether these digits are a decimal, an IPv4 address or a date, in which the separators matter."""
    return run.count(".") in (1, 3) or bool(_DATE.search(run))


def whole_code(code: str) -> tuple[str, str]:
    return code, PIECE + code


def _code(code: str) -> Iterator[str]:
    atoms = [
        atom.removeprefix("0") if atom[2:3] == ":" else atom for atom in _ATOM.findall(_VERSION_MARK.sub("", code))
    ]
    if len(atoms) > 1:
        yield from whole_code(_canonical(atoms))
    for atom in atoms:
        if not atom.isalnum():
            yield from whole_code(atom)
            mark = ":" if ":" in atom else "."
            numbers = atom.split(mark, _MAX_ATOMS)
            yield from (PIECE + mark.join(numbers[:count]) for count in range(2, len(numbers)))
    if len(atoms) <= _MAX_ATOMS:
        for size in range(2, min(len(atoms), _MAX_PIECE_ATOMS + 1)):
            pieces = (_canonical(atoms[at : at + size]) for at in range(len(atoms) - size + 1))
            yield from (PIECE + piece for piece in pieces if not piece.isalpha())
    for year, _, month, day, first, _, second, last in _DATE.findall(code) if len(code) > 7 else ():
        if year:
            yield from _date(year, int(month), int(day))
        else:  # the day or the month may be first
            yield from _date(last, int(second), int(first))[1:] + _date(last, int(first), int(second))[1:]


def _canonical(atoms: list[str]) -> str:
    """Join atoms with a separator only between digits, so that AB-1234 is AB1234, but 12-34 is not 1-234."""
    code = atoms[0]
    for atom in atoms[1:]:
        code += f"-{atom}" if code[-1].isdigit() and atom[0].isdigit() else atom
    return code


def _ipv6(code: str) -> str | None:
    with suppress(ValueError):
        if found := _IPV6.fullmatch(code.partition("/")[0].rstrip(".")):
            return IPv6Address(found[0]).compressed
    return None


def _amount(number: str, language: str) -> Iterator[str]:
    """A number without its thousands separators and with a decimal point. "1.250" can be read in two ways."""
    grouped = _GROUPED.fullmatch(number)
    if grouped and not (language == "english" and grouped[2] == "." and number.count(".") == 1 and not grouped[3]):
        whole = "".join(_DIGITS.findall(grouped[1]))
        yield from whole_code(f"{whole}.{grouped[3]}" if grouped[3] else whole)
    if number.count(",") == 1 and number.replace(",", "").isdigit() and not (grouped and language == "english"):
        yield from whole_code(number.replace(",", "."))


def _date(year: str, month: int, day: int) -> tuple[str, ...]:
    return whole_code(f"{year}-{month:02}-{day:02}") if 0 < month <= 12 and 0 < day <= 31 else ()


def _named_date(year: str, before: str) -> tuple[str, ...]:
    if found := _BEFORE_YEAR.search(before):
        return _date(year, _MONTHS.index((found[1] or found[4]).lower()) + 1, int(found[2] or found[3]))
    return ()
