import subprocess
import sys
from pathlib import Path

import pytest

pypdf = pytest.importorskip("pypdf")
annotations = pytest.importorskip("pypdf.annotations")
pytest.importorskip("pypdfium2")


def test_the_reading_benchmark_measures_a_page_and_a_pdf(tmp_path):
    (tmp_path / "a.html").write_text("<nav><a href=/>Home</a> <a href=/b>News</a></nav><p>Rain fell")
    (tmp_path / "a.txt").write_text("Rain fell")
    writer = pypdf.PdfWriter()
    writer.add_blank_page(100, 100)
    writer.add_annotation(0, annotations.Text(rect=(0, 0, 9, 9), text="Seen"))
    writer.write(tmp_path / "b.pdf")
    script = Path(__file__).parents[2] / "benchmarks" / "reading.py"
    output = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, check=True).stdout
    assert "| a.html | 50.0 | 100 | 100 |" in output
    assert "| b.pdf | 1 |" in output
