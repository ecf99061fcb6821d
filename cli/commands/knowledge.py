"""The commands for collections: `ingest`, `search`, `grep` and `collections`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..connection import backend, connect
from ..output.terminal import console, count, listing, location, note, safe, say, to_json, warn, write, write_json
from .fields import fields_option, parse_fields
from .options import Encoding, Json, Key, Text, text_of

if TYPE_CHECKING:
    from ...client import Client, Collection
    from ...stores.knowledge.ingest.sync import IngestReport

SKIPPED_SHOWN = 20
LINES_COUNTED = 1_000
"""How far grep counts past its page. Counting every line with a common word is far slower than finding a page."""

InCollection = Annotated[str, Option("--collection", "-c", metavar="NAME", help="The collection.")]
Name = Annotated[str, Argument(metavar="COLLECTION")]
Query = Annotated[str, Argument(metavar="QUERY", help="Plain text, with no syntax.")]
Where = Annotated[list[str] | None, fields_option("--where", "Only documents with this metadata.")]
Metadata = Annotated[list[str] | None, fields_option("--metadata", "What filters select by.")]


def ingest(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files and folders.")],
    collection: InCollection = "default",
    prune: Annotated[bool, Option("--prune", help="Remove the documents whose files have gone.")] = False,
    hidden: Annotated[bool, Option("--hidden", help="Take hidden and git-ignored files too.")] = False,
    moved: Annotated[bool, Option("--moved", help="These paths were ingested before, from another place.")] = False,
    metadata: Metadata = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Read files and folders into a collection.

    A second run writes only what changed. A file that cannot be read is skipped, and reported with the reason.
    """
    options = {"prune": prune, "hidden": hidden, "moved": moved, "metadata": parse_fields(metadata, "--metadata")}
    with connect(create=True) as client:
        report = ingest_with_progress(client.knowledge(collection), paths, encoding=encoding, **options)
    if as_json:
        write_json(report)
    else:
        print_report(report, say, all_skipped=True)
        if report.ignored:
            note((f"Left out {count(len(report.ignored), 'hidden or git-ignored path')}. --hidden takes those.", "dim"))


def ingest_with_progress(collection: "Collection", paths: Sequence[str], **options: Any) -> "IngestReport":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.table import Column

    screen = console(stderr=True)
    name = TextColumn("{task.description}", "dim", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = "Reading", BarColumn(24), MofNCompleteColumn(), TimeRemainingColumn(), name
    with Progress(*columns, console=screen, transient=True, expand=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def advance(done: int, total: int, key: str) -> None:
            bar.update(task, completed=done, total=total, description=safe(key))

        return collection.ingest(paths, progress=advance, **options)


def print_report(report: "IngestReport", print_line: Callable[..., None], *, all_skipped: bool = False) -> None:
    shown = report.skipped if all_skipped else report.skipped[:SKIPPED_SHOWN]
    for skipped in shown:
        print_line((f"Skipped {skipped.path}: ", "yellow"), skipped.reason)
    figures = {name: getattr(report, name) for name in ("added", "updated", "unchanged", "removed")}
    words = [f"{number:,} {name}" for name, number in (figures | {"skipped": len(report.skipped)}).items() if number]
    print_line(f"Documents: {', '.join(words) or 'none found'}.")


def _existing(client: "Client", name: str) -> "Collection":
    """The collection, or NotFound. The client would treat a misspelt name as an empty collection."""
    from ...records import NotFound
    from ...records.errors import unknown

    if name not in (known := client.collections()):
        raise NotFound(f"{unknown('collection', name, known)} `airwing ingest PATH` makes one.")
    return client.knowledge(name)


def _searchable(client: "Client", name: str) -> "Collection":
    """An existing collection, with the data folder prepared for the index that a search builds."""
    from ..devstack.private_redis import prepare_data_dir

    collection = _existing(client, name)
    prepare_data_dir(backend(client).settings.data_dir)
    return collection


def search(
    query: Query,
    collection: InCollection = "default",
    top_k: Annotated[int, Option("--top-k", "-n", metavar="N", min=1, help="How many passages.")] = 5,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Find the passages that fit a query best."""
    query = text_of(query, "query")
    with connect() as client:
        hits = _searchable(client, collection).search(query, top_k, parse_fields(where, "--where"))
    if hits.notice:
        warn(hits.notice)
    if as_json:
        return write_json(hits)
    for number, hit in enumerate(hits):
        about = " · ".join([location(hit), f"score {hit.score:.2f}", *hit.headings[-1:]])
        say("\n" if number else "", (hit.key, "bold cyan"), (f"  {about}", "dim"))
        say("\n".join(f"  {line}".rstrip() for line in hit.text.strip().split("\n")))
    return None if hits else note(("No passage fits.", "dim"))


def grep(
    query: Query,
    collection: InCollection = "default",
    key: Annotated[str | None, Option(metavar="KEY", help="Only in this document.")] = None,
    offset: Annotated[int, Option(metavar="N", min=0, help="Skip this many lines.")] = 0,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", min=1, help="How many lines.")] = 100,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Find the lines that hold a text, in any case."""
    fields = parse_fields(where, "--where")
    with connect() as client:
        hits = _searchable(client, collection).grep(query, key, offset=offset, limit=limit, where=fields)
    if as_json:
        return write_json(hits.to_dict())
    for hit in hits:
        say((hit.key, "cyan"), (f":{hit.line}:", "dim"), hit.text)
    end = offset + len(hits)
    if end < (total := hits.total_up_to(end + LINES_COUNTED + 1)):
        lines = f"Over {count(total - 1, 'line')}" if total > end + LINES_COUNTED else count(total, "line")
        note((f"{lines} in all. For more, add --offset {end}.", "dim"))
    return None if hits else note(("No line holds that.", "dim"))


def list_collections(as_json: Json = False) -> None:
    """List the collections."""
    with connect() as client:
        _print_names(client.collections(), as_json)


def keys(name: Name, where: Where = None, as_json: Json = False) -> None:
    """List a collection's documents."""
    with connect() as client:
        collection = _searchable(client, name) if where else _existing(client, name)
        _print_names(collection.keys(parse_fields(where, "--where")), as_json)


def _print_names(names: list[str], as_json: bool) -> None:
    if as_json:
        return write_json(names)
    return write(safe("\n".join(names))) if names else note(("There are none.", "dim"))


def get(name: Name, key: Key, as_json: Json = False) -> None:
    """Print a document."""
    with connect() as client:
        collection = _existing(client, name)
        if (text := collection.get(key)) is None:
            raise _no_document(collection, key)
    return write_json({"key": key, "text": text}) if as_json else write(text, end_line=False)


def metadata(name: Name, key: Key, as_json: Json = False) -> None:
    """Print a document's metadata."""
    with connect() as client:
        collection = _existing(client, name)
        if (found := collection.metadata(key)) is None:
            raise _no_document(collection, key)
    if as_json:
        return write_json(found)
    return listing([*found.items()], False, "It has none.", lambda row: {"field": row[0], "value": to_json(row[1])})


def _no_document(collection: "Collection", key: str) -> Exception:
    from ...records import NotFound
    from ...records.errors import unknown

    return NotFound(unknown("document", key, collection.keys()))


def add(
    name: Name,
    key: Key,
    text: Text,
    title: Annotated[str | None, Option(metavar="TEXT", help="Counts in the ranking.")] = None,
    metadata: Metadata = None,
) -> None:
    """Add a document, or replace the one under this key."""
    text, fields = text_of(text, "text"), parse_fields(metadata, "--metadata")
    with connect(create=True) as client:
        client.knowledge(name).add(key, text, title, fields)
    note("Added.")


def remove(name: Name, key: Key) -> None:
    """Remove a document."""
    from ...records import NotFound

    with connect() as client:
        if not _existing(client, name).remove(key):
            raise NotFound(f"Collection {name!r} has no document {key!r}.")
    note("Removed.")


def language(
    name: Name,
    language: Annotated[str | None, Argument(metavar="[LANGUAGE]", help="Such as german, or none.")] = None,
    as_json: Json = False,
) -> None:
    """Print or set the language that words are stemmed in."""
    with connect() as client:
        if language:
            client.knowledge(name).set_language(language)
        language = _existing(client, name).language()
    return write_json(language) if as_json else write(language)


def model(
    name: Name,
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="Such as openai:NAME or local:REPO, or none.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Embed the documents here, and return when all are done.")] = False,
    as_json: Json = False,
) -> None:
    """Print or set the model by which a collection is searched for meaning."""
    with connect(create=model is not None) as client:
        if model is not None:
            client.knowledge(name).set_embedding_model(None if model.lower() == "none" else model, wait=wait)
        elif wait:
            collection = _existing(client, name)
            collection.set_embedding_model(collection.embedding_model(), wait=True)
        current = (collection := _existing(client, name)).embedding_model()
        if model and current and not wait and collection.keys():
            note(("Workers embed the documents in the background. --wait does it here.", "dim"))
    return write_json(current) if as_json else write(current or "none")


def delete(name: Name) -> None:
    """Delete a collection, with all its documents."""
    with connect() as client:
        _existing(client, name).delete()
    note("Deleted.")
