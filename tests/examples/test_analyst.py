"""The analyst example, run as its README says, on real workers and in the real sandbox."""

import re
import signal
from pathlib import Path

from dotenv import dotenv_values
from openpyxl import Workbook
from PIL import Image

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
