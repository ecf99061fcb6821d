"""Token estimates without a tokenizer, and cutting text to a size.

Prose takes one token per four characters, but a hash or Chinese nearly one per character. So the estimate weighs each
byte by its class, and adds weight for sequences that tokenizers split finely. It errs a little high.
"""

from __future__ import annotations

import json
import math
import string
from collections.abc import Callable, Sequence
from functools import lru_cache

from ..records import AssistantMessage, Attachment, RunItem, ToolSpec

PROSE_CHARS_PER_TOKEN = 3
"""Ordinary text is estimated at no more than a token for this many characters."""
MAX_CHARS_PER_TOKEN = 8
MAX_TOKENS_PER_CHAR = 4
MESSAGE_TOKENS = 5
CALL_TOKENS = 12
"""The framing of a call, and again of its result: an id and a few markers."""
PIXELS_PER_TOKEN = 750
"""Anthropic's figure. Most other models take fewer tokens for an image."""
_SLICE_CHARS = 1 << 17

_CLASSES = {
    b"v": b"aeiouy",
    b"c": b"bcdfghklmnprstvwx",
    b"q": b"jqz",
    b"A": string.ascii_uppercase.encode(),
    b"0": string.digits.encode(),
    b".": string.punctuation.encode(),
    b" ": b" ",
    b"\n": b"\t\n\r",
    b"1": bytes([*range(9), 11, 12, *range(14, 32), 127]),
    b"2": bytes(range(0xC0, 0xE0)),  # the first bytes of UTF-8's longer characters
    b"3": bytes(range(0xE0, 0xF0)),
    b"4": bytes(range(0xF0, 0x100)),
}
_TABLE = bytes.maketrans(b"".join(_CLASSES.values()), b"".join(name * len(of) for name, of in _CLASSES.items()))
_BYTE_WEIGHT = 0.2
_EXTRA_WEIGHTS = {
    b"A": 0.35,
    b"0": 0.8,
    b"q": 1.8,
    b".": 0.6,
    b"..": -0.6,
    b"\n": 0.5,
    b"1": 0.8,
    b"2": 0.3,
    b"3": 0.9,
    b"4": 2.2,
    b"ccc": 0.9,
    b"0c": 0.9,
    b"0v": 0.9,
    b"cA": 0.9,
    b"0A": 0.9,
    b" 0": 0.8,
}
_RUNS = [(run[0], run, weight) for run, weight in _EXTRA_WEIGHTS.items()]


def text_tokens(text: str) -> int:
    total = 0.0
    for start in range(0, len(text), _SLICE_CHARS):  # in slices, so that the GIL is released in between
        classes = text[start : start + _SLICE_CHARS].encode(errors="replace").translate(_TABLE)
        total += len(classes) * _BYTE_WEIGHT
        total += sum([classes.count(run) * weight for first, run, weight in _RUNS if first in classes])
    return math.ceil(total)


def within(text: str, tokens: int) -> bool:
    """Whether `text` takes at most `tokens`, at a cost that is bounded by `tokens`."""
    if len(text) * MAX_TOKENS_PER_CHAR <= tokens:
        return True
    return len(text) <= tokens * MAX_CHARS_PER_TOKEN and text_tokens(text) <= tokens


def image_tokens(image: Attachment) -> int:
    return MESSAGE_TOKENS + text_tokens(image.label) + math.ceil(image.width * image.height / PIXELS_PER_TOKEN)


def item_tokens(item: RunItem) -> int:
    total = MESSAGE_TOKENS + text_tokens(item.content)
    if not isinstance(item, AssistantMessage):
        return total + sum(map(image_tokens, item.attachments)) + (CALL_TOKENS if item.role == "tool" else 0)
    total += sum(CALL_TOKENS + text_tokens(call.name + as_json(call.arguments)) for call in item.calls)
    if item.opaque:  # mostly ciphertext, of which a provider counts the plain form
        total += len(as_json(item.opaque.data).encode(errors="replace")) // PROSE_CHARS_PER_TOKEN
    return total


class _SameTools(tuple[ToolSpec, ...]):
    """A cache key for tools, whose schemas cannot be hashed. An agent's jobs have the very same ones."""

    def __hash__(self) -> int:
        return hash(tuple(map(id, self)))


def tools_tokens(tools: Sequence[ToolSpec]) -> int:
    return _tools_tokens(_SameTools(tools))


@lru_cache(maxsize=64)
def _tools_tokens(tools: _SameTools) -> int:
    text = "".join(f"{tool.name} {tool.description} {as_json(dict(tool.parameters))}" for tool in tools)
    return text_tokens(text) + CALL_TOKENS * len(tools)


as_json: Callable[[object], str] = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def clip(text: str, chars: int, gap: str = " [...] ") -> str:
    """Keep `chars` characters from the start and end of `text`, joined by `gap`, unless that would not shorten it."""
    if len(text) <= chars + len(gap):
        return text
    tail = chars // 4
    return text[: chars - tail] + gap + text[len(text) - tail :]


def largest(high: int, fits: Callable[[int], bool]) -> int:
    """Binary search for the largest size up to `high` that fits, to within about 3%. 0 if none does."""
    if fits(high):
        return high
    low = 0
    while high - low > 1 + low // 32:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def clip_to_tokens(text: str, tokens: int, gap: str = " [...] ") -> str:
    """As much of the start and the end of `text` as takes at most `tokens`, `gap` included."""
    high = max(0, min(len(text), tokens * MAX_CHARS_PER_TOKEN))
    return clip(text, largest(high, lambda chars: within(clip(text, chars, gap), tokens)), gap)
