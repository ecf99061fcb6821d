import json

import pytest
from typer.testing import CliRunner

from airwing.cli.app import app
from support.fleet import AGENTS
from support.forking import ForkingFleet


@pytest.fixture
def airwing():
    """Runs a command in this process. With --json, the result's `data` is what it printed."""

    def run(*arguments, **env):
        result = CliRunner().invoke(app, [*map(str, arguments)], env=env, catch_exceptions=False)
        result.data = json.loads(result.stdout) if "--json" in arguments and result.stdout else None
        return result

    return run


@pytest.fixture
def forking_fleet(redis_server, namespace, tmp_path):
    with ForkingFleet(redis_server.url, namespace, tmp_path, AIRWING_AGENTS=AGENTS) as fleet:
        yield fleet
