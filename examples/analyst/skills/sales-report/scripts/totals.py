"""totals.py WORKBOOK: write each region's dollars to totals.csv, largest first."""

import csv
import sys
from collections import Counter
from pathlib import Path
from zipfile import BadZipFile

from openpyxl import load_workbook

try:
    sheet, formulas = (load_workbook(sys.argv[1], data_only=values).worksheets[0] for values in (True, False))
except (BadZipFile, KeyError):
    sys.exit("The file is not an .xlsx workbook. Save it as one.")
head, *rows = list(sheet.values) or [()]
columns = [str(name or "").strip().lower() for name in head]
if missing := [name for name in ("region", "dollars") if name not in columns]:
    sys.exit(f"The first row has no column {' or '.join(missing)}. Its columns are {columns}.")

totals = Counter()
for number, row in enumerate(rows, 2):
    region, dollars = row[columns.index("region")], row[columns.index("dollars")]
    cell = number, columns.index("dollars") + 1
    if isinstance(dollars, int | float):
        if region is None:
            sys.exit(f"Row {number} has dollars but no region. If it is a total, remove it.")
        totals[str(region).strip()] += dollars
    elif dollars is not None:
        sys.exit(f"Row {number} has {dollars!r} for its dollars, which is no number.")
    elif formulas.cell(*cell).value and sheet.cell(*cell).data_type == "n":  # a formula that gave "" has another type
        sys.exit(f"Row {number} has a formula with no saved value. Open the workbook in a spreadsheet, and save it.")
if not totals:
    sys.exit("The first sheet has no sales.")

with Path("totals.csv").open("w", newline="") as file:
    csv.writer(file).writerows((region, f"{total:.2f}") for region, total in totals.most_common())
print(Path("totals.csv").read_text())
