"""`airwing migrate`: moves files, documents and notes to the stores that the settings name."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from ..connection import backend, connect
from ..output.terminal import console, say, write_json
from .options import Json

if TYPE_CHECKING:
    from ...stores.migration.locations import Kind
    from ...stores.migration.migrate import Progress

_FROM = "A store of files, documents or notes that no worker has recorded: redis, a URL or a dotted path."
_FROM_DATABASE = "The database that holds the documents or notes, if AIRWING_DATABASE_URL no longer names it."
_RECORD_ONLY = "Move nothing, and record the stores that the settings name. What other stores hold is left behind."


def migrate(
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would move, and change nothing.")] = False,
    sources: Annotated[list[str] | None, Option("--from", metavar="KIND=STORE", help=_FROM)] = None,
    from_database: Annotated[
        str | None, Option("--from-database", metavar="URL", envvar="FROM_DATABASE_URL", help=_FROM_DATABASE)
    ] = None,
    record_only: Annotated[bool, Option("--record-only", help=_RECORD_ONLY)] = False,
    as_json: Json = False,
) -> None:
    """Move files, documents and notes to the stores that the settings name.

    Stop the workers first, and run it with their new settings. It verifies every copy before it deletes anything.
    If it is interrupted, run it again.
    """
    from ...stores.migration.locations import Locations, describe
    from ...stores.migration.migrate import Migration

    if record_only and (dry_run or sources):
        raise BadParameter("--record-only moves nothing, so it cannot go with --dry-run or --from.")
    given = _parse_sources(sources or [])
    with connect() as client, _progress_bar() as progress:
        opened = backend(client)
        assert opened.connection
        locations = Locations(opened.connection, opened.settings, old_database=from_database)
        migration = Migration(locations, given, progress)
        if record_only:
            migration.record_only()
        moves = [(move, None) for move in migration.plan()] if dry_run or record_only else migration.run()
        unrecorded = migration.unrecorded()
    if as_json:
        write_json([asdict(move) | {"moved": items} for move, items in moves])
        return
    for move, items in moves:
        what = f"Would move the {move.kind}" if items is None else f"Moved the {move.kind} ({items:,})"
        say(f"{what} from {describe(move.source)} to {describe(move.target)}.")
    for kind in unrecorded:
        say(f"No worker has recorded where the {kind} are. If they are still in Redis, add `--from {kind}=redis`.")
    if not moves:
        say("Recorded the stores that the settings name." if record_only else "Nothing to move.")
    elif not dry_run:
        say("Start the workers, and give every client the same settings.")


def _parse_sources(options: list[str]) -> "dict[Kind, str]":
    from ...stores.migration.locations import KINDS, canonical

    sources: dict[Kind, str] = {}
    for option in options:
        kind, _, store = option.partition("=")
        if kind not in KINDS or store in ("", "sql") or ("://" in store and kind != "files"):
            raise BadParameter(
                "Write --from as KIND=STORE: files, documents or notes; redis, a dotted path or, for files, a URL."
            )
        sources[kind] = canonical(store)
    return sources


@contextmanager
def _progress_bar() -> "Generator[Progress]":
    from rich import progress as bars

    screen = console(stderr=True)
    step, items = bars.TextColumn("{task.description}"), bars.TextColumn("{task.fields[items]:,} items", "dim")
    columns = step, bars.BarColumn(24), bars.MofNCompleteColumn(), items, bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        tasks: dict[str, bars.TaskID] = {}

        def advance(step: str, done: int, total: int, items: int) -> None:
            if step not in tasks:
                tasks[step] = bar.add_task(step, items=0)
            bar.update(tasks[step], completed=done, total=total, items=items)

        yield advance
