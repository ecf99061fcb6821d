import pytest

from support.forking import ForkingFleet


@pytest.fixture
def fleet(redis_server, namespace, tmp_path):
    with ForkingFleet(redis_server.url, namespace, tmp_path) as fleet:
        yield fleet
