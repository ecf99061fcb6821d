"""One collection's tantivy index: what it holds, and how it follows the feed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import tantivy
from tantivy import DocAddress, Query, Searcher, TextAnalyzerBuilder, Tokenizer

from ....records.knowledge import Document
from ....records.metadata import tags_of
from ...protocols.documents import Changes, DocumentStore, Head
from ...protocols.vectors import Vectors, vector_keeper_of
from ..chunks import Place
from ..vectors.rows import embedded_passages
from .grep import Fragment, fold
from .words import FIELDS, passage_fields

if TYPE_CHECKING:
    from ..vectors.matrix import Matrix, MatrixWriter

# The tags of a passage, beside those of its metadata, which begin with a quotation mark.
PASSAGE, EMBEDDED, UNEMBEDDED = "passage", "embedded", "unembedded"

# A passage's trigrams run this far into the next, where the two share a line.
OVERLAP_CHARS = 100

_THREAD_HEAP_BYTES = 80_000_000
_BULK_THREADS = 2
# tantivy merges this many segments of like size. Its Python API can neither turn that off nor ask about it.
_MERGE_SEGMENTS = 8
# A killed process loses no more work than this.
_COMMIT_PASSAGES = 50_000
# An index is rebuilt once it has this many more rows of removed passages than of live ones.
_SPARE_ROWS = 10_000
_VECTOR_BATCH = 100
_STATE_FILE = "state.json"


def _schema() -> tantivy.Schema:
    builder = (
        tantivy.SchemaBuilder()
        .add_text_field("key", tokenizer_name="raw", index_option="basic")
        .add_text_field("grams", tokenizer_name="grams", index_option="basic")
        .add_text_field("order", fast=True, tokenizer_name="raw", index_option="basic")
        .add_text_field("tags", tokenizer_name="raw", index_option="basic")
        .add_unsigned_field("row", indexed=True, fast=True)
        .add_bytes_field("record", stored=True)
    )
    for name in FIELDS:
        builder.add_text_field(name, tokenizer_name=name, index_option="freq")
    return builder.build()


SCHEMA = _schema()


def has_key(key: str) -> Query:
    return Query.term_query(SCHEMA, "key", key, "basic")


def has_tag(tag: str) -> Query:
    return Query.term_query(SCHEMA, "tags", tag, "basic")


def read_record(searcher: Searcher, address: DocAddress) -> list[str]:
    """Key, start, line, JSON with the rest, `after` and text. grep reads thousands, so what it needs is not in JSON."""
    return searcher.doc(address)["record"][0].decode().split("\n", 5)


def read_passage(searcher: Searcher, address: DocAddress) -> tuple[Fragment, tuple[str, ...]]:
    key, start, line, rest, after, text = read_record(searcher, address)
    title, headings, column, page, before = json.loads(rest)
    place = Place(int(start), int(start) + len(text), int(line), column, page)
    return Fragment(key, title, place, before, text, after), tuple(headings)


def _create(folder: Path) -> None:
    """Create an index that compresses records singly, for reads three times as fast. Only `meta.json` can set this."""
    tantivy.Index(SCHEMA, str(folder))
    meta = json.loads((folder / "meta.json").read_bytes())
    meta["index_settings"]["docstore_blocksize"] = 1
    (folder / "meta.json").write_text(json.dumps(meta))


class Layout(NamedTuple):
    """What an index holds, beside its passages' words."""

    grams: bool
    """Trigrams, for grep."""
    key_words: bool
    """The words of the documents' keys."""


class _State(NamedTuple):
    """Where a commit stands in the feed. It is kept beside the index, since an entry for it would skew the scores."""

    opstamp: int
    language: str
    model: str | None
    cursor: str
    rows: tuple[str, int, int, int] | None


class Index:
    """A tantivy index in `folder`, or in memory. The caller must lock it against other threads and processes."""

    def __init__(self, folder: Path | None, head: Head, layout: Layout) -> None:
        self._language, self._model = head.language, head.embedding_model
        self._folder, self._layout = folder, layout
        self._writer: tantivy.IndexWriter | None = None
        self._rows: MatrixWriter | None = None
        if folder and not (folder / "meta.json").exists():
            _create(folder)
        self._index = tantivy.Index.open(str(folder)) if folder else tantivy.Index(SCHEMA)
        self._index.config_reader("manual")
        for name in FIELDS:  # these only split, since `passage_fields` returns finished terms
            self._index.register_tokenizer(name, TextAnalyzerBuilder(Tokenizer.whitespace()).build())
        self._index.register_tokenizer("grams", TextAnalyzerBuilder(Tokenizer.ngram(3, 3)).build())
        self._load(self._saved_state())

    def suits(self, head: Head) -> bool:
        return (self._language, self._model) == (head.language, head.embedding_model)

    def _saved_state(self) -> _State | None:
        """None if the state is not that of the last commit, since a process was killed between writing the two."""
        if not self._folder or not (path := self._folder / _STATE_FILE).exists():
            return None
        state = _State(*json.loads(path.read_bytes()))
        current = (json.loads((self._folder / "meta.json").read_bytes())["opstamp"], self._language, self._model)
        return state if (state.opstamp, state.language, state.model) == current else None

    def _load(self, state: _State | None) -> None:
        self._index.reload()
        self.searcher = self._index.searcher()
        self.cursor = state and state.cursor
        self.matrix: Matrix | None = None
        if state and state.rows:
            from ..vectors.matrix import MatrixState, MatrixWriter  # loads numpy

            self._rows = self._rows or MatrixWriter(self._folder, MatrixState(*state.rows))
            self.matrix = self._rows.open()

    def follow(self, documents: DocumentStore, name: str, head: Head) -> None:
        """Apply every change up to `head`. Call `close_writer` afterwards, whatever happens."""
        if self.cursor == head.cursor:
            return
        wasteful = len(self.matrix or ()) > 2 * self.searcher.num_docs + _SPARE_ROWS
        page = documents.changes(name, self.cursor, head.cursor) if self.cursor and not wasteful else None
        if page and page.cursor == self.cursor:
            return  # another process has been here since `head` was read
        rebuild = False
        while not (state := page and self._write(self._writer_for(page, rebuild), page, documents, name, head)):
            if not (page := documents.changes(name, None, head.cursor)):
                return  # the collection was deleted meanwhile
            rebuild = True
        self._load(state)
        for path in self._folder.glob("*.vectors") if self._folder and rebuild else ():
            if not self._rows or path.name != self._rows.state.file:
                path.unlink()

    def _writer_for(self, first: Changes, rebuild: bool) -> tantivy.IndexWriter:
        """The writer to use. A few changes reuse the open one, so that they need not wait for its merges."""
        if rebuild or first.more or not self._writer:
            self.close_writer()
            threads = _BULK_THREADS if first.more else 1
            self._writer = self._index.writer(threads * _THREAD_HEAP_BYTES, threads)
        if rebuild:
            self._writer.delete_all_documents()
            self._rows = None
        return self._writer

    @property
    def may_be_merging(self) -> bool:
        return self._writer is not None and self.searcher.num_segments >= _MERGE_SEGMENTS

    def close_writer(self) -> None:
        """Wait for the merges that a commit started, end the writer's threads and free its memory."""
        writer, self._writer = self._writer, None
        if writer:
            writer.wait_merging_threads()

    def _write(
        self, writer: tantivy.IndexWriter, first: Changes, store: DocumentStore, name: str, head: Head
    ) -> _State | None:
        """Write and commit the pages from `first` on. None if the feed could not be followed to its end."""
        page, pending = first, 0
        while page:
            for key, document, vectors in self._with_vectors(page, store, name):
                writer.delete_documents_by_term("key", key)
                for entry in self._entries(document, vectors) if document else ():
                    writer.add_document(entry)
                    pending += 1
            if not page.more:
                return self._commit(writer, page.cursor)
            if pending >= _COMMIT_PASSAGES:
                self._commit(writer, page.cursor)
                pending = 0
            page = store.changes(name, page.cursor, head.cursor)
        return None

    def _commit(self, writer: tantivy.IndexWriter, cursor: str) -> _State:
        if self._rows:
            self._rows.flush()
        state = _State(writer.commit(), self._language, self._model, cursor, self._rows and self._rows.state)
        if self._folder:
            (draft := self._folder / f"{_STATE_FILE}.new").write_text(json.dumps(state))
            draft.replace(self._folder / _STATE_FILE)
        return state

    def _with_vectors(
        self, page: Changes, store: DocumentStore, name: str
    ) -> Iterator[tuple[str, Document | None, Vectors | None]]:
        keeper = vector_keeper_of(store) if self._model else None
        entries = iter(page.entries)
        while batch := list(islice(entries, _VECTOR_BATCH if keeper else 1)):
            held = keeper.vectors(name, [key for key, document in batch if document]) if keeper else {}
            for key, document in batch:
                yield key, document, held.pop(key, None)

    def _entries(self, document: Document, vectors: Vectors | None) -> Iterator[tantivy.Document]:
        tags = (PASSAGE, *tags_of(document.metadata))
        for place, headings, embeddable, row in embedded_passages(document, self._model, vectors):
            key, title, _, before, text, after = Fragment.cut(document, place, OVERLAP_CHARS)
            rest = json.dumps([title, headings, place.column, place.page, before], ensure_ascii=False)
            entry = tantivy.Document()
            entry.add_text("key", key)
            entry.add_bytes("record", f"{key}\n{place.start}\n{place.line}\n{rest}\n{after}\n{text}".encode())
            for tag in tags:
                entry.add_text("tags", tag)
            if not text.isspace() or not place.start:
                searched_key = key if self._layout.key_words else ""
                for name, words in passage_fields(searched_key, title, headings, text, self._language).items():
                    entry.add_text(name, words)
            if self._layout.grams:
                entry.add_text("order", f"{key}\0{place.start:08x}")
                # With the padding, every one or two characters begin some trigram.
                entry.add_text("grams", fold(text + after[:OVERLAP_CHARS]) + "\n\n")
            if embeddable:
                number = self._append(row)
                entry.add_text("tags", UNEMBEDDED if number is None else EMBEDDED)
                if number is not None:
                    entry.add_unsigned("row", number)
            yield entry

    def _append(self, row: bytes | None) -> int | None:
        """Add a row to the matrix, and return its number. None if there is no row, or it has other dimensions."""
        if row and not self._rows:
            from ..vectors.matrix import MatrixWriter

            self._rows = MatrixWriter.create(self._folder, len(row))
        return self._rows.append(row) if row and self._rows and len(row) == self._rows.state.width else None
