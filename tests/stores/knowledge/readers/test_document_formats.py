import subprocess
import sys
from datetime import date
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from airwing.records.errors import InvalidInput
from airwing.stores.knowledge.readers import office, read_bytes
from airwing.stores.knowledge.readers.formats import read_document
from support.documents import compound_file

docx, openpyxl, pypdf = map(pytest.importorskip, ["docx", "openpyxl", "pypdf"])


def saved(save):
    save(buffer := BytesIO())
    return buffer.getvalue()


def edited(data, part, old, new):
    with ZipFile(BytesIO(data)) as source, ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as copy:
        assert old in source.read(part)
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    return buffer.getvalue()


def pdf(*pages, password=None):
    """A page is its text, or None for a picture."""
    generic, name = pypdf.generic, pypdf.generic.NameObject
    font = generic.DictionaryObject({name("/Subtype"): name("/Type1"), name("/BaseFont"): name("/Helvetica")})
    writer = pypdf.PdfWriter()
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page["/Resources"][name("/Font")] = generic.DictionaryObject({name("/F"): font})
        stream = generic.ContentStream(None, writer)
        picture = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
        stream.set_data((picture if text is None else f"BT /F 12 Tf 50 700 Td ({text}) Tj ET").encode())
        page.replace_contents(stream)
    writer.add_outline_item(title="Refunds", page_number=0)
    writer.add_metadata({"/Title": "Handbook"})
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return saved(writer.write)


def workbook(*rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.create_sheet("Blank")
    return saved(book.save)


@pytest.mark.parametrize("password", [None, ""])
def test_pdf_pages_keep_their_numbers(password):
    result = read_document("download", pdf("Refunds", "", None, r"a\fb", password=password))
    scanned = "[Page 3 is scanned or a picture, and its text could not be read.]\n"
    assert result.text.split("\f") == ["# Refunds\n", "\n", scanned, "a b\n"]
    assert result.title == "Handbook"


def test_docx_keeps_structure_changes_equations_comments_and_margins():
    document = docx.Document()
    document.core_properties.title = "Handbook"
    document.add_heading("Refunds", 2)
    document.add_paragraph("Ask", style="List Bullet")
    for row, texts in zip(document.add_table(2, 2).rows, [("Plan", "Days"), ("Pro", "5")], strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.add_paragraph("HERE")
    document.add_comment(document.add_paragraph("Last").runs, "Check this")
    document.sections[0].footer.paragraphs[0].text = "Internal"
    changes = (
        b"<w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins><w:r><w:t>new </w:t></w:r></w:ins><m:oMath><m:f>"
        b"<m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den></m:f></m:oMath>"
    )
    data = edited(saved(document.save), "word/document.xml", b"<w:r><w:t>HERE</w:t></w:r>", changes)
    result = read_document("A.DOCX", data)
    assert result.text.startswith("## Refunds\n\n- Ask\n\nColumns: Plan | Days\nPlan: Pro | Days: 5\n\nnew a/b\n\nLast")
    assert "Check this" in result.text
    assert result.text.endswith("Internal")
    assert result.title == "Handbook"


def test_xlsx_reads_as_the_sheet_shows():
    def change(sheet):
        sheet.merge_cells("A1:F1")
        sheet.merge_cells("A4:A5")
        sheet["C4"].number_format, sheet["D4"].number_format, sheet["E4"].number_format = "0%", "00000", "$0.00"
        sheet["B4"].comment = openpyxl.comments.Comment("Late", "")

    header = ["Site", "Day", "Share", "Zip", "Price", "Sum"]
    rows = ["Sales"], [], header, ["Oslo", date(2024, 1, 2), 0.07, 150, 0.1 + 0.2, "=1+1"], [None] * 5 + ["=2+2"]
    data = edited(workbook(*rows, change=change), "xl/worksheets/sheet1.xml", b'ref="A1:F5"', b'ref="A1"')
    data = edited(data, "xl/worksheets/sheet1.xml", b"<f>1+1</f>", b"<f>1+1</f><v>2</v>")
    assert read_bytes("a.XLSX", data).split("\n") == [
        *("## Sheet", "", "Sales", "Columns: Site | Day | Share | Zip | Price | Sum"),
        "Site: Oslo | Day: 2024-01-02 | Share: 7% | Zip: 00150 | Price: 0.3 $ | Sum: 2",
        *("Site: Oslo | Sum: =2+2", "Comment on B4: Late"),
    ]


def test_a_vast_merged_range_costs_only_the_rows_that_exist():
    merge = b'</sheetData><mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>'
    assert read_bytes("a.xlsx", edited(workbook(["x"]), "xl/worksheets/sheet1.xml", b"</sheetData>", merge)).endswith(
        "\n\nx"
    )


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: pdf("x", password="secret"), "encrypted"),
        ("a.pdf", lambda: pdf(None, None), "scanned"),
        ("a.pdf", lambda: pdf("x")[:200], "corrupt"),
        ("a.pdf", lambda: b"<html>Not found</html>", "corrupt"),
        ("a.docx", lambda: b"plain text", "corrupt"),
        ("a.docx", lambda: saved(docx.Document().save), "empty"),
        ("a.docx", lambda: compound_file({"EncryptedPackage": b"x"}), "is encrypted"),
        ("a.doc", lambda: compound_file({"WordDocument": b"x"}), "Save it as .docx"),
        ("a.ppt", lambda: compound_file({"PowerPoint Document": b"x"}), "Save it as .pptx"),
        ("a.xls", lambda: b"\xd0\xcf\x11\xe0", "corrupt"),
        ("a.xlsx", lambda: workbook(["x"])[:-50], "corrupt"),
        ("a.xlsx", workbook, "empty"),
        (
            "a.xlsx",
            lambda: edited(workbook(), "xl/workbook.xml", b"<workbook ", b"<!DOCTYPE a []><workbook "),
            "declares",
        ),
        (
            "a.xlsx",
            lambda: edited(workbook(), "xl/workbook.xml", b"<sheets>", b"<sheets>" + b" " * (3 << 20)),
            "unpacks",
        ),
    ],
)
def test_refusals_give_the_reason(name, make, reason, monkeypatch, in_process):
    monkeypatch.setattr(office, "MAX_UNPACKED_BYTES", 2 << 20)
    with pytest.raises(InvalidInput, match=reason):
        read_bytes(name, make())


def test_a_librarys_warnings_never_reach_the_terminal():
    extension = b'<extLst><ext uri="x"/></extLst></worksheet>'
    Path("a.xlsx").write_bytes(edited(workbook(["cell"]), "xl/worksheets/sheet1.xml", b"</worksheet>", extension))
    Path("a.pdf").write_bytes(b"junk\n" + pdf("page"))
    code = "from airwing.stores.knowledge.readers import *\n"
    code += "for n in 'a.xlsx', 'a.pdf': print(read_bytes(n, open(n, 'rb').read()))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (run.stdout.split()[-2:], run.stderr) == (["cell", "page"], "")


def test_a_comment_in_a_pdf_is_no_heading():
    assert read_document("a.pdf", pdf("Refunds", "# do not edit")).text == "# Refunds\n\f    # do not edit\n"


def test_a_strict_workbook_reads_as_an_ordinary_one():
    ordinary = workbook(["Site", "Day"], ["Oslo", date(2024, 1, 2)])
    with ZipFile(BytesIO(ordinary)) as source, ZipFile(strict := BytesIO(), "w") as copy:
        for name in source.namelist():
            part = source.read(name)
            for kind in (b"spreadsheetml", b"officeDocument"):
                part = part.replace(b"schemas.openxmlformats.org/%s/2006" % kind, b"purl.oclc.org/ooxml/%s" % kind)
            copy.writestr(name, part)
    assert read_document("a.xlsx", strict.getvalue()) == read_document("a.xlsx", ordinary)
