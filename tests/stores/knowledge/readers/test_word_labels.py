"""Word's numbers and checkboxes read as Word shows them."""

from io import BytesIO
from zipfile import ZipFile

import pytest

pytest.importorskip("mammoth")

from airwing.stores.knowledge.readers.docx import read

ORDINARY = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
OTHERS = (
    'xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def lines(body, numbering="", styles="", namespace=ORDINARY):
    with ZipFile(file := BytesIO(), "w") as package:
        for name, xml in {"document": f"<w:body>{body}</w:body>", "numbering": numbering, "styles": styles}.items():
            package.writestr(f"word/{name}.xml", f'<w:{name} xmlns:w="{namespace}" {OTHERS}>{xml}</w:{name}>')
    return [line for line in read(file.getvalue()).text.split("\n") if line]


def tag(name, value):
    return f'<w:{name} w:val="{value}"/>'


def level(index, pattern, style="decimal", start=1, more=""):
    rules = tag("start", start) + tag("numFmt", style) + tag("lvlText", pattern)
    return f'<w:lvl w:ilvl="{index}">{rules}{more}</w:lvl>'


def instance(key, definition, overrides=""):
    return f'<w:num w:numId="{key}">{tag("abstractNumId", definition)}{overrides}</w:num>'


def definition(key, *levels):
    return f'<w:abstractNum w:abstractNumId="{key}">{"".join(levels)}</w:abstractNum>{instance(key, key)}'


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def item(text, key=1, index=0, more=""):
    return paragraph(text, f"<w:numPr>{tag('ilvl', index)}{tag('numId', key)}</w:numPr>{more}")


PLAIN = definition(1, level(0, "%1."), level(1, "(%2)", "lowerLetter"))


@pytest.mark.parametrize("namespace", [ORDINARY, "http://purl.oclc.org/ooxml/wordprocessingml/main"])
def test_a_list_resumes_until_it_is_restarted(namespace):
    restart = f'<w:lvlOverride w:ilvl="0">{tag("startOverride", 1)}</w:lvlOverride>'
    numbering = PLAIN + definition(2, level(0, "•", "bullet")) + instance(3, 1) + instance(4, 1, restart)
    body = item("A") + paragraph("B") + item("C", 2) + item("D") + item("E", 3) + item("F", 4) + item("G", 4)
    assert lines(body, numbering, namespace=namespace) == ["1. A", "B", "- C", "2. D", "3. E", "1. F", "2. G"]


def test_a_level_restarts_under_each_parent_unless_it_says_not_to():
    body = item("A") + item("B", 1, 1) + item("C", 1, 1) + item("D") + item("E", 1, 1)
    assert lines(body, PLAIN) == ["1. A", "   (a) B", "   (b) C", "2. D", "   (a) E"]
    assert lines(body, definition(1, level(0, "%1."), level(1, "%2)", more=tag("lvlRestart", 0))))[-1] == "   3) E"


@pytest.mark.parametrize(
    ("style", "start", "shown"),
    [
        *(("decimal", 0, "0"), ("decimalZero", 7, "07"), ("upperRoman", 1994, "MCMXCIV"), ("lowerLetter", 28, "bb")),
        *(("ordinal", 12, "12th"), ("ordinal", 22, "22nd"), ("chineseCounting", 21, "二十一"), ("unknown", 3, "3")),
        ("decimalEnclosedCircle", 2, "②"),
    ],
)
def test_formats_and_start_values(style, start, shown):
    assert lines(item("A"), definition(1, level(0, "§ %1", style, start))) == [f"§ {shown} A"]


def test_headings_are_numbered_through_their_styles():
    legal = tag("pStyle", "H2") + "<w:isLgl/>"
    numbering = definition(1, level(0, "Article %1", "upperRoman", 4), level(1, "%1.%2", more=legal))
    listed = f"<w:pPr><w:numPr>{tag('numId', 1)}</w:numPr></w:pPr>"
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="H{n}">{tag("name", f"heading {n}")}{rest}</w:style>'
        for n, rest in ((1, listed), (2, tag("basedOn", "H1")))
    )
    first, second = tag("pStyle", "H1"), tag("pStyle", "H2")
    body = paragraph("A", first) + paragraph("B", second) * 2 + item("C", 0, more=first) + paragraph("D", first)
    assert lines(body, numbering, styles) == ["# Article IV A", "## 4.1 B", "## 4.2 B", "# C", "# Article V D"]


def test_a_list_style_gives_its_numbers():
    style = f'<w:style w:type="numbering" w:styleId="L"><w:pPr><w:numPr>{tag("numId", 1)}</w:numPr></w:pPr></w:style>'
    assert lines(item("A") + item("B", 2), PLAIN + definition(2, tag("numStyleLink", "L")), style) == ["1. A", "2. B"]


def test_only_what_is_shown_is_counted():
    deleted = item("", more="<w:rPr><w:del/></w:rPr>")
    box = f"<mc:AlternateContent><mc:Choice>{item('B')}</mc:Choice><mc:Fallback>{item('B')}</mc:Fallback>"
    row = f"<w:tbl><w:tr><w:tc>{item('')}</w:tc><w:tc>{paragraph('C')}</w:tc></w:tr></w:tbl>"
    body = f"{item('A')}{deleted}{box}</mc:AlternateContent>{row}{item('D', 99)}"
    assert lines(body, PLAIN) == ["1. A", "2. B", "3. | C", "D"]


def control(checked):
    box = f'<w14:checkbox><w14:checked w14:val="{checked}"/></w14:checkbox>'
    return f"<w:sdt><w:sdtPr>{box}</w:sdtPr><w:sdtContent><w:r><w:t>?</w:t></w:r></w:sdtContent></w:sdt>"


def field(code, data):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
    return f'{begin}<w:r><w:instrText>{code}</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


@pytest.mark.parametrize(
    ("xml", "shown"),
    [
        (control(1), "☒"),
        (control(0), "☐"),
        (field("FORMCHECKBOX", "<w:checkBox><w:checked/></w:checkBox>"), "☒"),
        (field("FORMCHECKBOX", f"<w:checkBox>{tag('default', 0)}</w:checkBox>"), "☐"),
        (
            field(
                "FORMDROPDOWN", f"<w:ddList>{tag('result', 1)}{tag('listEntry', 'A')}{tag('listEntry', 'B')}</w:ddList>"
            ),
            "B",
        ),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>', "☑"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="00A3"/></w:r>', "☐"),
        ('<w:r><w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr><w:t>ý</w:t></w:r>', "☒"),
        ('<w:r><w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>\uf0a3</w:t></w:r>', "≤"),
        ('<w:fldSimple w:instr="SEQ Figure"><w:r><w:t>3</w:t></w:r></w:fldSimple>', "3"),
        ('<w:dir w:val="rtl"><w:bdo w:val="ltr"><w:r><w:t>12</w:t></w:r></w:bdo></w:dir>', "12"),
        (
            "<w:r><w:ruby><w:rt><w:r><w:t>とうきょう</w:t></w:r></w:rt>"
            "<w:rubyBase><w:r><w:t>東京</w:t></w:r></w:rubyBase></w:ruby></w:r>",
            "東京",
        ),
    ],
)
def test_checkboxes_fields_and_symbols(xml, shown):
    assert lines(f"<w:p>{xml}<w:r><w:t> Tea</w:t></w:r></w:p>") == [f"{shown} Tea"]


def test_a_bullet_that_is_a_checkbox_stays_one():
    font = '<w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr>'
    assert lines(item("Tea"), definition(1, level(0, "\uf0a8", "bullet", more=font))) == ["☐ Tea"]


def test_a_style_without_a_type_is_a_paragraph_style():
    styles = f'<w:style/><w:style w:styleId="Top">{tag("name", "heading 1")}</w:style>'
    assert lines(paragraph("Tea", tag("pStyle", "Top")), styles=styles) == ["# Tea"]
