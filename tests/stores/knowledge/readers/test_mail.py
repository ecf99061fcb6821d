import struct
from email.message import EmailMessage

import pytest

from airwing.stores.knowledge.readers.extract import Extract, Unreadable
from airwing.stores.knowledge.readers.formats import read_document
from support.documents import compound_file

compressed_rtf = pytest.importorskip("compressed_rtf")

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
HEAD = "From: Jörg <j@example.com>\nTo: desk@example.com\nSubject: Rückgabe\n\n"
ATTACHED = (
    "\n\n# Attachment: order.csv\n\nColumns: item | price\nitem: Kanne | price: 19"
    "\n\n[The attachment photo.png is binary, and not in a format that can be read as text.]"
)


def mail(body="Die Kanne kam beschädigt an.", **options):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "Jörg <j@example.com>", "desk@example.com", "Rückgabe"
    message.set_content(body, **options)
    return message


def properties(values, header=8):
    """The streams of an Outlook object, from each property's id to its value."""
    streams, table = {}, bytes(header)
    for number, value in values.items():
        if isinstance(value, int):
            table += struct.pack("<HHIq", 0x0003, number, 6, value)
            continue
        kind = {str: 0x001F, bytearray: 0x001E, bytes: 0x0102}[type(value)]
        data = value.encode("utf-16-le") if isinstance(value, str) else bytes(value)
        streams[f"__substg1.0_{number:04X}{kind:04X}"] = data
        table += struct.pack("<HHIq", kind, number, 6, len(data))
    return streams | {"__properties_version1.0": table}


def outlook(values, *attachments, header=32):
    common = {0x001A: "IPM.Note", 0x0037: "Rückgabe", 0x0C1A: "Jörg", 0x5D01: "j@example.com"}
    return {
        **properties(common | values, header),
        "__recip_version1.0_#00000000": properties({0x0C15: 1, 0x39FE: "desk@example.com"}),
        **{f"__attach_version1.0_#{number:08X}": part for number, part in enumerate(attachments)},
    }


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("charset", "transfer"), [("utf-8", "base64"), ("iso-8859-1", "quoted-printable"), ("utf-8", "8bit")]
)
def test_an_email_gives_its_headers_body_and_attachments(charset, transfer, newline):
    message = mail(charset=charset, cte=transfer)
    message.add_attachment(b"item;price\nKanne;19\n", "application", "octet-stream", filename="order.csv")
    message.add_attachment(PNG, "image", "png", filename="photo.png")
    assert read_document("a.eml", bytes(message).replace(b"\n", newline)) == Extract(
        f"{HEAD}Die Kanne kam beschädigt an.{ATTACHED}", "Rückgabe"
    )


@pytest.mark.parametrize(
    ("charset", "body", "text"),
    [
        ("utf-8", "Профиль".encode() + b"\xff", "Профиль\ufffd"),
        ("us-ascii", "Größe".encode(), "Größe"),
        ("unknown-8bit", "Größe".encode(), "Größe"),
        ("iso-8859-1", b"5 \x80", "5 €"),
        ("gb2312", "朱镕基".encode("gbk"), "朱镕基"),
    ],
)
def test_a_charset_is_taken_as_mail_programs_take_it(charset, body, text):
    assert read_document("a.eml", f"Content-Type: text/plain; charset={charset}\n\n".encode() + body).text == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("transfer", ["8bit", "quoted-printable", "base64"])
def test_an_email_that_an_editor_saved_again_reads_the_same(encoding, transfer):
    saved = bytes(mail(charset="iso-8859-1", cte=transfer)).decode("iso-8859-1").encode(encoding)
    assert read_document("a.eml", saved).text == f"{HEAD}Die Kanne kam beschädigt an."


def test_a_body_in_two_forms_is_read_once():
    message = mail("View this in HTML.")
    message.add_alternative("<style>p {}</style><p>Pay <b>19 €</b></p>", subtype="html")
    assert read_document("a.eml", bytes(message)).text == f"{HEAD}Pay 19 €"


def test_forwarded_messages_are_read_to_a_limited_depth():
    message = mail("level 6")
    for level in reversed(range(6)):
        message, inner = mail(f"level {level}"), message
        message.add_attachment(inner)
    text = read_document("a.eml", bytes(message)).text
    assert text.endswith("level 5\n\n[The attachment message is nested more than 5 attachments deep.]")


def test_a_damaged_attachment_or_a_cut_costs_only_its_part():
    message = mail("Body")
    message.add_attachment(b"PK\x03\x04cut", "application", "zip", filename="a.docx")
    text = read_document("a.eml", bytes(message)[:-10]).text
    assert text.startswith(f"{HEAD}Body\n\n[The attachment a.docx is corrupt")
    assert text.endswith("[The message is cut off here.]")


@pytest.mark.parametrize(
    "body",
    [
        {0x1000: "Größe 5 €"},
        {0x1000: bytearray("Größe 5 €".encode("cp1252")), 0x3FFD: 1252},
        {0x1013: "<p>Größe 5 €</p>".encode(), 0x3FDE: 65001},
        {0x1009: compressed_rtf.compress(rb"{\rtf1\ansi Gr\'f6\'dfe 5 \'80}")},
    ],
    ids=["unicode", "code page", "html", "rtf"],
)
def test_an_outlook_message_reads_as_an_email_does(body):
    files = {"order.csv": b"item;price\nKanne;19\n", "photo.png": PNG}
    data = compound_file(outlook(body, *(properties({0x3707: name, 0x3701: data}) for name, data in files.items())))
    assert read_document("download", data) == Extract(f"{HEAD}Größe 5 €{ATTACHED}", "Rückgabe")


def test_an_outlook_message_inside_another_is_read():
    inner = properties({0x3001: "Earlier"}) | {"__substg1.0_3701000D": outlook({0x1000: "Inner"}, header=24)}
    text = read_document("a.msg", compound_file(outlook({0x1000: "Outer"}, inner))).text
    assert text == f"{HEAD}Outer\n\n# Attachment: Earlier\n\n{HEAD}Inner"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.eml", b"Subject: a\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nMIAG"),
        ("a.msg", compound_file(outlook({0x001A: "IPM.Note.SMIME"}))),
    ],
    ids=["eml", "msg"],
)
def test_encrypted_mail_is_refused(name, data):
    with pytest.raises(Unreadable, match="is encrypted"):
        read_document(name, data)


def test_an_exchange_path_is_not_shown_as_an_address():
    data = compound_file(outlook({0x5D01: "/O=FIRM/CN=RECIPIENTS/CN=JORG@HQ"}))
    assert read_document("a.msg", data).text.startswith("From: Jörg\n")
