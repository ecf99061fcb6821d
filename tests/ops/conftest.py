import json

import pytest
from typer.testing import CliRunner

from airwing.cli.app import app


@pytest.fixture
def airwing():
    """Runs a command in this process. With --json, the result's `data` is what it printed."""

    def run(*arguments, **env):
        result = CliRunner().invoke(app, [*map(str, arguments)], env=env, catch_exceptions=False)
        result.data = json.loads(result.stdout) if "--json" in arguments and result.stdout else None
        return result

    return run
