"""Finding the citations in an answer, in the forms that models write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, cast

from ...context.log.passages import MARKER_START, Passages
from ...records import Citation

MAX_CITATIONS = 100
_QUOTE_CHARS = 16

_NUMBERS = r"\^?(\d{1,7})(?: ?[-–—] ?\^?(\d{1,7}))?"
_ITEM = re.compile(_NUMBERS)
_LIST = rf" ?{_NUMBERS}(?:(?: ?[,;，、] ?(?:and )?| and | & ){_NUMBERS}){{0,99}} ?"
_MARKER = rf"\\?\[{_LIST}\\?\]|［{_LIST}］|【{_LIST}(?:†[^】\n]{{0,80}})?】"
# Code is matched too, so that the search passes over it.
_TOKEN = re.compile(
    rf"""
      ^[ \t]{{0,12}}(?P<fence>`{{3,}}+|~{{3,}}+)[^\n`]*+\n (?s:.*?) (?:^[ \t]{{0,12}}(?P=fence)|\Z)
    | (?<!`)(?P<ticks>`{{1,3}}+)(?!`) [^\n]{{1,500}}? (?P=ticks)
    | (?P<marker>(?-x:{_MARKER}))
    """,
    re.VERBOSE | re.MULTILINE,
)
_ZERO = re.compile(r"(?<!\d)0+(?!\d)")  # no passage has that number, so [0, 1] is an interval or a list
_WORD_BEFORE = re.compile(r"[A-Za-z0-9_.]{1,64}\Z")
_NAME_IN_CODE = re.compile(r"_|[a-z][A-Z]|[A-Za-z]\.[A-Za-z]|\A[a-z]\Z")
_CODE_BEFORE = re.compile(r"(?:= ?|\w\()\Z")
_CODE_AFTER = re.compile(r"\.[a-z_]|\[[\"'a-z]| ?[-+*/]?=")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def citations_in(output: object, passages: Passages) -> tuple[Citation, ...]:
    """The passages that an output cites, in the order of their first mention. Blocks."""
    own_markers = cache(lambda: _markers_in(passages.with_markers()))  # most answers cite nothing
    found: dict[int, Citation] = {}
    for text in _texts(output):
        for marker in _markers(text):
            quoted_from = own_markers().get(_with_lead(marker))
            for number in _numbers(marker):
                if number in found or (quoted_from and number not in quoted_from):
                    continue
                if passage := passages.get(number):
                    found[number] = passage
                if len(found) == MAX_CITATIONS:
                    return tuple(found.values())
    return tuple(found.values())


def renumber(answer: str, numbers: dict[int, int]) -> str:
    """A child's answer with its parent's numbers. Blocks.

    Brackets with a number that cites nothing may be data. They become round, and keep all their numbers.
    """
    parts: list[str] = []
    done = 0
    for marker in _markers(answer):
        cited = list(_numbers(marker))
        known = dict.fromkeys(map(numbers.get, cited)) if all(number in numbers for number in cited) else ()
        inside = marker[0].strip("\\[]［］【】")
        parts += answer[done : marker.start()], "".join(f"[{number}]" for number in known) or f"({inside})"
        done = marker.end()
    return "".join(parts) + answer[done:]


def _texts(output: object) -> Iterator[str]:
    if isinstance(output, str):
        yield output
    elif isinstance(output, dict | list):
        for item in cast("Any", output.values() if isinstance(output, dict) else output):
            yield from _texts(item)


def _markers(text: str) -> Iterator[re.Match[str]]:
    """In JSON only the strings are searched, since its lists of numbers are data."""
    if not MARKER_START.search(text):  # as in most passages, and far quicker to find out
        return
    spans = (string.span() for string in _JSON_STRING.finditer(text)) if _is_json(text) else [(0, len(text))]
    for start, stop in spans:
        index_end = -1
        for token in _TOKEN.finditer(text, start, stop):
            if not token["marker"]:
                continue
            if token.start() == index_end or _is_index(token):
                index_end = token.end()  # as the first half of grid[0][1]
            elif not _ZERO.search(token[0].partition("†")[0]):
                yield token


def _is_json(text: str) -> bool:
    if not re.match(r'\s*(?:\{|\[\s*[{\["])', text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_index(marker: re.Match[str]) -> bool:
    """Whether brackets outside a code span look like code all the same: `row_ids[1]`, `x[1]`, `items[1] = 2`, `a[0]`.

    A plain word before them proves nothing, since many models write "in five days[1]".
    """
    text, start = marker.string, marker.start()
    if text[start] != "[" or text[start + 1] == "^":
        return False
    word = _WORD_BEFORE.search(text, max(0, start - 64), start)
    if not word or word[0].endswith("."):
        return False
    before = _CODE_BEFORE.search(text, max(0, word.start() - 2), word.start())
    after = _CODE_AFTER.match(text, marker.end())
    return bool(before or after or marker[0] == "[0]" or _NAME_IN_CODE.search(word[0]))


def _numbers(marker: re.Match[str]) -> Iterator[int]:
    for first, last in _ITEM.findall(marker[0].partition("†")[0]):
        if int(last or first) - int(first) < MAX_CITATIONS:  # a wider range is one of years or prices
            yield from range(int(first), int(last or first) + 1)


def _markers_in(passages: Sequence[Citation]) -> dict[str, set[int]]:
    """The passages that have each footnote mark. An answer that quotes a document's own mark cites nothing by it."""
    holders: dict[str, set[int]] = {}
    for passage in passages:
        for marker in _markers(passage.text):
            if marker.start():
                holders.setdefault(_with_lead(marker), set()).add(passage.number)
    return holders


def _with_lead(marker: re.Match[str]) -> str:
    return marker.string[max(0, marker.start() - _QUOTE_CHARS) : marker.end()]
