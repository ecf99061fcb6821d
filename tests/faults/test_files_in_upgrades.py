"""Version 0.1 kept only a file's text. Its real workers and clients meet files that have bytes too."""

import json
import os
import subprocess
import sys

import pytest

from airwing.records import Conflict, NotFound
from support.agents import call, script
from support.fleet import AGENTS
from support.release import release  # noqa: F401
from support.sample_files import image, workbook

WESTERN = "name;total\r\nRené Müller;120 €\r\n"
FILES = {
    "order.xlsx": workbook(),
    "page.html": b"<nav><a href='/x'>Home</a></nav><p>See <a href='https://example.com/terms'>the terms</a>.</p>",
    "unicode.csv": WESTERN.encode("utf-16"),
    "western.csv": WESTERN.encode("cp1252"),
    "letter.rtf": rb"{\rtf1\ansi Dear customer\par}",
    "plain.txt": b"Hello.\n",
}


@pytest.fixture
def old_client(fleet, release):  # noqa: F811
    def evaluate(expression):
        code = f"import json; from airwing.client import Client; client = Client(); print(json.dumps({expression}))"
        return json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | fleet.env | release))

    return evaluate


def test_a_key_that_the_release_stored_gives_its_job_and_conflicts_where_a_difference_can_be_known(fleet, old_client):
    keyed = f"client.submit('Go.', files={FILES!r}, idempotency_key='k', session=session).id"
    for session, job_id in zip(("s", None), old_client(f"[{keyed} for session in ('s', None)]"), strict=True):
        assert fleet.client.submit("Go.", files=FILES, idempotency_key="k", session=session).id == job_id

    others = [
        ("Stop.", FILES),
        ("Go.", FILES | {"more.txt": b"x"}),
        ("Go.", FILES | {"plain.txt": b"Hello!\n"}),
        ("Go.", FILES | {"unicode.csv": WESTERN.replace("é", "è").encode("utf-16")}),
        ("Go.", FILES | {"western.csv": WESTERN.replace("120", "210").encode("cp1252")}),
        ("Go.", FILES | {"letter.rtf": rb"{\rtf1\ansi Dear supplier\par}"}),
        ("Go.", FILES | {"order.xlsx": image()}),
    ]
    for prompt, files in others:
        with pytest.raises(Conflict, match="other arguments"):
            fleet.client.submit(prompt, files=files, idempotency_key="k")
    assert len(fleet.client.jobs()) == 2


def test_a_released_worker_reads_the_text_and_the_bytes_can_still_be_downloaded(fleet, release):  # noqa: F811
    fleet.start(AIRWING_AGENTS=AGENTS, **release)
    files = {"order.xlsx": FILES["order.xlsx"], "photo.png": image()}
    job = fleet.client.submit(script(call("read_file", path="order.xlsx")), agent="actor", files=files, session="s")
    assert "kettle" in job.result(60).output
    session = fleet.client.session("s")
    assert {file.path: session.read_bytes(file.path) for file in session.files()} == files
    assert len(session.export()["originals"]) == 2


def test_a_released_client_reads_the_text_and_its_fork_says_that_it_has_no_bytes(fleet, old_client):
    fleet.fork(AIRWING_AGENTS=AGENTS)
    fleet.client.submit(script("Done."), agent="actor", files={"dump.bin": bytes(256)}, session="s").result(60)
    text, _ = old_client("[client.session('s').read_file('dump.bin'), client.session('s').fork(name='old').id]")
    assert "no text" in text
    fork = fleet.client.session("old").fork()
    assert fork.read_file("dump.bin") == text
    with pytest.raises(NotFound, match=r"fork that Airwing 0\.1 made"):
        fork.read_bytes("dump.bin")


def test_a_released_client_gets_the_answer_of_a_job_with_an_image(fleet, old_client):
    fleet.fork(AIRWING_AGENTS=AGENTS)
    job = fleet.client.submit(script("Seen."), agent="actor", files={"photo.png": image()})
    output, types = old_client(f"[(job := client.job({job.id!r})).result(60).output, [e.type for e in job.events()]]")
    assert output == "Seen." and "unknown" in types
