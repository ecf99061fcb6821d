"""A web page loses its clutter and none of its content."""

import pytest

from airwing.stores.knowledge.readers.html import read, read_markup

PARAGRAPHS = [
    f"Paragraph {n} says that the river rose in the night, and that the town was ready for it." for n in range(14)
]
PROSE = "".join(f"<p>{text}</p>" for text in PARAGRAPHS)
ARTICLE = "\n\n".join(["# Flood", *PARAGRAPHS])
LINKS = "".join(f"<li><a href=/{n}>Another story {n}</a>" for n in range(4))
NEWS = "<meta property=og:type content=article>"


def text_of(markup):
    return read(markup.encode()).text


@pytest.mark.parametrize(
    "clutter",
    [
        f"<nav><ul>{LINKS}</ul></nav>",
        "<div role=navigation>Page 1 of 2</div>",
        f"<header><ul>{LINKS}</ul></header>",
        "<footer>All rights reserved.</footer>",
        f"<aside><h3>Most read</h3><ul>{LINKS}</ul></aside>",
        f"<div class=x1><ul>{LINKS}</ul></div>",
        "<div class=shareBar><a href=/f>Facebook</a></div>",
        "<div class=ad-slot>Buy boots</div>",
        "<div id=cookie-notice>We use cookies. <button>Accept</button></div>",
        "<form>Get our letter <input type=email></form>",
        "<a class=skip-link href=#top>Skip</a>",
        "<p hidden>Unseen</p>",
        "<p style='DISPLAY : none'>Unseen</p>",
        "<span style='visibility:hidden'>Unseen</span>",
        "<div aria-hidden=true>Unseen</div>",
        "<p class=d-none>Unseen</p>",
        "<style>/* x */ b, .x { display: none }</style><p class=x>Unseen</p>",
        "<noscript>Turn on scripts</noscript>",
    ],
)
def test_clutter_around_an_article_goes(clutter):
    assert text_of(f"<body>{clutter}<div><h1>Flood</h1>{PROSE}</div>{clutter}") == ARTICLE


@pytest.mark.parametrize(
    "content",
    [
        "<details><summary>Why?</summary>Kept</details>",
        "<h3>Why?</h3><div style='display:none'>Kept</div>",
        "<button aria-controls=a1>Returns</button><hr><div id=a1 hidden>Kept</div>",
        "<div role=tabpanel hidden>Kept</div>",
        "<div hidden=until-found>Kept</div>",
        "<div class=faq-item><b>Returns</b><div class=hidden>Kept</div></div>",
        "<style>.x {display:none} .x.on {display: block}</style><p class=x>Kept</p>",
        "<style>@media print { .x {display:none} }</style><p class=x>Kept</p>",
        "<p class='hidden md:block'>Kept</p>",
        "<span aria-hidden=true>Kept</span>",
        "<aside>Kept, see <a href=/x>this</a></aside>",
        "<blockquote>Words<footer><a href=/x>Kept</a></footer></blockquote>",
        "<div class=menu>Soup 4.50 Kept 9.00</div>",
        "<section id=cookie-objects><h2>Cookie objects</h2><a href=/x>Kept</a></section>",
        "<div id=related-party-transactions>Kept</div>",
        "<div class='text ad-free tag-ads css-1ad4f'>Kept</div>",
        f"<h2>Sources</h2><ul>{LINKS}<li><a href=/x>Kept</a></ul>",
        "<pre><span class=hidden>Kept</span></pre>",
    ],
)
def test_content_that_looks_like_clutter_stays(content):
    assert "Kept" in text_of(f"<div><h1>Flood</h1>{PROSE}{content}</div>")


POST = "<div class=comment><header><a href=/u>ann</a></header><p>{}<footer><a href=/l>Today</a></footer></div>"
THREAD = "".join(map(POST.format, PARAGRAPHS))
WHOLE = {
    "a thread": f"<h1>Help</h1><div>{PROSE}</div><div id=comments>{THREAD}</div>",
    "a forum that says it is an article": f"{NEWS}<div itemtype=DiscussionForumPosting>{PROSE}{THREAD}</div>",
    "an index": f"<h1>Index</h1><ul>{LINKS * 20}</ul>",
    "a catalogue with a blurb": f"<div class=blurb>{PROSE}</div><div><ul>{LINKS * 40}</ul></div>",
    "a product table": f"<div>{PROSE}</div><table><tr><th>Name<th>Price{'<tr><td><a href=/p>Long name</a><td>5' * 5}",
    "classified ads": "<h1>For sale</h1>" + "<div class=ad>A bicycle, 40 euros</div>" * 5,
    "a page that a script reveals": f"<p>Loading</p><div style='display:none'>{PROSE}</div>",
    "a page for readers without scripts": f"<p>Loading</p><noscript>{PROSE}</noscript>",
    "a page in a form": f"<p>Shop</p><form class=sidebar-layout><input type=search>{PROSE}</form>",
    "an unclosed nav": f"<p>Shop</p><nav><a href=/>Home</a>{PROSE}",
    "an opinion piece": f"{NEWS}<h1>Flood</h1><div class=tone-comment>{PROSE}</div>",
    "notes after an article": f"{NEWS}<article><h1>A</h1>{PROSE}</article><div class=footnotes><ol>{LINKS}</ol></div>",
}


@pytest.mark.parametrize("markup", WHOLE.values(), ids=WHOLE)
def test_a_page_stays_whole(markup):
    assert text_of(markup) == read_markup(markup).text


def test_an_articles_comments_go():
    assert text_of(f"{NEWS}<h1>Flood</h1>{PROSE}<div id=comments>{THREAD * 3}</div>") == ARTICLE


def test_teasers_beside_an_article_element_go_and_its_own_linked_headings_stay():
    teaser = f"<div><h3><a href=/n>Next</a></h3><p>{PARAGRAPHS[0]}</div>"
    article = f"<article><h1>Flood</h1>{PROSE}{teaser}</article>"
    note = f"<div>{PARAGRAPHS[1]}</div>"
    page = f"<div><a href=/ads>Advertisement</a></div>{article}<div>{teaser * 9}</div>{note}"
    assert text_of(page) == read_markup(article + note).text


def test_the_source_of_adverts_goes_however_much_there_is():
    advert = f"<div><noscript>&lt;img src='{'x' * 300}'&gt;</noscript></div>"
    assert text_of(f"<h1>Flood</h1>{PROSE}{advert * 9}") == ARTICLE


def test_a_filings_hidden_data_goes_however_long_it_is():
    assert text_of(f"<div style='display:none'><ix:header>{'0001 us-gaap ' * 99}</ix:header></div>10-K") == "10-K"


def test_what_goes_leaves_cells_in_their_columns_and_words_apart():
    table = "<table><tr><th>Name<th>Code<th>Price<tr><td>Bolt<td hidden>x<td>5</table>"
    assert text_of(f"{table}one<div hidden>x</div>two").endswith("Name: Bolt | Price: 5\n\none two")


def test_a_long_menu_of_choices_keeps_only_the_chosen_one():
    markup = f"<select>{'<option>Land' * 40}<option selected>Peru</select><select><option>S<option>M</select>"
    assert text_of(markup) == "Peru S M"


def test_only_a_web_page_loses_clutter_and_link_addresses():
    markup = (
        "<nav>Contents</nav><p>See <a href='https://example.com/t'>terms</a> or <a href='mailto:a@b.example'>ask</a>"
    )
    assert text_of(markup) == "See terms or ask"
    assert read_markup(markup).text == "Contents\n\nSee terms (https://example.com/t) or ask (mailto:a@b.example)"


def test_a_reading_above_a_word_does_not_split_its_phrase():
    assert text_of("<p><ruby>東京<rp>(</rp><rt>とうきょう</rt><rp>)</rp></ruby>駅</p>") == "東京駅"
