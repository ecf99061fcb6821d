"""The console's conversation view of one long session, on a real Redis and one server process, in Chromium.

python benchmarks/conversation.py [--jobs 5000]
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from streams import _WATCH, RedisConnection, RedisServer, fetch, server, serving

from airwing.records import ToolCall
from airwing.testing import ScriptedModel
from airwing.workers import Agent

ANSWER = "## Record\n\n" + 10 * "It has **some** text. " + "\n\n| field | value |\n| - | - |\n" + 5 * "| a | 1 |\n"
MEASURES = {
    "open, to the last answer drawn": """() => timed(() => (location.hash = "#/sessions/long"),
        () => document.querySelector(".reply table"))""",
    "show earlier messages": """() => {
        const rows = () => document.querySelector(".turns").children.length, before = rows();
        return timed(() => document.querySelector(".earlier").click(), () => rows() > before);
    }""",
    "open the first job, to its link to the next": """(job) => timed(() => (location.hash = `#/jobs/${job}`),
        () => document.querySelector(".related .succeeded"))""",
    "longest task on the page's thread": "() => longest",
}


def reply(request):
    if not request.tools:
        return "A summary."
    return ANSWER if request.messages[-1].role == "tool" else ToolCall("fetch", {"number": len(request.messages)})


def long_session(redis_url, count):
    """The id of its first job."""
    agent = Agent("long", model=ScriptedModel(reply), tools=[fetch])
    with serving([agent], RedisConnection(redis_url, "bench")) as client:
        jobs = [client.submit(f"Question {n}.", agent="long", mode="navigator", session="long") for n in range(count)]
        jobs[-1].result()
        return jobs[0].id


def measure(url, first_job):
    times = {name: [] for name in MEASURES}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            with browser.new_page(viewport={"width": 1400, "height": 900}) as tab:
                tab.add_init_script(_WATCH)
                tab.goto(f"{url}#/sessions")
                tab.locator("tbody tr").wait_for()
                for name, script in MEASURES.items():
                    times[name].append(tab.evaluate(script, first_job))
    for name, taken in times.items():
        print(f"{name}: {statistics.median(taken):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5_000)
    count = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as redis:
        first_job = long_session(redis.url, count)
        print(f"{count:,} jobs; medians of 5")
        with server(redis.url) as (_, url):
            measure(url, first_job)


if __name__ == "__main__":
    main()
