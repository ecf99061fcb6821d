"""Collections and their documents."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field

from ...client.client import backend_of
from ...records import ConfigError, Forbidden, InvalidInput, NotFound, bounds
from ...records.errors import unknown
from ...records.knowledge import Document, Hit
from ...records.metadata import Where, check_where
from ...stores.knowledge.embedders.service import Embeddings
from ...stores.knowledge.readers.extract import Unreadable
from ...stores.knowledge.readers.formats import read_document
from ...stores.knowledge.store import LANGUAGES
from ..callers import Caller, needs
from ..names import Name
from .common import AppCaller, AppClient, Body, Cursor, Fields, Limit, Page, offset_of, page_by_name
from .job_bodies import EncodedFile

MAX_COUNTED_LINES = 1_000
# So that a collection which uses neither metadata nor embeddings answers exactly as in 0.1.
_OMIT_EMPTY = Field(exclude_if=lambda value: not value)

router = APIRouter(prefix="/collections", tags=["Knowledge"])


@dataclass(frozen=True)
class Collection:
    """A collection and its settings."""

    name: str
    language: str
    embedding_model: Annotated[str | None, _OMIT_EMPTY] = None


@dataclass(frozen=True)
class DocumentText:
    """A document's whole text, and its metadata."""

    key: str
    text: str
    metadata: Annotated[dict[str, Any], _OMIT_EMPTY] = field(default_factory=dict[str, Any])


@dataclass(frozen=True)
class Added:
    """How many documents were added or changed."""

    changed: int


@dataclass(frozen=True)
class Hits:
    """The passages that a search found."""

    items: list[Hit]
    notice: Annotated[str | None, _OMIT_EMPTY] = None


@dataclass(frozen=True)
class Matches:
    """One page of the lines that grep found."""

    items: list[Hit]
    cursor: str | None
    total: int | None


class CollectionChange(Body):
    """New settings for a collection. One that is left out stays as it is."""

    language: str | None = None
    """Chooses the stemmer and the stop words. `none` matches words as they are."""
    embedding_model: str | None = None
    """A hosted `provider:NAME`, the server's own `AIRWING_EMBEDDING_MODEL`, or null to search by words alone."""


class Content(Body):
    """Give either `text` or `base64`."""

    text: str | None = None
    base64: str | None = None
    """A file's bytes, which are read by the key's extension: PDF, Word, Excel, HTML and so on."""
    encoding: str | None = None
    """The encoding of a text file in `base64`, such as `cp1252`. By default it is detected."""
    title: str | None = None
    metadata: Fields | None = None
    """What filters select by."""

    def document(self, key: str) -> Document:
        if self.base64 is None and self.text is not None:
            return Document(key, self.text, self.title, metadata=self.metadata or {})
        if self.text is None and self.base64 is not None:
            try:
                extract = read_document(key, EncodedFile(base64=self.base64).decode(key), encoding=self.encoding)
            except Unreadable as error:
                raise InvalidInput(f"The document {key!r:.100} {error}") from None
            return Document(key, extract.text, self.title or extract.title, metadata=self.metadata or {})
        raise InvalidInput(f"Give the document {key!r:.100} either `text` or `base64`.")


class NewDocument(Content):
    """A document and its key. Give either `text` or `base64`."""

    key: str


class NewDocuments(Body):
    """Documents to add together."""

    documents: list[NewDocument]


async def _where(
    request: Request,
    where: Annotated[str | None, Query(description='A filter on metadata, as JSON: `{"locale": "de"}`.')] = None,
) -> Where | None:
    if len(request.query_params.getlist("where")) > 1:  # only the last would apply, and show more than was meant
        raise InvalidInput('Give `where` once, with all its fields: {"locale": "de", "acl": ["staff", "all"]}.')
    try:
        fields = None if where is None else json.loads(where)
    except (ValueError, RecursionError):
        raise InvalidInput('`where` must be a JSON object, such as {"locale": "de"}.') from None
    return check_where(fields) or None


WhereQuery = Annotated[Where | None, Depends(_where)]


@router.get("", openapi_extra=needs("read"))
async def list_collections(client: AppClient, limit: Limit = 100, cursor: Cursor = None) -> Page[str]:
    return page_by_name(await client.collections(), limit, cursor)


@router.get("/{collection}", openapi_extra=needs("read"))
async def get_collection(client: AppClient, collection: Name) -> Collection:
    """The first write makes a collection. Until then it reads as empty."""
    store = client.knowledge(collection)
    return Collection(collection, await store.language(), await store.embedding_model())


@router.patch("/{collection}", openapi_extra=needs("manage"))
async def update_collection(
    client: AppClient, caller: AppCaller, collection: Name, body: CollectionChange
) -> Collection:
    """A change of language rebuilds every index. After a change of model, workers embed the documents again."""
    store, sets_model = client.knowledge(collection), "embedding_model" in body.model_fields_set
    if body.language is None and not sets_model:
        raise InvalidInput("Give `language`, `embedding_model` or both.")
    if body.language is not None and body.language.lower() not in LANGUAGES:  # before the model is changed
        raise InvalidInput(unknown("language", body.language.lower(), LANGUAGES))
    if sets_model:
        _check_allowed(caller, body.embedding_model, Embeddings(backend_of(client).settings))
        try:
            await store.set_embedding_model(body.embedding_model)
        except ConfigError as error:  # the provider has refused the caller's model
            if caller.key:  # the model is the operator's own, and the message has its address
                raise
            raise InvalidInput(str(error)) from None
    if body.language is not None:
        await store.set_language(body.language)
    return await get_collection(client, collection)


def _check_allowed(caller: Caller, model: str | None, embeddings: Embeddings) -> None:
    """Any other name would have this server and the workers import a module, read a folder or download a model."""
    if model is None or (not caller.key and embeddings.is_remote(model)):
        return
    if not (own := embeddings.default) or model.strip() not in (own, embeddings.canonical(own)):
        # A hosted model is also the operator's to choose: it picks an endpoint, and spends on the operator's account.
        if caller.key:
            raise Forbidden("With a tenant's key, `embedding_model` is null or the one that new collections get.")
        raise InvalidInput(
            "Over HTTP, `embedding_model` is null, a hosted provider:NAME or the server's AIRWING_EMBEDDING_MODEL. "
            "Set any other with `airwing collections model`."
        )


@router.delete("/{collection}", status_code=204, openapi_extra=needs("manage"))
async def delete_collection(client: AppClient, collection: Name) -> None:
    await client.knowledge(collection).delete()


@router.get("/{collection}/search", openapi_extra=needs("read"))
async def search_collection(
    client: AppClient,
    collection: Name,
    query: Annotated[str, Query(description="Plain words, with no syntax.")],
    where: WhereQuery,
    top_k: Annotated[int, Query(ge=1, le=bounds.MAX_PAGE)] = 5,
) -> Hits:
    """The passages that fit the query best, best first. `notice` says why, if the embedding model was not used."""
    hits = await client.knowledge(collection).search(query, top_k, where)
    return Hits(hits, hits.notice)


@router.get("/{collection}/grep", openapi_extra=needs("read"))
async def grep_collection(
    client: AppClient,
    collection: Name,
    query: str,
    where: WhereQuery,
    key: Annotated[str | None, Query(description="Look in this document alone.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Matches:
    """The lines that hold the query literally, in any case.

    `total` counts those on all pages. It is null while more than 1,000 lie past this page.
    """
    offset = offset_of(cursor)
    hits = await client.knowledge(collection).grep(query, key, offset=offset, limit=limit, where=where)
    end = offset + limit
    total = await asyncio.to_thread(hits.total_up_to, end + MAX_COUNTED_LINES + 1)
    return Matches(hits, str(end) if end < total else None, total if total <= end + MAX_COUNTED_LINES else None)


@router.get("/{collection}/documents", openapi_extra=needs("read"))
async def list_documents(
    client: AppClient, collection: Name, where: WhereQuery, limit: Limit = 100, cursor: Cursor = None
) -> Page[str]:
    """The documents' keys, sorted."""
    return page_by_name(await client.knowledge(collection).keys(where), limit, cursor)


@router.post("/{collection}/documents", openapi_extra=needs("manage"))
async def add_documents(client: AppClient, collection: Name, body: NewDocuments) -> Added:
    """Add or replace documents, and count those that changed. If one is refused, none is stored."""
    documents = await asyncio.to_thread(lambda: [each.document(each.key) for each in body.documents])
    return Added(await client.knowledge(collection).add_many(documents))


@router.get("/{collection}/documents/{key}", openapi_extra=needs("read"))
async def get_document(client: AppClient, collection: Name, key: Name) -> DocumentText:
    if (text := await client.knowledge(collection).get(key)) is None:
        raise NotFound(f"The collection {collection!r} has no document {key!r:.200}.")
    return DocumentText(key, text, dict(await client.knowledge(collection).metadata(key) or {}))


@router.put("/{collection}/documents/{key}", status_code=204, openapi_extra=needs("manage"))
async def put_document(client: AppClient, collection: Name, key: Name, body: Content) -> None:
    """Add a document, or replace the one under this key. The next search sees it."""
    await client.knowledge(collection).add_many([await asyncio.to_thread(body.document, key)])


@router.delete("/{collection}/documents/{key}", status_code=204, openapi_extra=needs("manage"))
async def delete_document(client: AppClient, collection: Name, key: Name) -> None:
    await client.knowledge(collection).remove(key)
