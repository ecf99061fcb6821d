"""Opening and searching the console's lists, in headless Chromium, with many jobs stored and many calls waiting.

    python benchmarks/console.py [--jobs N] [--calls N] [--items N] [--repeats N]

The jobs are copies of a finished one, each in a session of its own. The calls are real, and wait for approval. There
are `items` each of documents, schedules, tenants and deliveries that fail, and a year of usage by 20 agents. Each time
runs from the change of address, or from the last key of a search, to the frame that shows the result. A search that
asks the server includes the 200 ms that the page waits for another key.
"""

from __future__ import annotations

import asyncio
import base64
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator

from harness.clones import PREFIX, clone_in_redis
from harness.report import arguments, print_table
from harness.servers import Server, environment
from harness.stack import JOB, Stack
from playwright.sync_api import Page, sync_playwright

_AT_ONCE = 200
_DAYS, _AGENTS = 365, 20
_ROWS, _CARDS = "tbody tr", ".pending"

# Opens an address, or types in the search box, and waits for a frame in which `selector` has `count` matches or more.
# With `exact`, it must have no more. Gives the time, and the longest task on the page's thread.
_TIMED = """async ([address, typed, selector, count, exact]) => {
  const tasks = new PerformanceObserver((list) => seen.push(...list.getEntries()));
  const seen = [];
  tasks.observe({ type: "longtask" });
  const began = performance.now();
  // The page before may match too, and it stays until the router has seen the new address.
  if (address) await new Promise((seen) => (addEventListener("hashchange", seen), (location.hash = address)));
  else Object.assign(document.querySelector("[type=search]"), { value: typed }).dispatchEvent(new Event("input"));
  for (;;) {
    await new Promise((next) => requestAnimationFrame(() => setTimeout(next)));
    const found = document.querySelectorAll(`main:not(.loading, :has([inert])) ${selector}`).length;
    if (exact ? found === count : found >= count) break;
    if (performance.now() - began > 120_000) throw new Error(document.querySelector("main").innerText.slice(0, 500));
  }
  const took = performance.now() - began;
  seen.push(...tasks.takeRecords());
  tasks.disconnect();
  return [took, Math.max(0, ...seen.map((task) => task.duration))];
}"""


class Console(Server):
    def __init__(self, redis_url: str) -> None:
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}/"
        command = ["-m", "airwing.cli", "serve", "--port", self.port]
        self.start(sys.executable, *command, env=environment(AIRWING_REDIS_URL=redis_url))
        self.wait_until(self.listens)


async def ask(stack: Stack, calls: int) -> None:
    for start in range(0, calls, _AT_ONCE):
        numbers = range(start, min(calls, start + _AT_ONCE))
        await asyncio.gather(*(stack.client.submit("ask", session=f"order-{n}.", **JOB) for n in numbers))


def add_usage(stack: Stack) -> None:
    """As `daily_usage.lua` stores it. No job can be run on an earlier day."""
    today, amounts = int(time.time() // 86_400), "100 900000 300000 0 40000 2500000000 0"
    with stack.store.redis.pipeline(transaction=False) as pipe:
        for day in range(today - _DAYS, today):
            totals = {f"agent=agent-{n}\tmode=pilot\tmodel=model-{n % 4}": amounts for n in range(_AGENTS)}
            pipe.hset(f"{PREFIX}usage:{day}", mapping=totals).zadd(f"{PREFIX}usage-days", {day: day})
        pipe.execute()


def fill(stack: Stack, console: Console, jobs: int, calls: int, items: int) -> None:
    # The console's own server is the webhook's receiver. It answers 404, so each delivery gives up.
    secret = f"whsec_{base64.b64encode(os.urandom(32)).decode()}"
    webhook = {"URL": f"{console.url}nowhere", "SECRET": secret, "STATUSES": "cancelled", "GIVE_UP_SECONDS": "0"}
    variables = {f"AIRWING_WEBHOOKS__SHOP__{name}": value for name, value in webhook.items()}
    worker, client = stack.add_workers(AIRWING_AGENTS="harness.sleeping_agents", **variables), stack.sync_client
    worker.wait_until(client.webhooks)
    report = client.schedule("report", "0", cron="@yearly", **JOB)  # its one job is the oldest, the worst case
    due = int(time.time() - 1) * 1000
    stack.store.redis.hset(f"{PREFIX}schedule:report", "due", due)
    stack.store.redis.zadd(f"{PREFIX}schedules-due", {"report": due})
    worker.wait_until(lambda: report.info().last_job)
    for n in range(items):
        client.submit("0", delay=3600, **JOB).cancel()
        client.schedule(f"schedule-{n}.", "0", cron="@yearly", **JOB)
        client.tenant(f"tenant-{n}.", max_cost=100)
    client.knowledge("handbook").add_many({f"page-{n}.md": f"Part {n}. Refunds take a week." for n in range(items)})
    add_usage(stack)
    source = client.submit("0", **JOB)
    source.result(60)
    clone_in_redis(stack.store.redis, [source.id], jobs)
    asyncio.run(ask(stack, calls))
    worker.wait_until(lambda: not any(client.jobs(status=status, limit=1) for status in ("queued", "running")))


def steps(jobs: int, calls: int, items: int) -> dict[str, list[object]]:
    """The arguments of `_TIMED`, in order. The searches are for the oldest job and the newest call: the worst cases."""

    def opening(address: str, selector: str, count: int, exact: bool = False) -> list[object]:
        return [f"#/{address}", None, selector, count, exact]

    def searching(typed: str, selector: str, count: int) -> list[object]:
        return [None, typed, selector, count, True]

    return {
        "open Jobs": opening("jobs", _ROWS, min(50, jobs)),
        "search prompts, with a page of recent matches": searching("ticket", _ROWS, min(50, jobs)),
        "search prompts, with only the oldest job matching": searching("Ticket 0:", _ROWS, 1),
        "open Inbox": opening("inbox", _CARDS, min(50, calls)),
        "search Inbox, with only the newest call matching": searching(f"order-{calls - 1}.", _CARDS, 1),
        "open Jobs by metadata, with only the oldest job matching": opening("jobs?metadata=customer=0", _ROWS, 1, True),
        "open Fleet": opening("fleet", ".load", 1),
        "open Jobs by status and time": opening("jobs?status=succeeded&hours=24", _ROWS, min(50, jobs)),
        "open Sessions": opening("sessions", "tbody a[href*=sessions]", min(50, jobs)),
        "filter the listed sessions": searching(f"order-{calls - 1}.", _ROWS, 1),
        "open Usage": opening("usage", ".piece", 1),
        "open Knowledge": opening("knowledge", ".document", min(100, items)),
        "open Schedules": opening("schedules", _ROWS, min(100, items)),
        "search Schedules": searching(f"schedule-{items - 1}.", _ROWS, 1),
        "open a schedule whose only job is the oldest": opening("schedules/report", _ROWS, 1, True),
        "open Tenants": opening("tenants", _ROWS, min(100, items)),
        "search Tenants": searching(f"tenant-{items - 1}.", _ROWS, 1),
        "open Webhooks": opening("webhooks", "a[href*=shop]", 1),
        "open an endpoint's deliveries": opening("webhooks/shop", ".cause", 1),
    }


def one_round(tab: Page, url: str, measured: dict[str, list[object]]) -> list[list[float]]:
    tab.goto(f"{url}#/api")
    tab.locator(".routes").first.wait_for()
    return [tab.evaluate(_TIMED, step) for step in measured.values()]


def measure(jobs: int, calls: int, items: int, repeats: int) -> Iterator[list[object]]:
    measured, rounds = steps(jobs, calls, items), list[list[list[float]]]()
    with Stack() as stack, Console(stack.store.url) as console:
        fill(stack, console, jobs, calls, items)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for _ in range(repeats):
                with browser.new_page(viewport={"width": 1400, "height": 900}) as tab:
                    rounds.append(one_round(tab, console.url, measured))
    for name, results in zip(measured, zip(*rounds, strict=True), strict=True):
        times, tasks = zip(*results, strict=True)
        yield [name, float(statistics.median(times)), float(max(times)), float(max(tasks)) or "under 50"]


if __name__ == "__main__":
    options = arguments(__doc__, jobs=100_000, calls=1_000, items=1_000, repeats=5)
    size = f"{options.jobs:,} jobs and {options.calls:,} waiting calls"
    head = [size, "median, ms", "slowest, ms", "longest unresponsive, ms"]
    print_table(head, list(measure(options.jobs, options.calls, options.items, options.repeats)))
