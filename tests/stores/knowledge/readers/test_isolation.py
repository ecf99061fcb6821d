"""The helper process in which files are parsed."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.stores.knowledge.readers import formats, isolation, read_bytes
from airwing.stores.knowledge.readers.extract import Unreadable
from airwing.stores.knowledge.readers.formats import read_document


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(isolation, "_pool", pool := isolation._Pool())
    yield pool
    pool.stop_idle()


def page(text):
    return read_document("a.html", f"<p>{text}".encode()).text


def helpers(pool):
    return [one.process for one in pool._all]


def test_small_text_needs_no_helper_and_other_files_share_one(pool):
    for name in ("a.txt", "a.md", "a.csv", "a.json"):
        assert read_document(name, b"1").text == "1"
    assert not helpers(pool)
    assert page("one") == "one"
    (first,) = helpers(pool)
    with pytest.raises(Unreadable, match="corrupt"):
        read_document("a.docx", b"junk")
    assert (page("two"), helpers(pool)) == ("two", [first])


@pytest.mark.parametrize("name", ["a.html", "a.csv"])
def test_a_reader_that_hangs_is_killed_and_the_next_file_is_read(name, pool, monkeypatch):
    page("start")
    (stuck,) = helpers(pool)
    stuck.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(isolation, "BASE_SECONDS", 0.05)
        patch.setattr(formats, "MAX_IN_PROCESS_BYTES", 3)
        with pytest.raises(Unreadable, match=r"took over 0\.05 seconds"):
            read_document(name, b"text")
    assert stuck.returncode == -signal.SIGKILL
    assert page("next") == "next"


def test_a_crash_is_the_files_refusal(pool, monkeypatch):
    monkeypatch.setattr(isolation, "_START", "import os; os.read(0, 1); os.kill(os.getpid(), 9)")
    with pytest.raises(Unreadable, match=r"crashed its reader \(Killed"):
        page("text")


def test_a_helper_that_died_while_idle_is_replaced(pool):
    page("start")
    (dead,) = helpers(pool)
    dead.kill()
    dead.wait()
    assert page("next") == "next"


def test_threads_get_their_own_answers_from_a_bounded_number_of_helpers(monkeypatch, request):
    monkeypatch.setattr(isolation, "MAX_HELPERS", 2)
    pool, texts = request.getfixturevalue("pool"), [str(number) for number in range(40)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(page, texts)) == texts
    assert len(helpers(pool)) <= 2


def test_a_daemonic_fork_as_celery_makes_starts_its_own_helper(pool):
    def child():
        os._exit(0 if page("child") == "child" and parents.pid != helpers(isolation._pool)[0].pid else 1)

    page("start")
    (parents,) = helpers(pool)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert (read_bytes("a.html", b"<p>parent"), helpers(pool)) == ("parent", [parents])


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from airwing.stores.knowledge.readers import *\nprint('once', read_bytes('a.html', b'<p>read'))")
    run = subprocess.run([sys.executable, "-X", "dev", script], capture_output=True, text=True, check=True)
    assert (run.stdout, run.stderr) == ("once read\n", "")
