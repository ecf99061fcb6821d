"""Version 0.1's own code, from the repository's history, for tests of a fleet that is being upgraded."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "60683a1"
ROOT = Path(__file__).parents[2]
PACKAGES = ["records", "config", "stores", "context", "models", "tools", "client", "workers", "testing", "web", "cli"]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The variables under which a new process imports the release as `airwing`."""
    command = ["git", "-C", ROOT, "archive", "--prefix=airwing/", COMMIT, *PACKAGES]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"Needs git, and the commit {COMMIT}, which a shallow clone or a source archive lacks.")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    (folder / "airwing/__init__.py").touch()  # a regular package comes before the installed namespace package
    env = {"PYTHONPATH": str(folder)}
    where = [sys.executable, "-c", "import airwing.workers as w; print(w.__file__)"]
    assert subprocess.check_output(where, env=os.environ | env, cwd=folder, text=True).startswith(str(folder))
    return env
