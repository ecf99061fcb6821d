"""Tells a web page's hidden elements from those that are only folded away, such as tabs and an FAQ's answers."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_SHOWING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*+(?!none)|visibility\s*:\s*visible)", re.I)
_HIDING_CLASSES = {"d-none", "hidden", "hide", "is-hidden"}
# As in "hidden md:block" and "d-none d-lg-flex", which a wide screen shows.
_SHOWING_CLASS = re.compile(r"(:|\bd-\w\w-)(block|flex|grid|inline|table|contents)|\b(visible|show)-")
_FOLDED_WORDS = {
    *("accordion", "answer", "carousel", "collapse", "collapsed", "collapsible", "expandable", "faq", "more", "pane"),
    *("panel", "slide", "spoiler", "tab", "tabbed", "tabcontent", "tabs", "toggle"),
}
_CONTROL_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target", "href", "onclick")
_CONTROLS = "[aria-controls], [data-target], [data-bs-target], a[href^='#'], a[href^='javascript:'], [onclick]"
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|@(?:import|charset)[^;]*", re.S)
_CSS_NAME = re.compile(r"[.#][\w-]+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GENERATED_NAME = re.compile(r"(?<![^\W_])(?=[a-f]*\d)[0-9a-f]{4,}(?![^\W_])")  # a hash can spell "ad"
# A state or a topic, as in "has-sidebar" and "tag-advertising", says nothing of what the element is.
_STATES = ("category-", "has-", "no-", "tag-", "topic-", "with-")
_STATE_ENDINGS = ("-allowed", "-disabled", "-eligible", "-enabled", "-free")


def name_words(node: LexborNode) -> set[str]:
    """The words of the element's classes and id, in lower case."""
    names = (name[:100] for name in f"{node.attrs.get('class') or ''} {node.id or ''}".split())
    meant = (name for name in names if not name.startswith(_STATES) and not name.endswith(_STATE_ENDINGS))
    return {word.lower() for name in meant for word in _WORD.findall(_GENERATED_NAME.sub("", name))}


class Visibility:
    """What one page hides, by its attributes and its own style sheets."""

    def __init__(self, page: LexborHTMLParser) -> None:
        self._hiding, self._showing = _selectors(page)
        self._hiding |= {f".{name}" for name in _HIDING_CLASSES}
        self._controlled = {
            name
            for control in page.css(_CONTROLS)
            for attribute in _CONTROL_ATTRIBUTES
            for name in re.findall(r"[\w:-]+", control.attrs.get(attribute) or "")
        }

    def hides(self, node: LexborNode) -> bool:
        if node.tag == "noscript":
            return True
        if not (attributes := node.attributes):
            return False
        classes, style = attributes.get("class") or "", attributes.get("style") or ""
        names = {f"#{attributes.get('id')}", *(f".{name}" for name in classes.split())}
        shown = names & self._showing or _SHOWING_CLASS.search(classes) or _SHOWING_STYLE.search(style)
        hidden = (
            ("hidden" in attributes and attributes["hidden"] != "until-found")
            or _HIDING_STYLE.search(style)
            or (names & self._hiding and not shown)
            or (attributes.get("aria-hidden") == "true" and node.tag in ("aside", "div"))  # a `span` may be a tick
        )
        return bool(hidden) and not self._is_folded(node)

    def _is_folded(self, node: LexborNode) -> bool:
        """Whether a click would show it as a part of the content."""
        role, words = node.attrs.get("role"), name_words(node)
        if role in ("dialog", "alertdialog", "menu") or words & {"modal", "popup", "menu", "dropdown"}:
            return False
        if role in ("tabpanel", "region") or node.id in self._controlled or node.tag in ("dd", "math"):
            return True
        if words & _FOLDED_WORDS or (node.parent and name_words(node.parent) & _FOLDED_WORDS):
            return True
        if node.child and node.child.tag == "math":  # a formula's text, beside its picture
            return True
        before = node.prev
        while before is not None and not before.is_element_node:
            before = before.prev
        if before is None or node.tag == "span":
            return False
        opens = before.tag in ("button", "dt", "label") or "aria-expanded" in before.attrs or "onclick" in before.attrs
        return opens or before.text().rstrip(" \t\n+").endswith(("?", "\uff1f", "\u061f"))


def _selectors(page: LexborHTMLParser) -> tuple[set[str], set[str]]:
    """The lone classes and ids that the page's style sheets always hide, and all that some rule shows."""
    hiding, showing = set[str](), set[str]()
    for sheet in page.css("style"):
        parent = sheet.parent.tag if sheet.parent else None
        always = (sheet.attrs.get("media") or "all") in ("all", "screen") and parent != "noscript"
        opened: list[str] = []
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", _CSS_COMMENT.sub("", sheet.text())):
            if brace == "{":
                opened.append(text)
            elif opened:
                selectors = [each.strip() for each in opened.pop().split(",")]
                if _SHOWING_STYLE.search(text):
                    showing.update(_CSS_NAME.findall(" ".join(each.rpartition(" ")[2] for each in selectors)))
                elif always and not opened and _HIDING_STYLE.search(text):
                    hiding.update(filter(_CSS_NAME.fullmatch, selectors))
    return hiding, showing
