"""Have a workbook analysed, and download the chart. With the same name again, this follows the job under way."""

import argparse
import random
from pathlib import Path

from openpyxl import Workbook

from airwing.client import Client, Conflict, InvalidInput, NotFound


def made_up_workbook(path):
    """Written once, since the same idempotency key needs the same bytes."""
    if not path.exists():
        chance, sheet = random.Random(0), (workbook := Workbook()).active
        sheet.append(["Order", "Region", "Dollars"])
        for order in range(1, 2_001):
            region = chance.choices(["North", "South", "East", "West"], [4, 3, 2, 1])[0]
            sheet.append([order, region, chance.randint(500, 90_000) / 100])
        workbook.save(path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workbook", nargs="?", type=Path, help="with columns region and dollars; by default made up")
    parser.add_argument("--name", default="sales-by-region")
    options = parser.parse_args()

    client = Client()
    try:
        job = client.submit(
            "Chart our sales by region, in euros.",
            agent="analyst",
            mode="analyst",
            files={"sales.xlsx": options.workbook or made_up_workbook(Path("made-up-sales.xlsx"))},
            idempotency_key=options.name,
        )
    except Conflict:
        raise SystemExit(f"The job {options.name} was given a different workbook. Choose another --name.") from None
    except InvalidInput as error:
        raise SystemExit(str(error)) from None
    for event in job.events():
        match event.type:
            case "call_finished":
                print(f"{event.name}: {' '.join(event.content.split())[:100]}", flush=True)
            case "call_waiting" if event.kind == "callback":
                print(f"Answer as the treasury with: airwing resolve {job.id} {event.call_id} 0.92", flush=True)
            case "job_resumed":
                print(f"Resumed on worker {event.worker}", flush=True)
    print(job.result().output)
    try:
        Path("chart.png").write_bytes(client.session(job.info().session).read_bytes("chart.png"))
    except NotFound:
        raise SystemExit("The job made no chart.") from None
    print("Downloaded chart.png.")


if __name__ == "__main__":
    main()
