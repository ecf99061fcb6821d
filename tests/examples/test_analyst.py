"""The analyst example, run as its README says, on real workers and in the real sandbox."""

import re
import runpy
import signal
import sys
from pathlib import Path

import pytest
from dotenv import dotenv_values
from openpyxl import Workbook
from PIL import Image, ImageFont

from airwing.testing import InMemoryClient
from support.redis_server import wait_until
from support.sandbox import bubblewrap  # noqa: F401

ANALYST = Path(__file__).parents[2] / "examples/analyst"


def test_the_analyst_outlives_its_workers_and_returns_a_chart(fleet, launch, tmp_path, bubblewrap):  # noqa: F811
    fleet.env |= dotenv_values(ANALYST / "settings.env") | {"AIRWING_AGENTS": str(ANALYST / "agents.py")}
    workbook = Workbook()
    for row in (["Region ", "Dollars"], ["North", 100], ["South", 150.5], ["North ", 300], [None, None]):
        workbook.active.append(row)
    workbook.save(tmp_path / "mine.xlsx")
    first = fleet.start()
    application = launch(ANALYST / "analyse.py", "mine.xlsx", **fleet.env)

    command = wait_until(lambda: re.search(r"airwing (resolve (\S+) \S+) ", application.output()), 120)
    job = fleet.client.job(command[2])
    wait_until(lambda: job.info().reason == "callback")
    first.signal_all(signal.SIGKILL)
    first.wait()
    assert launch("-m", "airwing.cli", *command[1].split(), "0.5", **fleet.env).wait(60) == 0
    fleet.start()

    assert application.wait(120) == 0, application.output()
    assert job.result().output == "North: 200.00 euros, South: 75.25 euros. See chart.png."
    results = [event for event in job.events() if event.type == "call_finished"]
    assert [result.name for result in results] == [
        "load_skill",
        "run_command",
        "delegate",
        "request_rate",
        "run_command",
    ]
    (child,) = fleet.client.jobs(parent=job.id)
    assert child.agent == "checker" and "550.50" in fleet.client.job(child.id).result().output["detail"]
    assert len({event.worker for event in job.events() if event.type == "job_resumed"}) == 2
    with Image.open(tmp_path / "chart.png") as chart:
        bars = [sum(chart.getpixel((x, y)) == (70, 130, 180) for x in range(chart.width)) for y in (62, 102)]
    assert round(bars[1] / bars[0], 2) == round(75.25 / 200, 2) and results[-1].attachments[0].path == "chart.png"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs one of the example's scripts in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(next(ANALYST.rglob(name))), run_name="__main__")

    return run


def save_workbook(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("sales.xlsx")


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([], "no column region or dollars"),
        ([["region", "dollars"]], "no sales"),
        ([["region", "dollars"], ["North", 1], ["South", "=1+2"]], "Row 3 has a formula"),
        ([["region", "dollars"], [None, 5]], "Row 2 has dollars but no region"),
    ],
)
def test_a_workbook_that_would_give_wrong_totals_is_refused(script, rows, problem):
    save_workbook(*rows)
    with pytest.raises(SystemExit, match=problem):
        script("totals.py", "sales.xlsx")


def test_a_file_that_is_no_workbook_is_refused(script):
    Path("sales.xlsx").write_text("region,dollars")
    with pytest.raises(SystemExit, match=r"not an \.xlsx workbook"):
        script("totals.py", "sales.xlsx")


@pytest.mark.parametrize("has_font", [True, False])
def test_the_chart_tells_long_and_accented_names_apart(script, monkeypatch, has_font):
    def missing(font, *arguments, truetype=ImageFont.truetype, **options):
        return truetype("missing.ttf" if isinstance(font, str) else font, *arguments, **options)

    if not has_font:
        monkeypatch.setattr(ImageFont, "truetype", missing)
    charts = set()
    for region in ("Zürich", "Zärich", "North America and Canada, East", "North America and Canada, West"):
        Path("totals.csv").write_text(f'"{region}",1')
        script("chart.py", "1")
        charts.add(Path("chart.png").read_bytes())
    assert len(charts) == 4


def test_a_missing_workbook_or_a_used_name_is_explained(script, monkeypatch):
    with InMemoryClient() as client:
        submit = client.submit
        monkeypatch.setattr("airwing.client.Client", lambda: client)
        monkeypatch.setattr(client, "submit", lambda prompt, agent, mode, **options: submit(prompt, **options))
        with pytest.raises(SystemExit, match="No such file"):
            script("analyse.py", "sales.xlsx")
        submit("Another.", idempotency_key="used")
        save_workbook(["region", "dollars"])
        with pytest.raises(SystemExit, match="another --name"):
            script("analyse.py", "sales.xlsx", "--name", "used")
