"""Files go in with --file and come out with `sessions download`, byte for byte."""

import re
import subprocess
import sys

import pytest

from support.agents import script
from support.sample_files import image, workbook

FILES = {"photo.png": image(), "out/order.xlsx": workbook(), "escape.txt": b"\x1b[2Jgone\r\n"}


@pytest.fixture
def fleet(forking_fleet):
    return forking_fleet


@pytest.fixture(autouse=True)
def session(airwing, fleet, tmp_path):
    flags = []
    for number, (name, data) in enumerate(FILES.items()):
        (source := tmp_path / f"source-{number}").write_bytes(data)
        flags += ["--file", f"{name}={source}"]
    fleet.fork()
    airwing("submit", script("Done."), "--agent", "actor", "--session", "s", "--wait", *flags)


def test_one_file_or_all_are_saved_and_nothing_is_replaced_or_leaves_the_folder(airwing, tmp_path):
    def download(*arguments, code=0):
        return airwing("sessions", "download", "s", *map(str, arguments), code=code).err

    folder, outside = tmp_path / "files-s", tmp_path / "outside"
    download()
    assert {path: (folder / path).read_bytes() for path in FILES} == FILES
    (folder / "photo.png").write_bytes(b"mine")
    assert "--force" in download("photo.png", "-o", folder, code=5)
    assert (folder / "photo.png").read_bytes() == b"mine"
    download("photo.png", "-o", folder, "--force")
    download("out/order.xlsx", "-o", tmp_path / "copy.xlsx", "--version", "1")
    assert [(folder / "photo.png").read_bytes(), (tmp_path / "copy.xlsx").read_bytes()] == [*FILES.values()][:2]

    outside.mkdir()
    (linked := tmp_path / "linked").mkdir()
    (linked / "out").symlink_to(outside)
    assert "outside" in download("-o", linked, "--force", code=2)
    assert ([*outside.iterdir()], [path.name for path in linked.iterdir()]) == ([], ["out"])
    assert "image/png" in airwing("sessions", "files", "s").out


def test_a_name_that_the_disk_refuses_does_not_cost_the_other_files(airwing, tmp_path):
    long, folder = "b" * 300, tmp_path / "all"
    flags = [flag for name in ("a", "a/b", long) for flag in ("--file", f"{name}={tmp_path / 'source-0'}")]
    airwing("submit", script("Done."), "--agent", "actor", "--session", "s", "--wait", *flags)
    said = airwing("sessions", "download", "s", "-o", str(folder), code=1).err
    assert f"Not saved: 'a/b' (File exists), '{long}' (File name too long)." in said
    assert {path: (folder / path).read_bytes() for path in FILES} == FILES


def test_bytes_go_to_a_pipe_and_never_to_a_terminal(shared):
    arguments = ["sessions", "download", "s", "escape.txt", "-o", "-"]
    piped = subprocess.check_output([sys.executable, "-m", "airwing.cli", *arguments], env=shared.environment())
    assert piped == FILES["escape.txt"]
    terminal = shared.at_terminal(*arguments)
    terminal.shows("only to a pipe or a file")
    assert terminal.process.wait(60) == 2 and b"gone" not in terminal.shown


def test_the_context_of_a_step_names_its_images(airwing, fleet):
    [job] = fleet.client.jobs()
    assert re.search(r"^\[photo\.png\]  image, \d+ x \d+$", airwing("show", job.id, "--context").out, re.M)
