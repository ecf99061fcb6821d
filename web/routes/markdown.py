"""Markdown as markdown-it-py's tokens. The console builds elements from them, so no markup is ever sent or parsed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pydantic import Field

from ...records import InvalidInput
from ...records.codec import clean_text
from ..callers import needs
from .common import Body

MAX_TEXTS = 100
MAX_CHARS = 100_000
"""Of all the texts of a request together."""
MAX_TOKENS = 50_000
MAX_DEPTH = 24
MAX_CPU_SECONDS = 1.5
"""For one request. Ordinary text takes a fraction of it, but a run of brackets is slow to parse."""
WRAPPED_LINE_CHARS = 60

Nodes = list[dict[str, Any] | str]

router = APIRouter()


class Texts(Body):
    """Markdown to parse."""

    texts: Annotated[list[str], Field(max_length=MAX_TEXTS)]
    """Up to 100,000 characters in all."""


@dataclass(frozen=True)
class Parsed:
    """For each text its blocks, or null if it has over 50,000 tokens, is nested over 24 deep, or took too long.

    A node is a string, or has markdown-it's `type`, `tag` and `attrs`, with `children` or `content`. A block has the
    `line` at which it begins, from 0.
    """

    items: list[Nodes | None]


class _TooComplex(Exception):
    """A text is past the limit on tokens, on nesting or on time."""


def _check_budget(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. It stops the parser early: a few kB of tables can make millions of empty cells."""
    if len(state.tokens) > MAX_TOKENS or time.thread_time() > state.env["deadline"]:
        raise _TooComplex
    return False


# Without references, a list of sources such as "[1]: refunds.md" stays in sight, and each block can be parsed alone.
# The parser silently drops what is nested past `maxNesting`, so that lies beyond the depth at which a text is refused.
_PARSER = MarkdownIt("js-default", {"html": False, "maxNesting": MAX_DEPTH + 2}).disable("reference")
_PARSER.block.ruler.before("table", "budget", _check_budget, {"alt": ["blockquote"]})  # so also at each row of a table
_PARSER.inline.ruler.before("text", "budget", _check_budget)


@router.post("/markdown", openapi_extra=needs("read"))
async def parse_markdown(body: Texts) -> Parsed:
    """CommonMark with tables and strikethrough. Raw HTML stays text, and the lines of wrapped prose are joined."""
    if (size := sum(map(len, body.texts))) > MAX_CHARS:
        raise InvalidInput(f"The texts have {size:,} characters in all, and the limit is {MAX_CHARS:,}.")
    return Parsed(await asyncio.to_thread(_parse_all, body.texts))


def _parse_all(texts: Sequence[str]) -> list[Nodes | None]:
    deadline = time.thread_time() + MAX_CPU_SECONDS
    return [_parse(clean_text(text), deadline) for text in texts]


def _parse(text: str, deadline: float) -> Nodes | None:
    try:
        tokens = _PARSER.parse(text, {"deadline": deadline})
        if sum(1 + len(token.children or ()) for token in tokens) > MAX_TOKENS:
            raise _TooComplex
        return _nested(tokens, 0)
    except _TooComplex:
        return None


def _nested(tokens: Sequence[Token], depth: int) -> Nodes:
    """Each pair of an opening and a closing token becomes a node with children."""
    levels: list[Nodes] = [[]]
    for token in tokens:
        if depth + len(levels) > MAX_DEPTH:
            raise _TooComplex
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.nesting < 0:
            levels.pop()
        elif token.type == "inline":
            levels[-1] += _nested(_unwrapped(token.children or ()), depth + len(levels) - 1)
        elif token.type == "text":
            levels[-1].append(token.content)
        else:
            levels[-1].append(node := _node(token))
            if token.nesting:
                levels.append(node.setdefault("children", []))
    return levels[0]


def _unwrapped(tokens: Sequence[Token]) -> list[Token]:
    """Joins the lines of wrapped prose. A break stays after a short line, as in an address, and before a bold label."""
    result, width = list(tokens), 0
    for place, token in enumerate(tokens):
        width += len(token.content) + len(token.markup) + len(str(token.attrs.get("href", "")))
        if token.type == "softbreak" and width >= WRAPPED_LINE_CHARS:
            following = next((each for each in tokens[place + 1 : place + 3] if each.content or each.markup), token)
            if following.type != "strong_open":
                result[place] = Token("text", "", 0, content=" ")
        width = 0 if token.tag == "br" else width
    return result


def _node(token: Token) -> dict[str, Any]:
    node: dict[str, Any] = {"type": token.type.removesuffix("_open"), "tag": token.tag}
    node |= {name: value for name in ("attrs", "content", "info") if (value := getattr(token, name))}
    return node | {"line": token.map[0]} if token.map and not token.level else node
