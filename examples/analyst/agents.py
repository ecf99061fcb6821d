"""An analyst that runs code, has its totals checked, and waits for another system. Workers load it by settings.env."""

import json
import os
import shlex
from pathlib import Path

from pydantic import BaseModel

from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import Callback, ToolContext, tool
from airwing.workers import Agent


@tool(idempotent=True)
def request_rate(ctx: ToolContext, currency: str) -> Callback:
    """Ask the treasury what a dollar is worth in a currency, and wait for its answer."""
    # A real one would send the treasury these two ids, with ctx.idempotency_key. Here, you are the treasury.
    print(f"The treasury is asked for {currency}: job {ctx.job_id}, call {ctx.call_id}.", flush=True)
    return Callback(timeout=7 * 86_400)


class Check(BaseModel):
    agrees: bool
    detail: str


# The two functions below stand in for a language model, so that this runs with no key.

SCRIPTS = "/skills/sales-report/scripts"
RECOUNT = """python - <<'END'
import csv, openpyxl
head, *rows = openpyxl.load_workbook("sales.xlsx", data_only=True).worksheets[0].values
column = [str(name).strip().lower() for name in head].index("dollars")
print(sum(row[column] or 0 for row in rows), sum(float(total) for _, total in csv.reader(open("totals.csv"))))
END"""


def demo_analyst(request):
    results = [message for message in request.messages if message.role == "tool"]
    if results and results[-1].is_error:
        return f"I could not finish. {results[-1].content}"
    match [result.content for result in results]:
        case []:
            return ToolCall("load_skill", {"name": "sales-report"})
        case [_]:
            return ToolCall("run_command", {"command": f"python {SCRIPTS}/totals.py sales.xlsx"})
        case [_, _]:
            task = {"task": "Check totals.csv against sales.xlsx.", "files": ["sales.xlsx", "totals.csv"]}
            return ToolCall("delegate", task | {"agent": "checker"})
        case [_, _, check]:
            agrees = json.loads(check)["agrees"]
            return ToolCall("request_rate", {"currency": "EUR"}) if agrees else f"The totals are wrong. {check}"
        case [_, _, _, rate]:
            return ToolCall("run_command", {"command": f"python {SCRIPTS}/chart.py {shlex.quote(rate)}"})
        case [*_, chart]:
            return f"{chart.splitlines()[1]}. See chart.png."


def demo_checker(request):
    if request.messages[-1].role != "tool":
        return ToolCall("run_command", {"command": RECOUNT})
    workbook, totals = map(float, request.messages[-1].content.split()[-2:])
    detail = f"The workbook adds up to {workbook:,.2f}, and the totals to {totals:,.2f}."
    return Check(agrees=abs(workbook - totals) < 1, detail=detail).model_dump_json()


def model(stand_in):
    return None if os.environ.get("AIRWING_MODEL") not in (None, "", "offline") else ScriptedModel(stand_in)


checker = Agent(
    "checker",
    description="Recomputes figures from their source, and says whether they agree.",
    instructions="You check another analyst's totals. Compute them again from the workbook, with code of your own.",
    model=model(demo_checker),
    tool_groups=["files", "code"],
    output_type=Check,
)

analyst = Agent(
    "analyst",
    instructions="You analyse workbooks. Compute with code, never in your head, and follow the skill that fits.",
    model=model(demo_analyst),
    tools=[request_rate],
    skills=[Path(__file__).with_name("skills")],
    subagents=[checker],
)
