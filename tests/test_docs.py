"""The manual's code runs, its links lead somewhere, and its reference leaves nothing out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from airwing.config.modes import MODE_FIELDS
from airwing.config.settings import Settings
from airwing.records.log import LOGGED
from support.forking import Forked
from support.sandbox import need_bubblewrap

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.md")])
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def named(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(ROOT)))


def code_of(page):
    """The ```python blocks, each at its own line numbers. A fragment that cannot run alone is marked ```py."""
    lines, inside = [], False
    for line in page.read_text().splitlines():
        fence = line.startswith("```")
        lines.append(line if inside and not fence else "")
        inside = line == "```python" if fence else inside
    return "\n".join(lines)


@named([page for page in PAGES if code_of(page).strip()])
def test_a_pages_code_runs(path, tmp_path):
    if "run_command" in code_of(path):
        need_bubblewrap()
    (program := tmp_path / "page.py").write_text(code_of(path))
    process = Forked([program], tmp_path / "page.log")
    assert process.wait() == 0, process.output()


@named(EXAMPLES)
def test_an_example_runs(path):
    """In a new interpreter, so that it also shows that no import depends on an earlier one."""
    finished = subprocess.run([sys.executable, path], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert finished.returncode == 0 and finished.stdout.strip(), finished.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@named(PAGES)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/reference/settings.md", [f"AIRWING_{name.upper()}" for name in Settings.model_fields]),
        ("docs/reference/settings.md", [name.upper() for name in MODE_FIELDS if name != "limits"]),
        ("docs/reference/events.md", [f"`{kind.type}`" for kind in LOGGED]),
        ("README.md", [str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")]),
    ],
)
def test_the_reference_leaves_nothing_out(page, names):
    text = (ROOT / page).read_text()
    assert [name for name in names if name not in text] == []
