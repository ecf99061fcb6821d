import json
import re
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from airwing.client import AsyncClient
from airwing.client.blocking import inner
from airwing.testing.client import InMemoryClient
from airwing.web import create_app
from airwing.web.process import HttpServer
from support.redis_server import need_program, wait_until

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
# For each window, Chromium would load its own address bar's pages and start a spare renderer: half of a visit's CPU.
# This list replaces Playwright's, so it repeats the features that matter here, from PaintHolding on.
UNUSED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton,"
    "SpareRendererForSitePerProcess,PaintHolding,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,OptimizationHints,Translate,AimEnabled,"
    "NetworkTimeServiceQuerying"
)
LEAN = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={UNUSED_FEATURES}"]

expect.set_options(timeout=60_000)


class Http(httpx2.Client):
    """An HTTP client for one server. `client` is the Python client on the same stores."""

    def submit(self, prompt="Go.", **options):
        response = self.post("/v1/jobs", json={"prompt": prompt, **options})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def output(self, job_id):
        return self.get(f"/v1/jobs/{job_id}/result?timeout=60").raise_for_status().json()["output"]

    def walk(self, path, **params):
        """The items of every page."""
        items = []
        while True:
            page = self.get(path, params=params).raise_for_status().json()
            assert len(page["items"]) <= params.get("limit", 100)
            items += page["items"]
            if not page["cursor"]:
                return items
            params["cursor"] = page["cursor"]

    @contextmanager
    def follow(self, job_id, headers=None, **params):
        """The frames of an event stream, each a dict of its fields. A comment is under the key ""."""
        with self.stream("GET", f"/v1/jobs/{job_id}/events", params=params, headers=headers) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            yield _frames(response.iter_lines())

    def events(self, job_id, headers=None, **params):
        with self.follow(job_id, headers, **params) as frames:
            return [frame["data"] for frame in frames if "data" in frame]


def _frames(lines):
    frame = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            frame[name] = json.loads(value) if name == "data" else value
        else:
            yield frame
            frame = {}


@contextmanager
def _listening(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process, url = HttpServer(app), f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=process.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: process.started)
            with Http(base_url=url, timeout=90, trust_env=False) as http:
                yield http
        finally:
            process.should_exit = True
            thread.join()


@pytest.fixture
def host():
    """`host(client)` serves the app on a free loopback port. `wrap` may put it inside another."""
    with ExitStack() as stack:

        def start(client, wrap=lambda app: app):
            app = create_app(client if isinstance(client, AsyncClient) else inner(client))
            http = stack.enter_context(_listening(wrap(app)))
            http.client = client
            return http

        yield start


@pytest.fixture
def web(host):
    """`web(*agents)` serves a client in memory, whose worker has those agents."""
    with ExitStack() as stack:
        yield lambda *agents, **options: host(stack.enter_context(InMemoryClient(agents)), **options)


@pytest.fixture(scope="module")
def browser():
    program = need_program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, *LEAN])


@pytest.fixture
def screen():
    """The options of the browser's context. A test module may override them."""
    return {}


@pytest.fixture
def visit(browser, screen):
    """`visit(http, route)` gives a page, blank if the route is None.

    A script's error, a breach of the policy or a stray request fails the test.
    """
    faults = []
    with browser.new_context(reduced_motion="reduce", **screen) as context:
        context.set_default_timeout(60_000)

        def open_page(http, route=""):
            page, home = context.new_page(), str(http.base_url)
            page.on("pageerror", faults.append)
            page.on("console", lambda m: re.search("Content Security|Trusted", m.text) and faults.append(m.text))
            page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
            if route is not None:
                page.goto(f"{home}/{route}")
            return page

        yield open_page
    assert faults == []
