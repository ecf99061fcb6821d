"""The JavaScript packages that `make node` installs."""

import os
import sys
from pathlib import Path

import pytest

MODULES = Path(sys.prefix) / "node" / "node_modules"


def node_package(name):
    """The package's folder. Without it, the test is skipped on a laptop and fails in CI."""
    if not (MODULES / name).is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}: run `make node`")
    return MODULES / name
