"""HTML as Markdown-like text: what a reader of the page sees, with its headings, lists, code and tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from textwrap import indent

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .cells import Row, Spanned
from .decoding import decode
from .extract import Extract, Unreadable, as_prose, join, one_line
from .html_clutter import remove_clutter
from .tables import MAX_CELLS, plain_line, table_lines
from .text import markdown_title

MAX_DEPTH = 5_000
_STRUCTURED_DEPTH = 150  # deeper elements give their bare text, which needs no recursion

# `rt` is a reading above a word, which would split the phrase that the word is in.
_INVISIBLE = {"head", "script", "style", "template", "iframe", "noembed", "noframes", "rp", "rt"}
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "caption", "center", "details", "dialog", "div", "dl", "fieldset", "figcaption"),
    *("figure", "footer", "form", "header", "hr", "legend", "li", "main", "nav", "p", "section", "summary"),
    *("dt", "dd", "td", "th", "tr"),
}
_SPACED = {"button", "label", "option", "text", "textarea"}
_CJK = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_CJK_WRAP = re.compile(rf"\n(?<={_CJK}\n)[ \t]*(?={_CJK})")
_TAG = re.compile(r"<(script|style)\b.*?(?:</\1|\Z)|<(/?)([a-z][\w-]*+)(?:\s[^<>]*+)?(?<!/)>", re.I | re.S)
# Tags that close themselves, or that the next of their kind closes, add no depth.
_NEVER_NESTED = {
    *("a", "area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p", "param"),
    *("source", "td", "th", "tr", "wbr"),
}


def read(data: bytes) -> Extract:
    """A web page, without its navigation, adverts, hidden elements and link addresses."""
    page = _parse(decode(data))
    remove_clutter(page)
    for link in page.css("a[href]"):
        del link.attrs["href"]
    return _extract(page)


def read_markup(markup: str) -> Extract:
    """All the text of HTML that is no web page, such as a book's chapter or an email: nothing in it is clutter."""
    return _extract(_parse(markup))


def _parse(markup: str) -> LexborHTMLParser:
    # XHTML's empty elements, which to an HTML parser would hide the rest of the page.
    markup = re.sub(r"<(?:script|style|title|iframe|textarea)\b[^<>]*/>", "", markup, flags=re.I)
    _check_depth(markup)
    return LexborHTMLParser(markup)


def _extract(page: LexborHTMLParser) -> Extract:
    text = _blocks(page.body, 0) if page.body else ""
    title = "".join(node.text() for node in page.css("head > title")[:1])
    return Extract(text, one_line(title) or markdown_title(text))


def _check_depth(markup: str) -> None:
    """The parser's time grows with the square of the depth, so depth is counted first."""
    depth, tables = 0, list[int]()
    for found in _TAG.finditer(markup):
        closes, name = found[2], (found[3] or "").lower()
        if name in ("td", "th", "tr", "table") and tables and (closes or name != "table"):
            depth = tables[-1]  # a cell's end closes all that was left open in it
        if name and name not in _NEVER_NESTED and (depth := depth + (-1 if closes else 1)) > MAX_DEPTH:
            raise Unreadable(f"is nested more than {MAX_DEPTH:,} levels deep.")
        if name == "table" and not closes:
            tables.append(depth)
        elif name == "table":
            del tables[-1:]


def _blocks(node: LexborNode, depth: int, separator: str = "\n\n") -> str:
    """The node's content: its paragraphs, and the blocks between them."""
    blocks: list[str] = []
    words: list[str] = []

    def end_paragraph() -> None:
        blocks.append("\n".join(as_prose(line) for line in map(one_line, "".join(words).split("\n")) if line))
        words.clear()

    def walk(parent: LexborNode, depth: int) -> None:
        for child in parent.iter(include_text=True):
            tag = child.tag or ""
            if child.is_text_node:
                words.append(_CJK_WRAP.sub("", child.text_content or "").replace("\n", " ").replace("\xad", ""))
            elif tag in _INVISIBLE or not child.is_element_node:
                continue
            elif depth > _STRUCTURED_DEPTH:
                words.append(f" {child.text(separator=' ')} ")
            elif tag == "br":
                words.append("\n")
            elif tag == "img":
                words.append(f" {child.attributes.get('alt') or ''} ")
            elif tag == "input" and (child.attributes.get("type") or "").lower() == "checkbox":
                words.append(" ☒ " if "checked" in child.attributes else " ☐ ")
            elif (block := _block(child, tag, depth + 1)) is not None:
                end_paragraph()
                blocks.append(block)
            else:
                start = len(words)
                words.append(_superscript_prefix(child) if tag == "sup" else "")
                walk(child, depth + 1)
                words.append(" " if tag in _SPACED else _link_suffix(child, words[start:]) if tag == "a" else "")

    walk(node, depth)
    end_paragraph()
    return join(filter(None, blocks), separator)


def _superscript_prefix(node: LexborNode) -> str:
    """The separator between a superscript and the word before it: "10^3" and "Berlin a", but "2nd"."""
    return "^" if node.text().lstrip("-−").isdigit() else " " if node.css_first("a") else ""


def _link_suffix(link: LexborNode, words: list[str]) -> str:
    """The link's URL in brackets, if it leads to another site and its text does not show it."""
    address, label = link.attributes.get("href") or "", "".join(words).strip()
    outside = address.startswith(("http://", "https://", "mailto:"))
    return f" ({address})" if outside and label and not address.rstrip("/").endswith(label.rstrip("/")) else ""


def _block(node: LexborNode, tag: str, depth: int) -> str | None:
    """The text of a block element; None for an inline one."""
    if tag in _HEADINGS:
        heading = one_line(_blocks(node, depth)).removesuffix("¶").rstrip()
        return heading and f"{_HEADINGS[tag]} {heading}"
    if tag == "pre":
        code = "".join(_code(node)).strip("\n")
        return code and f"```\n{code}\n```"
    if tag == "blockquote":
        return indent(_blocks(node, depth), "> ")
    if tag in ("ul", "ol"):
        return join(_items(node, depth))
    if tag == "table":
        return _table(node, depth)
    return _blocks(node, depth) if tag in _BLOCKS else None


def _code(node: LexborNode) -> Iterator[str]:
    """Highlighters give each line an element of its own, with or without a line end."""
    last = "\n"
    for part in node.traverse(include_text=True):
        breaks = part.tag == "br" or (part.tag in _BLOCKS and not last.endswith("\n"))
        if text := "\n" if breaks else part.text_content:
            yield (last := text)


def _items(node: LexborNode, depth: int) -> Iterator[str]:
    children = [child for child in node.iter(include_text=True) if child.text().strip() or child.tag == "li"]
    if any(child.tag not in ("li", "ul", "ol") and not child.is_comment_node for child in children):
        yield _blocks(node, depth, "\n")
        return
    number = _number(node, "start", 1)
    for child in children:
        if child.tag != "li":
            yield indent(_block(child, child.tag or "", depth + 1) or "", "  ")
            continue
        number = _number(child, "value", number)
        marker = f"{number}. " if node.tag == "ol" else "- "
        text = _blocks(child, depth + 1, "\n")
        if text and node.attributes.get("type") == "none":  # the text begins with a marker of its own
            yield indent(text, " " * min(text.find(" ") + 1, 4)).lstrip()
        elif text:
            yield marker + indent(text, " " * len(marker)).lstrip()
        number += 1


def _number(node: LexborNode, attribute: str, default: int) -> int:
    digits = re.match(r"\s*(\d{1,9})", node.attributes.get(attribute) or "")
    return int(digits[1]) if digits else default


def _table(node: LexborNode, depth: int) -> str:
    holds_sections = node.css_first("h1, h2, h3, pre") and not node.css_first("thead")
    if holds_sections or len(node.css("table")) > 1 or node.attributes.get("role") == "presentation":
        return _blocks(node, depth)  # it lays out a page, and holds no rows of data
    cells = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in node.css("tr")]
    rows = _grid(cells, depth + 3)
    labelled_at_left = all([cell.tag for cell in row] == ["th", "td"] for row in cells if len(row) > 1)
    lines = filter(None, map(plain_line, rows)) if labelled_at_left else table_lines(rows)
    return join([*(_blocks(caption, depth + 1) for caption in node.css("caption")), join(lines)])


def _grid(rows: list[list[LexborNode]], depth: int) -> Iterator[Row]:
    """The rows, with a merged cell's text in each place that it covers."""
    row_spans: dict[int, tuple[str, int]] = {}  # column -> text, and the last row that it reaches
    size = 0
    for index, cells in enumerate(rows):
        row = {column: text for column, (text, last) in row_spans.items() if last >= index}
        column = 0
        for cell in cells:
            while column in row:
                column += 1
            text = one_line(_blocks(cell, depth))
            spanned, last = Spanned(text), index + _number(cell, "rowspan", 1) - 1
            for offset in range(min(max(_number(cell, "colspan", 1), 1), 1000)):  # the limit that browsers set
                row[column] = spanned if offset else text
                if last > index:
                    row_spans[column] = row[column], last
                column += 1
            if size + column > MAX_CELLS or column > 16_384:
                raise Unreadable(f"is too large: a table has over {MAX_CELLS:,} cells or 16,384 columns.")
        size += len(row)
        yield [row.get(column, "") for column in range(max(row, default=-1) + 1)]
