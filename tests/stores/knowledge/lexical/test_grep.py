import pickle
import random
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwing.context import Context
from airwing.stores.knowledge import chunks
from airwing.stores.knowledge.lexical import grep, indexed_grep
from airwing.stores.knowledge.store import KnowledgeStore
from airwing.stores.memory.documents import InMemoryDocumentStore
from airwing.stores.redis.documents import RedisDocumentStore
from airwing.tools.builtin.knowledge import GrepKnowledge

PARTS = ["a", "b", "S", "ß", "İ", "i", "ﬃ", "f", "Σ", "ς", "日", "😀", " ", ".*", "\0", "\r", "\f", "\n", "\n\n# "]
TEXTS = st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from([1, 1, 1, 2, 30, 250])), max_size=30).map(
    lambda runs: "".join(part * times for part, times in runs)
)


class Elsewhere:
    """Documents that a KnowledgeStore does not know to be in memory, so that it greps through its index."""

    def __init__(self):
        self._store = InMemoryDocumentStore()

    def __getattr__(self, name):
        return getattr(self._store, name)


def brute_force(texts, query):
    needle = query.casefold()
    for key, text in sorted(texts.items()):
        for number, line in enumerate(text.split("\n"), 1):
            if needle and needle in line.casefold():
                origins = [column for column, char in enumerate(line) for _ in char.casefold()]
                at = line.casefold().index(needle)
                start, stop = origins[at], origins[at + len(needle) - 1] + 1
                pages = "\n".join([*text.split("\n")[: number - 1], line[:start]]).count("\f") + 1
                yield key, number, start + 1, pages if "\f" in text else None, line[max(0, start - 200) : stop + 200]


def seen(hits):
    return [(hit.key, hit.line, hit.column, hit.page, hit.text) for hit in hits]


@pytest.mark.parametrize("documents", [InMemoryDocumentStore, Elsewhere])
@settings(max_examples=80)
@given(texts=st.dictionaries(st.sampled_from("xyz"), TEXTS, min_size=1), rng=st.randoms(use_true_random=True))
def test_grep_equals_a_brute_force_scan(documents, texts, rng):
    store = KnowledgeStore(documents=documents())
    store.add_many(texts)
    # Tiny stretches put a border inside most matches.
    with patch.multiple(chunks, CHUNK_CHARS=17, _MIN_CHARS=3, _WINDOW_CHARS=90), patch.object(grep, "_SCAN_CHARS", 23):
        for length in (1, 1, 2, 2, 3, 5, 20, 100, 101, 400):
            key = rng.choice(sorted(texts))
            source = rng.choice([str, str.upper, str.casefold])(rng.choice(texts[key].split("\n")))
            query = source[rng.randrange(len(source) + 1) :][:length] or rng.choice(PARTS)
            expected = list(brute_force(texts, query))
            found = store.grep(query, limit=10_000)
            assert (seen(found), found.total) == (expected, len(expected))
            offset = rng.randrange(len(expected) + 1)
            page = store.grep(query, offset=offset, limit=2)
            assert [page.total_up_to(most) for most in (0, 3, 9)] == [min(most, len(expected)) for most in (0, 3, 9)]
            assert (seen(page), page.total) == (expected[offset : offset + 2], len(expected))
            assert seen(store.grep(query, key, limit=10_000)) == [each for each in expected if each[0] == key]


def test_a_hit_in_a_huge_line_is_a_short_excerpt(connection):
    for store in (KnowledgeStore(), KnowledgeStore(documents=RedisDocumentStore(connection))):
        store.add("k", "first\n" + "word " * 150_000 + "NEEDLE" + " word" * 1_000)
        assert seen(store.grep("needle")) == [("k", 2, 750_001, None, "word " * 40 + "NEEDLE" + " word" * 40)]
        assert store.grep("word").total == 1


def test_the_total_counts_past_the_first_thousands_of_passages():
    store = KnowledgeStore(documents=Elsewhere())
    store.add("k", "a needle\n\f" * 5_000)
    assert store.grep("needle", limit=0).total == 5_000


def test_a_page_reads_only_the_passages_that_it_needs():
    store = KnowledgeStore(documents=Elsewhere())
    store.add_many((f"k{number:03}", "a needle") for number in reversed(range(500)))
    with patch.object(indexed_grep, "read_record", wraps=indexed_grep.read_record) as read:
        page = store.grep("needle", limit=3)
        assert ([hit.key for hit in page], page.total_up_to(4), read.call_count) == (["k000", "k001", "k002"], 4, 4)
        assert (page.total, page.total, read.call_count) == (500, 500, 504)


def test_the_total_is_that_of_the_moment_of_the_grep(connection, tmp_path):
    for store in (KnowledgeStore(), KnowledgeStore(documents=RedisDocumentStore(connection), data_dir=tmp_path)):
        store.add_many(dict.fromkeys("abcde", "a needle"))
        page = store.grep("needle", limit=1)
        store.delete()
        copy = pickle.loads(pickle.dumps(page))
        assert (copy, copy.total, page.total) == (page, 5, 5)


def test_pages_keep_their_order_over_segments_replacements_and_near_misses():
    store, texts = KnowledgeStore(documents=Elsewhere()), {}
    for turn in range(6):
        keys = [
            f"{start}{number}" for start in ("", "1e", "a", "a b", "é", "😀", "\uffee") for number in range(turn, 12, 2)
        ]
        # A near miss has all the trigrams of "needle".
        texts |= (batch := {key: "need eedl edle" if (at + turn) % 11 else "needle" for at, key in enumerate(keys)})
        store.add_many(batch)
        expected = list(brute_force(texts, "needle"))
        assert [
            hit for at in range(len(expected) + 1) for hit in seen(store.grep("needle", offset=at, limit=1))
        ] == expected


def nfc(text):
    return unicodedata.normalize("NFC", text)


def plain_grep(lines, query):
    """The reference, for lines that are lists of whole letters."""
    needle = nfc(nfc(query).casefold())
    for number, letters in enumerate(lines, 1):
        folded = [nfc(nfc(letter).casefold()) for letter in letters]
        if (at := "".join(folded).find(needle)) >= 0:
            origins = [index for index, each in enumerate(folded) for _ in each]
            start, stop = (len("".join(letters[:n])) for n in (origins[at], origins[at + len(needle) - 1] + 1))
            yield "k", number, start + 1, None, "".join(letters)[max(0, start - 200) : stop + 200]


@pytest.mark.parametrize(
    ("documents", "lengths"),
    [
        (InMemoryDocumentStore, (1, 2, 3, 8, 100, 150)),
        (Elsewhere, (1, 2, 3, 8, 20)),
        (Elsewhere, (40, 60, 100, 150)),
    ],
)
def test_grep_finds_accents_composed_or_not(documents, lengths):
    rng = random.Random(0)

    def typed(letters):
        return [unicodedata.normalize(rng.choice(["NFC", "NFD"]), letter) for letter in letters]

    for _ in range(15):
        lines = [typed(rng.choices([*"eeéÉệß한하がΐ ", "கொ"], k=rng.choice([0, 5, 400]))) for _ in range(3)] + [["e"]]
        store = KnowledgeStore(documents=documents())
        store.add("k", "\n".join(map("".join, lines)))
        tiny = patch.multiple(chunks, CHUNK_CHARS=17, _MIN_CHARS=3, _WINDOW_CHARS=90)
        with tiny, patch.object(grep, "_SCAN_CHARS", 23):
            for length in lengths:
                line = rng.choice([line for line in lines if line])
                query = "".join(typed(line[rng.randrange(len(line)) :][:length]))
                assert seen(store.grep(query)) == list(plain_grep(lines, query))


@pytest.mark.parametrize("query", ["caf\u00e9", "cafe\u0301"])
async def test_the_tool_finds_either_form_of_an_accent_within_one_line(query):
    (store := KnowledgeStore()).add("k", "CAF\u00c9 " + "x" * 500 + " CAFE\u0301")
    (tool := GrepKnowledge()).bind_context(Context(knowledge=[store]))
    assert "Matches 1-2 of 2" in await tool.execute(query=query, key="k", line=1)
