import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwing.stores.knowledge.lexical import words
from airwing.stores.knowledge.store import LANGUAGES, KnowledgeStore

PADDING = " Nothing much stands beside it, though plenty of ordinary prose follows." * 12


def search(query, documents, language="english"):
    store = KnowledgeStore()
    store.set_language(language)
    store.add_many({"0": "zzz", **documents})
    return store.search(query, 10)


def assert_order(query, documents, language="english"):
    """The first document wins, and not by a tie."""
    hits = search(query, documents, language)
    assert [hit.key for hit in hits[:1]] == [next(iter(documents))]
    assert len(hits) == 1 or hits[0].score > hits[1].score
    return hits


@pytest.mark.parametrize(
    ("query", "exact", "near"),
    [
        ("3.8", "3.8", "8.3"),
        ("3.8", "3.8", "3.8.1"),
        ("3.8", "v3.8.1", "1.3.8"),
        ("3.10", "python3.10", "python 3.1 or 10.3"),
        ("v1.22.3", "lib-1.22.3.tar.gz", "1.22.4 3"),
        ("1.2.0-rc1", "1.2.0-rc1", "1.2.0-rc2"),
        ("10.0.1.2", "http://10.0.1.2:8080/up", "10.0.2.1"),
        ("10.0.1.2", "10.0.1.2/24", "10.0.1.20"),
        ("2001:db8::1", "[2001:0DB8:0:0:0:0:0:1]:80", "2001:db8:1::"),
        ("ERR-4021", "code=err_4021,", "4021 ERR-4012"),
        ("AB1234", "AB-1234", "1234 CD-9 AB"),
        ("AB-1234", "AB1234", "AB-4321 CD-1234"),
        ("AB 1234", "AB-1234", "AB-4321"),
        ("AB-1234", "AB 1234", "1234 or AB"),
        ("CVE-2021-44228", "(CVE\u20112021\u201144228)", "CVE-2021-4428 44228"),
        ("2024-03-05", "2024-03-05T10:30:00Z", "2024-05-03"),
        ("2024-03-25", "25.03.2024", "2024-03-24 25"),
        ("2024-03-05", "March 5th, 2024", "2024-05-03"),
        ("5 March 2024", "2024/3/5", "2024-05-03"),
        ("9:30", "09:30:15", "30:09 9"),
        ("555-010-4477", "+1 (555) 010 4477", "555-4477-010"),
        ("5550104477", "555.010.4477", "555 4477"),
        ("030 1234567", "+49 30 1234567", "030 7654321"),
        ("1250000", "1,250,000", "250 1 000"),
        ("1,250.50", "1.250,50", "50.250,1"),
        ("1,250,000", "1\u202f250\u202f000", "250,000 1"),
        ("1,250", "1250", "250 1"),
        ("2.5", "2,5", "5.2"),
        ("ann.lee@example.com", "<Ann.Lee@example.com>.", "lee.ann@example.com"),
        ("§ 12(3)(b)", "12(3)(b)", "3(12)(b)"),
        ("4.2.1", "a,7,4.2.1,9", "4.1.2"),
        ("4.7", "٤.٧", "7.4"),
        ("00:11:22:33:44:55", "00-11-22-33-44-55", "55-44-33-22-11-00"),
        ("001a.2b3c.4d5e", "00:1A:2B:3C:4D:5E", "00:1A:2B:3C:4D:5F"),
        ("978-3-16-148410-0", "9783161484100", "978-3-16-0-148410"),
        ("0306406152", "0-306-40615-2", "306 2"),
        ("DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "DE89"),
        ("GB29 NWBK 6016 1331 9268 19", "GB29NWBK60161331926819", "GB29 NWBK"),
        ("db.prod.internal", "db.prod.internal", "prod.db.internal"),
        ("/var/log/syslog", "/var/log/syslog.1", "/log/var"),
        ("1920x1080", "1920×1080", "1080x1920"),
    ],
)
def test_an_exact_code_beats_a_shorter_passage_with_the_same_digits(query, exact, near):
    assert_order(query, {"1": f"See {exact} first.{PADDING}", "2": f"See {near}"})


@pytest.mark.parametrize(
    ("language", "spellings"),
    [
        ("portuguese", "devolução devoluções devolucao devolucoes"),
        ("portuguese", "cartão cartões cartao cartoes"),
        ("portuguese", "disponível disponíveis disponiveis"),
        ("german", "für fur"),
        ("danish", "nøgle nogle"),
        ("none", "ज़रूर जरूर"),
        ("none", "col·legi collegi"),
        ("english", "U.S.A. USA"),
        ("english", "Node.js nodejs"),
        ("french", "rembourser remboursée remboursees REMBOURSÉ"),
        ("spanish", "información informaciones informacion"),
        ("italian", "attività attivita"),
        ("turkish", "ürün Ürünler urun urunler ÜRÜNLERİ"),
        ("turkish", "IŞIK ışık isik Işıklar"),
        ("hungarian", "számlák számláról szamlak szamlarol számlát"),
        ("romanian", "informație informaţiile informatiile"),
        ("finnish", "päivä päivässä paivassa"),
        ("german", "Haus Häuser Haeuser"),
        ("german", "Größe Groesse GRÖSSE"),
        ("english", "Müller Mueller"),
        ("english", "İstanbul istanbul ISTANBUL ıstanbul"),
        ("danish", "Århus Aarhus"),
        ("norwegian", "Tromsø Tromsoe Tromsö"),
        ("greek", "κόσμος ΚΟΣΜΟΣ κοσμοσ κόσμου"),
        ("russian", "ёлка елки Ёлками"),
        ("arabic", "أحمد احمد أَحْمَد"),
        ("arabic", "المدرسة المدرسه مدرسة"),
        ("arabic", "مستشفى مستشفي"),
        ("none", "کیف كيف"),
        ("none", "۱۴۰۲ ١٤٠٢ 1402 １４０２"),
        ("none", "می\u200cخواهم میخواهم می_خواهم"),
        ("tamil", "புத்தகம் புத்தகங்கள்"),
        ("english", "O'Brien O’Brien OʼBrien O´Brien OBrien"),
        ("english", "カメラ かめら ｶﾒﾗ"),
        ("english", "Łódź Lodz"),
        ("english", "Đorđe Djordje"),
        ("french", "cœur coeurs"),
        ("english", "e-mail email E-Mails"),
        ("english", "log_in login log-in"),
        ("english", "data_base database"),
    ],
)
def test_each_spelling_finds_every_other(language, spellings):
    """An underscore stands for a space."""
    texts = [each.replace("_", " ") for each in spellings.split()]
    texts.append(unicodedata.normalize("NFD", texts[0]))
    for text in texts:
        store = KnowledgeStore()
        store.set_language(language)
        store.add("1", text)
        assert [query for query in texts if not store.search(query)] == [], text


@pytest.mark.parametrize(
    ("language", "compound", "parts"),
    [
        ("german", "Urlaubsanträge", "Urlaub Antrag"),
        ("german", "Krankenversicherungsbeitrag", "Versicherung Beitrag"),
        ("german", "Kündigungsfrist", "Kuendigung Fristen"),
        ("german", "Qualitaetssicherung", "Qualität Sicherung"),
        ("german", "Busfahrer", "Bus Fahrer"),
        ("dutch", "loonstrook", "loon strook"),
        ("dutch", "verzekeringsmaatschappij", "verzekering maatschappij"),
        ("swedish", "bilförsäkringen", "bil försäkring"),
        ("danish", "arbejdsmiljø", "arbejde miljø"),
        ("norwegian", "barnehage", "barn hage"),
        ("finnish", "työsopimus", "työ sopimus"),
        ("hungarian", "munkaszerződés", "munka szerződés"),
    ],
)
def test_compounds_match_their_parts_both_ways_and_the_whole_word_wins(language, compound, parts):
    apart = " xyz ".join(reversed(parts.split()))
    assert len(assert_order(compound, {"1": f"{compound} xyz qqq www", "2": apart}, language)) == 2
    for part in parts.split():
        assert len(assert_order(part, {"1": f"{part} xyz qqq www", "2": compound}, language)) == 2


def test_words_typed_apart_prefer_their_compound_to_one_of_them():
    assert_order("Urlaub Antrag", {"1": "Der Urlaubsantrag liegt vor.", "2": "Der Antrag liegt vor."}, "german")
    assert_order("login", {"1": "Log in here.", "2": "The log grows."})


@pytest.mark.parametrize(
    ("query", "key", "other"),
    [
        ("refund policy", "refund-policy_2024.pdf", "refund-form.pdf"),
        ("2024 refund policy", "refund-policy_2024.pdf", "refund-policy_2023.pdf"),
        ("open refund-policy.pdf", "a/refund-policy.pdf", "a/refund-policy.docx"),
        ("legal terms", "legal/terms.md", "sales/terms.md"),
        ("diet", "customer_diet", "customer_name"),
        ("create an issue", "github_createIssue", "github_closeIssue"),
        ("104327", "invoices/104327.pdf", "invoices/104328.pdf"),
        ("release 2.14", "release-2.14.md", "release-14.2.md"),
        ("user name", "user.name", "user.city"),
        ("report 2023", "report2023.pdf", "report2022.pdf"),
        ("1042", "invoice_1042.pdf", "invoice_1043.pdf"),
        ("café", "https://example.com/caf%C3%A9", "notes"),
        ("about", "about.md", "notes"),
        ("IT policy", "IT-policy.pdf", "HR-policy.pdf"),
        ("resume", "C:\\Files\\Résumé.docx", "notes"),
    ],
)
def test_keys_are_searched(query, key, other):
    assert_order(query, {key: "Same text.", other: "Same text."})


@pytest.mark.parametrize(
    ("query", "exact", "near"),
    [
        ("IT support", "IT support", "support for it"),
        ("vitamin d", "vitamin D", "vitamin C, he'd say"),
        ("Plan A", "Plan A", "a Plan B"),
        ("May invoice", "invoice for May", "an invoice may"),
        ("US tax", "U.S. tax", "tax for us"),
    ],
)
def test_a_stop_word_that_is_written_as_a_name_counts(query, exact, near):
    assert_order(query, {"1": f"Here we describe {exact} today.", "2": near})


@pytest.mark.parametrize("query", ["A refund", "May I refund it?", "IS IT A REFUND"])
def test_other_stop_words_in_capitals_do_not_count(query):
    assert not search(query, {"1": "A cat. IT is due in May."})


def test_an_extension_or_a_numeric_id_moves_nothing():
    hits = search("pdf export takes 30 days", dict.fromkeys(["30", "doc-30", "7.pdf", "x.md"], "An export."))
    assert (len(hits), len({hit.score for hit in hits})) == (4, 1)
    assert not search("pdf", {"b.pdf": "Text."})


def test_a_long_file_does_not_crowd_out_others_by_its_name():
    hits = search("refund", {"refund.md": (PADDING + "\n\n") * 50, "b": "A refund." + PADDING, "c": "Refunds."})
    assert {hit.key for hit in hits[:2]} == {"b", "c"}


def test_a_query_asks_for_few_frequencies():
    asked = []
    words.query_terms(" ".join(f"wortbildung{'la' * n}" for n in range(20)), "german", lambda t: asked.append(t) or 0)
    assert 0 < len(asked) <= 24


@pytest.mark.parametrize(
    ("query", "text"),
    [("city", "Two Cities"), ("crèmes", "CRÈME"), ("e-mail", "Email"), ("login", "Log in"), ("to be", "To be")],
)
def test_the_prefilter_keeps_what_matches(query, text):
    assert any(word in text.lower() for word in words.query_words(query, "english"))


@settings(max_examples=300, derandomize=True)
@given(st.text(st.characters() | st.sampled_from("aB019 .,:-_/@'()é²٣\u0301\n\ud800")), st.sampled_from(LANGUAGES))
def test_any_text_gives_terms_that_the_index_can_hold(text, language):
    terms = words.query_terms(text, language, lambda _: 1)
    assert all(term.field in words.FIELDS and weight > 0 for term, weight in terms.items())
    fields = words.passage_fields(text, None, (), text, language)
    assert all(term.text in fields[term.field].split() for term in words.text_terms(text, language))
    assert all(words.query_words(text, language))
