"""One collection's tantivy index: what it holds, and how it follows the feed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import tantivy
from tantivy import Query, TextAnalyzerBuilder, Tokenizer

from ...records.knowledge import Document
from ..documents import Changes, DocumentStore, Head
from .chunks import Place, passages
from .grep import Stretch
from .words import analyzer, spell

# A passage's trigrams run this far into the next, where the two share a line.
REACH_CHARS = 100

_SMALL_HEAP, _BULK_HEAP = 15_000_000, 96_000_000
# A killed process loses no more work than this.
_COMMIT_PASSAGES = 50_000
# The one entry that is no passage. It holds the cursor, so that a commit moves both at once. No key is empty.
_STATE_KEY = ""

SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("key", tokenizer_name="raw", index_option="basic")
    .add_text_field("words", tokenizer_name="words", index_option="freq")
    .add_text_field("grams", tokenizer_name="grams", index_option="basic")
    .add_bytes_field("text", stored=True)
    .add_bytes_field("about", stored=True)
    .build()
)


def has_key(key: str) -> Query:
    return Query.term_query(SCHEMA, "key", key, "basic")


def read_passage(entry: tantivy.Document) -> tuple[Stretch, tuple[str, ...]]:
    key, title, place, before, after, headings = json.loads(entry["about"][0])
    return Stretch(key, title, Place(*place), before, entry["text"][0].decode(), after), tuple(headings)


class Index:
    """In `folder`, or in memory. Its caller lets one thread of one process at it at a time."""

    def __init__(self, folder: Path | None, language: str, *, grams: bool) -> None:
        self.language = language
        self._grams = grams
        self._index = tantivy.Index(SCHEMA, folder and str(folder))
        self._index.config_reader("manual")
        self._index.register_tokenizer("words", analyzer(language))
        self._index.register_tokenizer("grams", TextAnalyzerBuilder(Tokenizer.ngram(3, 3)).build())
        self._load()

    def _load(self) -> None:
        self._index.reload()
        self.searcher = self._index.searcher()
        self.cursor: str | None = None
        for _, address in self.searcher.search(has_key(_STATE_KEY), 1).hits:
            language, cursor = json.loads(self.searcher.doc(address)["about"][0])
            self.cursor = cursor if language == self.language else None

    def follow(self, documents: DocumentStore, name: str, head: Head) -> None:
        """Take in every change up to `head`."""
        if self.cursor == head.cursor:
            return
        page = documents.changes(name, self.cursor, head.cursor) if self.cursor else None
        writer = self._index.writer(_SMALL_HEAP if page and not page.more else _BULK_HEAP, 1)
        try:
            while not (page and self._write(writer, page, documents, name, head)):
                writer.rollback()
                writer.delete_all_documents()
                if not (page := documents.changes(name, None, head.cursor)):
                    return  # the collection was deleted meanwhile
        finally:
            writer.wait_merging_threads()  # ends the writer's threads, and frees its memory
        self._load()

    def _write(self, writer: tantivy.IndexWriter, first: Changes, store: DocumentStore, name: str, head: Head) -> bool:
        """False if the feed could not be followed to its end."""
        page, pending = first, 0
        while page:
            for key, document in page.entries:
                writer.delete_documents_by_term("key", key)
                for entry in self._entries(document) if document else ():
                    writer.add_document(entry)
                    pending += 1
            if pending >= _COMMIT_PASSAGES or not page.more:
                writer.delete_documents_by_term("key", _STATE_KEY)
                writer.add_document(_entry(_STATE_KEY, [self.language, page.cursor]))
                writer.commit()
                pending = 0
            if not page.more:
                return True
            page = store.changes(name, page.cursor, head.cursor)
        return False

    def _entries(self, document: Document) -> Iterator[tantivy.Document]:
        for place, headings in passages(document):
            key, title, _, before, text, after = Stretch.cut(document, place, REACH_CHARS)
            entry = _entry(key, [key, title, place, before, after, headings])
            entry.add_bytes("text", text.encode())
            if not text.isspace() or not place.start:
                entry.add_text("words", spell("\n".join((title or "", *headings, text))))
            if self._grams:
                # With the padding, every one or two characters open some trigram.
                entry.add_text("grams", (text + after[:REACH_CHARS]).casefold() + "\n\n")
            yield entry


def _entry(key: str, about: object) -> tantivy.Document:
    entry = tantivy.Document()
    entry.add_text("key", key)
    entry.add_bytes("about", json.dumps(about).encode())
    return entry
