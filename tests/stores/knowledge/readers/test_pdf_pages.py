"""A PDF's symbols, scripts and damage, and pictures of its pages."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

pypdf, _, Image = map(pytest.importorskip, ["pypdf", "pypdfium2", "PIL.Image"])

from airwing.stores.knowledge.readers import images, pdf  # noqa: E402
from airwing.stores.knowledge.readers.extract import Unreadable  # noqa: E402

PICTURE = "q 300 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 00> EI Q"


def file(*pages, font="Helvetica", glyphs="", size="600 800", page_entries="", stream_entries=""):
    """Each page is its drawing commands. `glyphs` renames codes of the font."""
    font = f"<</Type/Font/Subtype/Type1/BaseFont/{font}/Encoding<</Differences[{glyphs}]>>>>"
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>", font]
    for commands in pages:
        shared = f"/Type/Page/Parent 2 0 R/MediaBox[0 0 {size}]/Resources<</Font<</F 3 0 R>>>>{page_entries}"
        objects.append(f"<<{shared}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(commands)}{stream_entries}>>\nstream\n{commands}\nendstream")
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{text}{table}trailer\n<</Root 1 0 R/Size {len(objects) + 1}>>\nstartxref\n{len(text)}\n%%EOF".encode()


def shown(*lines, x=50):
    return f"BT /F 12 Tf 14 TL {x} 700 Td {' T* '.join(f'({line}) Tj' for line in lines)} ET "


def encrypted(data, user, owner):
    writer = pypdf.PdfWriter(clone_from=BytesIO(data))
    writer.encrypt(user, owner, algorithm="AES-256-R5")
    writer.write(saved := BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("glyphs", "written", "text"),
    [
        ("1/lessequal/plusminus/Euro", r"x \001 5 \002 2 \003", "x ≤ 5 ± 2 €"),
        ("1/fi/ffl", r"\001ne wa\002e", "fine waffle"),
        ("88/summationdisplay 48/prime", "X f0", "∑ f\u2032"),
        ("0/parenleftbig/parenrightbig", r"a \000b\001", "a (b)"),
        ("88/g12", "X ray", "X ray"),
        ("1/afii57415/afii57444", r"\002\001", "\u0627\u0644"),
        ("1/uniFEFB/uniFEB3", r"\001\002", "سلا"),
    ],
)
def test_symbols_ligatures_and_right_to_left_letters(glyphs, written, text):
    assert pdf.read(file(shown(written), glyphs=glyphs)).text == f"{text}\n"


def test_columns_keep_their_order_and_lines_their_hyphens():
    page = shown("a well-", "known fact") + shown("on the", "right", x=300)
    assert pdf.read(file(page)).text == "a well-\nknown fact\non the\nright\n"


def test_a_table_of_single_digits_keeps_its_rows():
    rows = [["Name", "A", "B"], ["x", "1", "2"], ["y", "3", "4"]]
    cells = ((50 + 80 * x, 700 - 20 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row))
    page = "".join(f"BT /F 12 Tf {x} {y} Td ({cell}) Tj ET " for x, y, cell in cells)
    assert pdf.read(file(page)).text == "Name A B\nx 1 2\ny 3 4\n"


def test_form_fields_and_comments_follow_the_text():
    notes = "/Annots[<</Subtype/Link>><</Subtype/Widget/FT/Tx/T(Name)/V(Ann)>><</Subtype/Text/Contents(Late)>>]"
    assert pdf.read(file(shown("Form"), page_entries=notes)).text == "Form\nName: Ann\nComment: Late\n"


def test_a_field_keeps_its_slash_and_names_its_choices():
    fields = ["/T(Path)/V(/usr)", "/T(Paid)/V/Yes", "/T(Days)/V[(Mon)(Tue)]"]
    notes = f"/Annots[{''.join(f'<</Subtype/Widget{field}>>' for field in fields)}]"
    assert pdf.read(file("", page_entries=notes)).text == "Path: /usr\nPaid: Yes\nDays: Mon, Tue\n"


def test_words_stay_whole_where_ocr_placed_their_last_letters_apart():
    words = " 0 Tc ".join(f"2 Tc ({word[:-1]}) Tj 0 Tc ({word[-1]} ) Tj" for word in ["China", "Ocean", "Lines", "Ltd"])
    assert pdf.read(file(f"BT /F 12 Tf 50 700 Td {words} ET")).text == "China Ocean Lines Ltd\n"


def test_a_file_with_a_lost_end_or_a_foreign_start_is_read():
    data = file(shown("Refunds"))
    assert pdf.read(data[: data.index(b"startxref")]).text == "Refunds\n"
    assert pdf.read(b"junk " * 999 + data).text == "Refunds\n"


def test_only_a_sound_file_has_no_text():
    with pytest.raises(Unreadable, match="Run OCR"):
        pdf.read(file(PICTURE, ""))
    with pytest.raises(Unreadable, match="is corrupt"):
        pdf.read(file("x", stream_entries="/Filter/Unknown"))


def test_a_page_is_drawn_as_it_is_turned():
    data = file("", PICTURE, page_entries="/Rotate 90")
    picture = Image.open(BytesIO(pdf.render_page(data, 2, 400)))
    assert (pdf.page_count(data), picture.format, picture.size) == (2, "JPEG", (400, 300))
    assert (picture.getpixel((200, 50)), picture.getpixel((200, 250))) == ((0, 0, 0), (255, 255, 255))


@pytest.mark.parametrize(("size", "pixels"), [("14400 14400", (100, 100)), ("14400 3", (100, 1))])
def test_a_huge_page_is_drawn_at_the_size_asked_for(size, pixels):
    assert Image.open(BytesIO(pdf.render_page(file("", size=size), 1, 100))).size == pixels


def test_a_page_that_cannot_be_drawn_is_refused_with_the_reason():
    locked = encrypted(file(""), "secret", "owner")
    for data, number, reason in [(file(""), 0, "no page 0"), (file(""), 2, "1 to 1"), (locked, 1, "encrypted")]:
        with pytest.raises(Unreadable, match=reason):
            images.render(data, number, 1, 10_000)
    with pytest.raises(Unreadable, match="corrupt"):
        pdf.page_count(b"%PDF-1.4 nothing")


def test_threads_read_at_once():
    files = [file(*[shown(f"File {number}")] * 20) for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        texts = [extract.text for extract in pool.map(pdf.read, files)]
    assert texts == ["\f".join([f"File {number}\n"] * 20) for number in range(40)]


@pytest.mark.parametrize(
    ("font", "code", "text"),
    [("ABCDEF+SymbolMT", "F0A3", "≤"), ("Wingdings-Regular", "F0FE", "☑"), ("Wingdings2", "F0A3", "☐")],
)
def test_a_symbol_fonts_private_codes_become_symbols(font, code, text):
    assert pdf.read(file(shown("AA"), font=font, glyphs=f"65/uni{code}")).text == f"{text * 2}\n"
