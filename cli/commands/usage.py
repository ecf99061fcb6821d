"""`airwing usage`: tokens and cost, by day, agent, mode, model and tenant."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from ..connection import connect
from ..output.terminal import Part, count, dollars, listing, note, warn
from .options import Json
from .periods import parse_period, time_option

if TYPE_CHECKING:
    from ...records import UsageRow


def usage(
    by: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Any of day, agent, mode, model and tenant, with commas. By default, day,agent."),
    ] = None,
    since: Annotated[str | None, time_option("From the start of this time's day:")] = None,
    until: Annotated[str | None, time_option("Only the days that begin before this time:")] = None,
    as_json: Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Sum tokens and cost by day, agent, mode, model or tenant."""
    from ...records.usage_report import split_dimensions

    if as_json and as_csv:
        raise BadParameter("Choose one of --json and --csv.")
    dimensions, (start, stop) = split_dimensions(by), parse_period(since, until)
    with connect() as client:
        rows = client.usage(dimensions, since=start, until=stop)
    if as_csv:
        return _write_csv(rows, dimensions)
    listing(rows, as_json, "No usage.", lambda row: _table_row(row, dimensions))
    return _note_total(rows) if rows and not as_json else None


def _write_csv(rows: Sequence["UsageRow"], dimensions: Sequence[str]) -> None:
    from dataclasses import fields

    from ...records.usage_report import DIMENSIONS, UsageRow
    from ..output.spreadsheet import write_csv

    columns = [*dimensions, *(field.name for field in fields(UsageRow) if field.name not in DIMENSIONS)]
    write_csv([columns, *([getattr(row, name) for name in columns] for row in rows)])


def _table_row(row: "UsageRow", dimensions: Sequence[str]) -> dict[str, Part]:
    counts = {"calls": row.calls, "input": row.input_tokens, "cached": row.cached_tokens, "output": row.output_tokens}
    cells: dict[str, Part] = {name: str(getattr(row, name) or "-") for name in dimensions}
    return cells | {name: f"{number:,}" for name, number in counts.items()} | {"cost": _cost(row)}


def _cost(row: "UsageRow") -> str:
    known = dollars(row.known_cost)
    if row.unpriced_tokens:
        return f"{known} + unknown" if known else "unknown"
    return known or "$0"


def _note_total(rows: Sequence["UsageRow"]) -> None:
    from ...records.usage_report import sum_rows

    (total,) = sum_rows(rows, ())
    note((f"In all: {count(total.input_tokens + total.output_tokens, 'token')}, cost {_cost(total)}.", "dim"))
    if total.unpriced_tokens:
        warn(f"No price was known for {count(total.unpriced_tokens, 'token')}. `--by model` names the models.")
