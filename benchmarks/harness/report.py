"""A benchmark's command line: its options in, and its results out as Markdown."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from itertools import chain


def parser(description: str | None, **defaults: float) -> argparse.ArgumentParser:
    """With an option for each keyword."""
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in defaults.items():
        made.add_argument(
            f"--{name.replace('_', '-')}", type=type(default), default=default, help=f"default: {default}"
        )
    return made


def arguments(description: str | None, **defaults: float) -> argparse.Namespace:
    return parser(description, **defaults).parse_args()


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is known."""
    print()
    for row in chain([head, ["---"] * len(head)], rows):
        print_row(row)


def print_row(row: Sequence[object]) -> None:
    print("|", " | ".join(map(cell, row)), "|", flush=True)


def cell(value: object) -> str:
    """No more digits than a run can vouch for."""
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
