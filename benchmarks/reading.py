"""How well web pages are read, and how fast PDFs are, on a folder of your files.

python benchmarks/reading.py FOLDER

A page `a.html` is compared with `a.txt`, which holds the text of its article, and is skipped without one.
"All text" is the page before its clutter is removed. A PDF's time is compared with that of pypdf alone.
"""

from __future__ import annotations

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from pathlib import Path

from harness.report import parser, print_table
from pypdf import PdfReader

from airwing.stores.knowledge.readers import html, pdf
from airwing.stores.knowledge.readers.decoding import decode
from airwing.stores.knowledge.readers.extract import Unreadable

UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"  # in Thai, Japanese and Chinese, each character counts as a word


def words(text: str) -> Counter[str]:
    return Counter(re.findall(rf"[{UNSPACED}]|[^\W{UNSPACED}]+", text.casefold()))


def shares(path: Path) -> tuple[float, float, float] | None:
    """The article's share of all the text and of what is read, and how much of it is kept, in percent."""
    data, known = path.read_bytes(), path.with_suffix(".txt")
    everything, read = html.read_markup(decode(data)).text, words(html.read(data).text)
    article = words(re.sub(r" \(http\S+\)", "", everything)) & words(known.read_text(encoding="utf-8"))
    if not article:
        return None
    kept = 100 * (article & read).total()
    return 100 * article.total() / words(everything).total(), kept / max(read.total(), 1), kept / article.total()


def page_rows(paths: list[Path]) -> Iterator[Sequence[object]]:
    measured = {path.name: found for path in paths if path.with_suffix(".txt").exists() and (found := shares(path))}
    yield from ([name, *found] for name, found in measured.items())
    if columns := list(zip(*measured.values(), strict=True)):
        yield [f"mean of {len(measured)}", *map(statistics.mean, columns)]
        yield ["lowest", *map(min, columns)]
        yield ["pages under 50%", *(sum(share < 50 for share in column) for column in columns)]


def cpu_seconds(read: Callable[[bytes], object], data: bytes) -> float:
    began = time.process_time()
    read(data)
    return time.process_time() - began


def pdf_row(path: Path) -> list[object]:
    data = path.read_bytes()
    try:
        fast = cpu_seconds(pdf.read, data)
        pages = pdf.page_count(data)
    except Unreadable as error:
        return [f"{path.name} {error}", "", "", "", ""]
    try:
        slow = cpu_seconds(lambda data: [page.extract_text() for page in PdfReader(BytesIO(data)).pages], data)
    except Exception:
        return [path.name, pages, "fails", fast, ""]
    return [path.name, pages, slow, fast, slow / max(fast, 1e-6)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("folder", type=Path)
    folder: Path = options.parse_args().folder
    pages, pdfs = sorted(folder.glob("*.html")), sorted(folder.glob("*.pdf"))
    if not pages and not pdfs:
        options.error(f"{folder} holds no .html or .pdf file")
    if pages:
        print_table(
            ["page", "article in all text, %", "article in what is read, %", "article kept, %"], page_rows(pages)
        )
    if pdfs:
        print_table(["PDF", "pages", "pypdf, CPU s", "Airwing, CPU s", "times faster"], map(pdf_row, pdfs))
