"""totals.py WORKBOOK: write each region's dollars to totals.csv, largest first."""

import csv
import sys
from collections import Counter
from pathlib import Path

from openpyxl import load_workbook

head, *rows = load_workbook(sys.argv[1], data_only=True).worksheets[0].values
columns = [str(name).strip().lower() for name in head]
if missing := [name for name in ("region", "dollars") if name not in columns]:
    sys.exit(f"The first row has no column {' or '.join(missing)}. Its columns are {columns}.")

totals = Counter()
for number, row in enumerate(rows, 2):
    region, dollars = row[columns.index("region")], row[columns.index("dollars")]
    if isinstance(dollars, int | float):
        totals[str(region).strip()] += dollars
    elif dollars is not None:
        sys.exit(f"Row {number} has {dollars!r} for its dollars, which is no number.")

with Path("totals.csv").open("w", newline="") as file:
    csv.writer(file).writerows((region, f"{total:.2f}") for region, total in totals.most_common())
print(Path("totals.csv").read_text())
