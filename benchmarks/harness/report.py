"""Results as Markdown, ready for the docs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is known."""
    print()
    for cells in (head, ["---"] * len(head)):
        print("|", " | ".join(cells), "|")
    for row in rows:
        print("|", " | ".join(map(cell, row)), "|", flush=True)


def cell(value: object) -> str:
    """No more digits than a run can vouch for."""
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
