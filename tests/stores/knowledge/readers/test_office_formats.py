"""Presentations, old workbooks, OpenDocument, EPUB and RTF."""

from datetime import date
from io import BytesIO
from zipfile import ZipFile

import pytest

from airwing.stores.knowledge.readers import media_type
from airwing.stores.knowledge.readers.extract import Extract, Unreadable
from airwing.stores.knowledge.readers.formats import read_document
from support.documents import compound_file, zip_file

pptx, xlwt = map(pytest.importorskip, ["pptx", "xlwt"])

BOX = 0, 0, 10**6, 10**6
PREFIXES = {name: name for name in ("office", "text", "table", "style", "presentation")} | {"draw": "drawing"}
NAMESPACES = " ".join(f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for p, n in PREFIXES.items())


def saved(document):
    document.save(buffer := BytesIO())
    return buffer.getvalue()


def open_document(kind, body, styles="", manifest="<manifest/>"):
    content = (
        f"<office:document-content {NAMESPACES}><office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    )
    mimetype = f"application/vnd.oasis.opendocument.{kind}"
    return zip_file({"mimetype": mimetype, "content.xml": content, "META-INF/manifest.xml": manifest})


def row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(c if c[0] == '<' else cell(c) for c in cells)}</table:table-row>"


def cell(text, attributes=""):
    value = f'"float" office:value="{text}"' if text.isdigit() else '"string"'
    return f"<table:table-cell office:value-type={value} {attributes}><text:p>{text}</text:p></table:table-cell>"


def sheet(*rows):
    return f'<table:table table:name="Sales">{"".join(rows)}</table:table>'


def epub(**more):
    package = """<package xmlns="http://www.idpf.org/2007/opf"><metadata><title>Tales</title></metadata><manifest>
    <item id="a" href="a.xhtml"/><item id="b" href="b%20c.xhtml"/></manifest>
    <spine><itemref idref="b"/><itemref idref="a"/></spine></package>"""
    parts = {
        "META-INF/container.xml": '<container><rootfile full-path="book/book.opf"/></container>',
        "book/book.opf": package,
        "book/a.xhtml": "<html><head><title/></head><body><p>Später</p></body></html>",
        "book/b c.xhtml": "<h1>First</h1>",
    }
    return zip_file(parts | {f"META-INF/{name}.xml": content for name, content in more.items()})


def test_slides_keep_their_groups_tables_notes_and_numbers():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 6, 6))
    deck.core_properties.title = "PowerPoint Presentation"
    first.shapes.title.text = "Plans"
    first.placeholders[1].text = "Prices\nrose"
    first.placeholders[1].text_frame.paragraphs[1].level = 1
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    third.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Grouped"
    table = third.shapes.add_table(2, 2, *BOX).table
    for place, text in zip(table.iter_cells(), ["Tier", "Buyer", "Pro", "Teams"], strict=True):
        place.text = text
    result = read_document("download", saved(deck))
    assert result.title == "Plans"
    assert result.text.split("\f") == [
        "## Plans\n\nPrices\n- rose\n\nNotes: Speak slowly\n",
        "\n",
        "Grouped\n\nColumns: Tier | Buyer\nTier: Pro | Buyer: Teams\n",
    ]


@pytest.mark.parametrize("kind", [b"barChart", b"bar3DChart"])
def test_a_chart_gives_its_figures(kind):
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck, figures = pptx.Presentation(), CategoryChartData(number_format="0%")
    figures.categories = [date(2024, 1, 31), date(2024, 2, 29)]
    figures.add_series("North", [0.1, None])
    figures.add_series("South", [0.3, 0.4])
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(XL_CHART_TYPE.BAR_CLUSTERED, *BOX, figures)
    with ZipFile(BytesIO(saved(deck))) as source:
        data = zip_file({name: source.read(name).replace(b"barChart", kind) for name in source.namelist()})
    assert (
        read_document("a.pptx", data).text == "Chart\n2024-01-31 | North: 10% | South: 30%\n2024-02-29 | South: 40%\n"
    )


def test_xls_and_ods_read_alike():
    book = xlwt.Workbook()
    page = book.add_sheet("Sales")
    page.write_merge(0, 1, 0, 0, "Site")
    page.write_merge(0, 0, 1, 2, "Units")
    for place, value in {(1, 1): "Q1", (1, 2): "Q2", (2, 0): "Köln", (2, 1): 7, (2, 2): 7}.items():
        page.write(*place, value)
    covered = "<table:covered-table-cell/>"
    rows = sheet(
        row(cell("Site", 'table:number-rows-spanned="2"'), cell("Units", 'table:number-columns-spanned="2"'), covered),
        row(covered, "Q1", "Q2"),
        row("Köln", cell("7", 'table:number-columns-repeated="2"')),
        row(
            '<table:table-cell table:number-columns-repeated="1024"/>', attributes='table:number-rows-repeated="99999"'
        ),
    )
    expected = "## Sales\n\nColumns: Site | Units Q1 | Units Q2\nSite: Köln | Units Q1: 7 | Units Q2: 7"
    assert read_document("a.xls", saved(book)).text == expected
    assert read_document("a.ods", open_document("spreadsheet", rows)).text == expected


def test_an_xls_date_is_no_number():
    book = xlwt.Workbook()
    book.add_sheet("Days").write(0, 0, date(2024, 1, 2), xlwt.easyxf(num_format_str="DD/MM/YY"))
    assert read_document("a.xls", saved(book)).text == "## Days\n\n2024-01-02"


@pytest.mark.parametrize("export", ["Site\tUnits\nOslo\t7\n", "<table><tr><td>Site<td>Units<tr><td>Oslo<td>7</table>"])
def test_an_export_that_is_only_named_xls_is_read_as_what_it_is(export):
    assert read_document("a.xls", export.encode("utf-16")).text == "Columns: Site | Units\nSite: Oslo | Units: 7"


def test_odt_keeps_structure_and_notes_and_drops_deleted_text():
    item = "<text:list-item><text:p>{}</text:p></text:list-item></text:list>".format
    body = f"""<text:tracked-changes><text:p>Deleted</text:p></text:tracked-changes>
    <text:h text:outline-level="1">Refunds</text:h><text:list text:style-name="L">{item("Ask")}
    <text:p>Five<text:s/>days &lt;b&gt;<text:note><text:note-citation>1</text:note-citation><text:note-body>
    <text:p>Working days</text:p></text:note-body></text:note></text:p>
    <text:list text:style-name="L" text:continue-numbering="true">{item("Wait")}
    {sheet(row("Plan", "Days"), row("Pro", "5"))}"""
    style = '<text:list-style style:name="L"><text:list-level-style-number text:level="1"/></text:list-style>'
    assert read_document("a.odt", open_document("text", body, style)) == Extract(
        "# Refunds\n\n1. Ask\n\nFive days <b>[1]\n\n2. Wait\n\nColumns: Plan | Days\nPlan: Pro | Days: 5\n\n"
        "[1] Working days",
        "Refunds",
    )


def test_odp_has_a_page_for_each_slide():
    frame = "<draw:frame {}><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>".format
    title, notes = frame('presentation:class="title"', "Plans"), frame("", "Slowly")
    body = f"<draw:page>{title}<presentation:notes>{notes}</presentation:notes></draw:page>"
    body += f"<draw:page>{frame('', 'End')}<presentation:notes/></draw:page>"
    assert read_document("a.odp", open_document("presentation", body)) == Extract(
        "# Plans\n\nNotes:\n\nSlowly\n\fEnd\n", "Plans"
    )


def test_a_books_chapters_come_in_reading_order():
    fonts = '<encryption><CipherReference URI="book/a.otf"/></encryption>'
    assert read_document("a.epub", epub(encryption=fonts)) == Extract("# First\n\nSpäter", "Tales")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (rb"{\fonttbl{\f0 Arial;}}{\*\generator X;}Gr\'f6\'dfe {\b 5}\u8364?\par Next", "Größe 5€\nNext"),
        (rb"\ansicpg1251 \'c4\'e0 " + "нет".encode("cp1251"), "Да нет"),
        (rb"\u-10179?\u-8704? ok", "😀 ok"),
        (rb"Before{\pict\pngblip 89504e47} after", "Before after"),
        (
            rb"\trowd Plan\cell Days\cell\row\trowd a|b\cell 5\cell\row\pard End",
            "Columns: Plan | Days\nPlan: a|b | Days: 5\nEnd",
        ),
    ],
    ids=range(5),
)
def test_rtf_gives_text_and_no_control_codes(source, text):
    assert read_document("a.doc", rb"{\rtf1\ansi " + source + b"}").text == text


VAST = sheet(row(cell("1", 'table:number-columns-repeated="9999"'), attributes='table:number-rows-repeated="999999"'))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.epub", epub(encryption='<encryption><CipherReference URI="book/a.xhtml"/></encryption>'), "DRM"),
        ("a.odt", open_document("text", "", manifest="<encryption-data/>"), "is encrypted"),
        ("a.odt", open_document("text", "<text:p/>"), "is empty"),
        ("a.odt", open_document("text", VAST), "too large"),
        ("a.ods", open_document("spreadsheet", VAST), "too large"),
        ("a.pptx", b"Not found", "corrupt"),
        ("a.xls", compound_file({"Workbook": b"junk"}), "corrupt"),
        ("a.rtf", rb"{\rtf1 {\b cut", "cut off"),
        ("a.zip", zip_file({"a.txt": "a"}), "Unpack it"),
    ],
    ids=range(9),
)
def test_refusals_give_the_reason(name, data, reason):
    with pytest.raises(Unreadable, match=reason):
        read_document(name, data)


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.png", b"\xff\xd8\xff\xe0\0\x10JFIF\0", "image/jpeg"),
        ("a.pdf", b"Not found", "text/plain"),
        ("download", b"%PDF-1.7\n", "application/pdf"),
        ("A.CSV", "a,b\n".encode("utf-16"), "text/csv"),
        ("a.ts", b"let a = 1", "text/plain"),
        ("a.md", b"", "text/markdown"),
        ("a.epub", epub(), "application/epub+zip"),
        ("a.zip", zip_file({"a": "a"}), "application/zip"),
        ("a.msg", compound_file({}), "application/vnd.ms-outlook"),
        ("a.txt", bytes(range(256)), "application/octet-stream"),
    ],
    ids=range(10),
)
def test_a_media_type_follows_the_content_before_the_name(name, data, kind):
    assert media_type(name, data) == kind


def test_a_reading_above_a_word_is_left_out_of_an_open_document():
    ruby = "<text:ruby><text:ruby-base>東京</text:ruby-base><text:ruby-text>とうきょう</text:ruby-text></text:ruby>"
    assert read_document("a.odt", open_document("text", f"<text:p>{ruby}駅</text:p>")).text == "東京駅"


@pytest.mark.parametrize(
    ("written", "font", "baseline", "shown"),
    [
        ("m", ("latin", "Symbol"), "0", "\u03bc"),
        ("m\uf0de", ("sym", "Symbol"), "0", "m⇒"),
        ("\uf0fc", ("sym", "Wingdings"), "0", "✓"),
        ("-3", ("latin", "Arial"), "30000", "^-3"),
        ("th", ("latin", "Arial"), "30000", "th"),
        ("2", ("latin", "Arial"), "-25000", "2"),
    ],
)
def test_a_slide_keeps_its_symbols_and_powers(written, font, baseline, shown):
    deck = pptx.Presentation()
    paragraph = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(*BOX).text_frame.paragraphs[0]
    paragraph.text = "10"
    (run := paragraph.add_run()).text = written
    style = run.font._element
    style.set("baseline", baseline)
    style.append(style.makeelement(style.tag.replace("rPr", font[0]), typeface=font[1]))
    assert read_document("a.pptx", saved(deck)).text == f"10{shown}\n"


def test_a_power_in_rtf_is_not_taken_for_a_digit():
    source = rb"{\rtf1 10{\super 3} 10{\super\insrsid42 -6} 2{\super\fs20 nd}}"
    assert read_document("a.rtf", source).text == "10^3 10^-6 2nd"
