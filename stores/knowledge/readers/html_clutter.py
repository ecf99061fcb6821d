"""Removes what surrounds a web page's content: navigation, adverts and hidden elements.

Losing content is worse than keeping clutter. So nothing is picked as "the article": an element goes only on evidence
against it, and never if it holds most of the page's prose.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .html_hidden import Visibility, name_words

_PROSE_CHARS = 80  # a block with this much text outside links is a paragraph
_ARTICLE_CHARS = 1_000  # a page with less prose may be an index or a form, whose links are its content
_SHORT_ARTICLE_CHARS = 400  # enough on a page that says it is an article
_BANNER_CHARS = 600  # an advert or a notice is no longer
_TEASER_CHARS = 400
_SERIES = 3  # so many elements alike are the items of a listing
_MAX_OPTIONS = 30
_MENU_LINK_SHARE = 0.6
_TEASER_LINK_SHARE = 0.35  # beside an article, headlines with a line of text each

_NO_TEXT = {"script", "style", "template", "iframe", "noembed", "noframes"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_CONTAINERS = {"aside", "center", "dialog", "div", "dl", "footer", "form", "header", "nav", "ol", "section", "ul"}
_BLOCKS = {*_CONTAINERS, *_HEADINGS, "article", "blockquote", "body", "dd", "li", "main", "p", "pre", "table", "td"}
_SECTIONS = {"article", "blockquote", "figure", "section"}

_NAVIGATION_ROLES = {"navigation", "search", "menu", "menubar", "toolbar"}
_MARGIN_TAGS = {"aside", "footer", "header", "dialog"}
_MARGIN_ROLES = {"banner", "complementary", "contentinfo", "dialog", "alertdialog"}
# Words in a class or an id. Content can have the same ones, such as a restaurant's menu, so none is enough by itself.
_ADVERT_WORDS = {"ad", "ads", "adsbygoogle", "advert", "adverts", "advertisement", "dfp", "outbrain", "taboola"}
_BANNER_WORDS = {
    *("advertising", "consent", "cookie", "cookies", "gdpr", "modal", "newsletter", "popup", "promo", "signup"),
    *("sponsor", "sponsored", "subscribe"),
}
_NAVIGATION_WORDS = {
    *("breadcrumb", "breadcrumbs", "footer", "masthead", "menu", "nav", "navbar", "navi", "navigation", "pager"),
    *("pagination", "popular", "recommended", "related", "share", "sharing", "sidebar", "skip", "social", "toolbar"),
    "trending",
}
_COMMENT_WORDS = {"comment", "comments", "commentlist", "disqus"}
_NOTE_WORDS = {"bibliography", "endnotes", "footnote", "footnotes", "references", "reflist"}
_NOTE_ROLES = {"doc-bibliography", "doc-endnotes", "doc-footnote", "note"}
_SIGN_UP_FIELDS = "input[type=email], input[type=password], input[type=search]"
_ARTICLE_TYPE = re.compile(r"(News)?Article\b|BlogPosting")
_THREAD_TYPE = re.compile(r"DiscussionForumPosting|QAPage|FAQPage")


@dataclass(slots=True, eq=False)
class _Box:
    """An element, and measures of the text in it, in characters."""

    node: LexborNode
    tag: str
    parent: _Box | None
    children: list[_Box] = field(default_factory=list["_Box"])
    text: int = 0
    linked: int = 0
    prose: int = 0
    prose_before: int = 0
    links: int = 0
    headlines: int = 0  # headings that are links
    paragraphs: int = 0  # its children that are a `p` of prose
    titled: bool = False  # it holds an `h1`
    tabular: bool = False  # it holds code, or a table with a header

    @property
    def unlinked(self) -> int:
        return self.text - self.linked


def remove_clutter(page: LexborHTMLParser) -> None:
    if (root := page.body) is None:
        return
    visibility, article = Visibility(page), _says_it_is_an_article(page)
    for choices in page.css(f"select:has(option:nth-of-type({_MAX_OPTIONS + 1}))"):  # such as all countries
        for option in choices.css("option:not([selected])"):
            option.remove()
    body = _measure(root)
    hidden = _find(body.children, lambda box: visibility.hides(box.node) and not _is_the_page(box, body))
    body = _remove(hidden, body)
    body = _remove(_find(body.children, _Rules(body, article).is_marked_as_clutter), body)
    if body.prose >= (_SHORT_ARTICLE_CHARS if article else _ARTICLE_CHARS):
        content = _titled_article(body) or _content(body, article)
        margins = list(_margins(content))
        if content.tag == "article" and content.titled:
            found = _find(margins, _leads_elsewhere)
        elif article:
            found = _find(margins, lambda box: _is_link_list(box, _TEASER_LINK_SHARE))
        else:  # what outweighs the prose may be the point of the page, as in a catalogue
            smaller = [box for box in margins if box.text < content.text]
            found = _find(smaller, lambda box: _is_link_list(box, _MENU_LINK_SHARE))
        for box in found:
            _drop(box)


def _measure(body: LexborNode) -> _Box:
    """Without recursion, since a page may be thousands of elements deep."""
    root = _Box(body, "body", None)
    boxes: list[_Box] = []
    unlinked: dict[_Box, int] = {}  # each block's own text
    waiting = [(root, root, False)]
    while waiting:
        box, block, in_link = waiting.pop()
        boxes.append(box)
        for node in box.node.iter(include_text=True):
            if node.is_text_node:
                # Bytes, because a character of Chinese says about as much as three letters.
                size = len(" ".join((node.text_content or "").split()).encode(errors="replace"))
                box.text += size
                box.linked += size if in_link else 0
                unlinked[block] = unlinked.get(block, 0) + (0 if in_link else size)
            elif node.is_element_node and (tag := node.tag or "") not in _NO_TEXT:
                inner = _Box(node, tag, box, titled=tag == "h1", tabular=tag in ("th", "pre"))
                inner.links = tag == "a" and "href" in node.attrs
                box.children.append(inner)
                waiting.append((inner, inner if tag in _BLOCKS else block, in_link or bool(inner.links)))
    for box in reversed(boxes):
        if (own := unlinked.get(box, 0)) >= _PROSE_CHARS:
            box.prose += own
        if box.tag in _HEADINGS and box.linked:
            box.headlines = 1
        if parent := box.parent:
            parent.headlines += box.headlines
            parent.text += box.text
            parent.linked += box.linked
            parent.prose += box.prose
            parent.links += box.links
            parent.titled |= box.titled and bool(box.text)
            parent.tabular |= box.tabular
            parent.paragraphs += box.tag == "p" and bool(box.prose)
    for box in boxes:
        before = box.prose_before
        for inner in box.children:
            inner.prose_before, before = before, before + inner.prose
    return root


def _find(boxes: list[_Box], unwanted: Callable[[_Box], bool]) -> list[_Box]:
    """The outermost unwanted elements. Code and footnotes are not searched."""
    found: list[_Box] = []
    waiting = list(boxes)
    while waiting:
        box = waiting.pop()
        if box.tag == "pre" or (box.tag in _CONTAINERS and _is_notes(box.node)):
            continue
        if unwanted(box):
            found.append(box)
        else:
            waiting.extend(box.children)
    return found


def _is_notes(node: LexborNode) -> bool:
    return bool(name_words(node) & _NOTE_WORDS) or node.attrs.get("role") in _NOTE_ROLES


def _remove(found: list[_Box], body: _Box) -> _Box:
    """Remove the elements and measure anew. Many alike that make up most of the page stay, as classified ads do."""
    alike: defaultdict[tuple[str, str], list[_Box]] = defaultdict(list)
    for box in found:
        alike[_kind(box)].append(box)
    for (tag, _), boxes in alike.items():
        if tag == "noscript" or len(boxes) < _SERIES or sum(box.unlinked for box in boxes) * 2 <= body.unlinked:
            for box in boxes:
                _drop(box)
    return _measure(body.node) if found else body


def _drop(box: _Box) -> None:
    if box.tag in ("td", "th"):
        box.node.inner_html = ""  # an empty cell keeps the others under their headers
    elif box.tag in _BLOCKS:
        box.node.replace_with(" ")  # or the words on either side would join
    else:
        box.node.decompose()


def _is_the_page(hidden: _Box, body: _Box) -> bool:
    """Many pages are hidden whole until a script has run. A filing's hidden data can be as long, but has no markup."""
    most = hidden.text * 2 > body.text or (hidden.prose * 2 > body.prose >= _ARTICLE_CHARS)
    return most and (hidden.text == body.text or len(hidden.node.css("h1, h2, h3, p, td, li, br")) > 1)


def _says_it_is_an_article(page: LexborHTMLParser) -> bool:
    types = " ".join(
        [node.attrs.get("itemtype") or "" for node in page.css("[itemtype]")]
        + [node.text() for node in page.css("script[type='application/ld+json']")]
    )
    declared = _ARTICLE_TYPE.search(types) or page.css_first("meta[property='og:type'][content='article'], .hentry")
    return bool(declared) and not _THREAD_TYPE.search(types)


class _Rules:
    """Judges elements by what their authors called them."""

    def __init__(self, body: _Box, article: bool) -> None:
        self._body = body
        self._article = article
        self._inside = set[_Box]()  # the elements in the page's main part, or in an article or a section
        self._kinds = Counter(_kind(box) for box in _all(body) if box.tag in _CONTAINERS)
        self._title = next((box for box in _all(body) if box.tag == "h1" and box.unlinked), body)

    def is_marked_as_clutter(self, box: _Box) -> bool:
        """Call it for an element before those in it."""
        body, role = self._body, box.node.attrs.get("role")
        main = box.tag == "main" or role == "main"
        if box.parent in self._inside or main or box.tag in _SECTIONS or (box.tag == "table" and box.tabular):
            self._inside.add(box)
        if main or box.text == body.text:
            return False
        if box.tag == "nav" or role in _NAVIGATION_ROLES:  # left unclosed, one takes in the rest of the page
            return box.linked * 2 > box.text or not ((box.prose or box.titled) and self._is_most(box))
        if box.tag == "a":
            return (box.node.attrs.get("href") or "").startswith("#") and "skip" in name_words(box.node)
        if box.tag not in _CONTAINERS and box.tag not in ("ins", "table"):
            return False
        words = name_words(box.node)
        if self._article and words & _COMMENT_WORDS and not box.titled:
            return box.prose_before - self._title.prose_before >= _SHORT_ARTICLE_CHARS and self._follows_article(box)
        if self._is_most(box) or box.tabular or (box.titled and (box.prose or box.links < 3 or box in self._inside)):
            return False
        if box.text <= _BANNER_CHARS and not box.titled and self._is_banner(box, words):
            return not _is_named_after_heading(box)
        if box.tag in _MARGIN_TAGS or role in _MARGIN_ROLES or "footer" in words:
            return not box.titled and self._is_margin(box)
        return bool(words & _NAVIGATION_WORDS) and _is_mostly_links(box) and not _is_named_after_heading(box)

    def _is_most(self, box: _Box) -> bool:
        body = self._body
        return box.prose * 2 > body.prose >= _ARTICLE_CHARS or box.unlinked * 2 > body.unlinked

    def _follows_article(self, box: _Box) -> bool:
        """Whether readers' comments are here, and not an opinion piece or an article that is open to comments."""
        return not any(inner.prose * 2 > self._body.prose for inner in _all(box) if _has_paragraphs(inner))

    def _is_banner(self, box: _Box, words: set[str]) -> bool:
        if box.tag == "form" and self._body.prose >= _SHORT_ARTICLE_CHARS and box.node.css_first(_SIGN_UP_FIELDS):
            return True
        asks = words & _BANNER_WORDS and box.node.css_first("button, input, a[href]")
        return bool(asks or words & _ADVERT_WORDS or words >= {"cookie", "banner"})

    def _is_margin(self, box: _Box) -> bool:
        """The site's header, footer or sidebar. Those of an article or a post hold its byline, notes and warnings."""
        among_text = box.tag == "aside" and box.parent and _has_paragraphs(box.parent)
        if box in self._inside or among_text or self._kinds[_kind(box)] >= _SERIES:
            return box.links > 2 and box.linked * 2 > box.text and box.tag != "header"
        if box.tag == "header":
            return box.links > 2 and _is_mostly_links(box)
        if box.tag == "aside" and not box.links:
            return False
        return bool(box.links) or not box.prose or box.node.css_first("button") is not None


def _all(root: _Box) -> Iterator[_Box]:
    """In the page's order."""
    waiting = [root]
    while waiting:
        yield (box := waiting.pop())
        waiting.extend(reversed(box.children))


def _has_paragraphs(box: _Box) -> bool:
    return box.paragraphs > 1


def _is_mostly_links(box: _Box) -> bool:
    return bool(box.links) and box.linked * (3 if box.prose else 4) >= box.text


def _is_named_after_heading(box: _Box) -> bool:
    """A manual gives each section the id of its heading, such as "cookie-objects"."""
    heading = next((each for each in box.children[:3] if each.tag in _HEADINGS), None)
    slug = re.sub(r"[\W\d_]", "", box.node.id or "").casefold()
    return bool(heading and slug and slug in re.sub(r"[\W\d_]", "", heading.node.text()).casefold())


def _titled_article(body: _Box) -> _Box | None:
    """The page's one `article` element that has the main heading and some prose."""
    titled = [box for box in _all(body) if box.tag == "article" and box.titled]
    return titled[0] if len(titled) == 1 and titled[0].prose >= _SHORT_ARTICLE_CHARS else None


def _content(body: _Box, article: bool) -> _Box:
    """The smallest element that holds most of the prose, and is not one of several alike, as a forum's posts are."""
    box = body
    while box.tag != "article" and (article or (box.tag != "main" and box.node.attrs.get("role") != "main")):
        inner = max(box.children, key=lambda each: each.prose, default=None)
        if inner is None or inner.prose * 3 < body.prose * 2 or inner.tag in ("p", "pre", "ul", "ol", "dl"):
            break
        others = [each for each in box.children if each is not inner and each.unlinked > each.linked]
        if any(each.tag in _HEADINGS or each.tag == "p" or _kind(each) == _kind(inner) for each in others):
            break
        box = inner
    return box


def _kind(box: _Box) -> tuple[str, str]:
    return box.tag, "".join((box.node.attrs.get("class") or "").split()[:1])


def _margins(content: _Box) -> Iterator[_Box]:
    """The elements before and after the content."""
    while content.parent:
        yield from (box for box in content.parent.children if box is not content)
        content = content.parent


def _leads_elsewhere(box: _Box) -> bool:
    """Whether an element beside an article is links, or the headlines of other articles with a summary each."""
    if box.titled or box.tabular or not (box.tag in _CONTAINERS or box.tag in ("article", "table", "td", "p")):
        return False
    teasers = 0 < box.text <= box.headlines * _TEASER_CHARS
    return teasers or (bool(box.linked) and box.linked >= box.text * _TEASER_LINK_SHARE)


def _is_link_list(box: _Box, share: float) -> bool:
    listing = box.tag in _CONTAINERS or box.tag in ("table", "td", "p")
    return listing and box.links > 2 and box.linked >= box.text * share and not (box.titled or box.tabular)
