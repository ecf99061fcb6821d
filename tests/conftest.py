import gc
import os
import signal
import sys
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from airwing.stores.redis.connection import RedisConnection
from airwing.workers.process import local
from support.postgres import database_url, postgres  # noqa: F401
from support.redis_server import RedisServer
from support.s3 import s3_server, s3_url  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

PREFIXES = ("AIRWING_", "CELERY_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "OLLAMA_", "OPENROUTER_")
PREFIXES += ("AWS_", "AZURE_", "IDENTITY_", "MSI_", "IMDS_", "GOOGLE_", "GCLOUD_", "GCE_", "CLOUD_ML_", "CLOUDSDK_")
# Keeps the clouds' SDKs from their metadata services and from the developer's own logins.
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
}
os.environ.update(NO_CLOUD)  # google-auth reads its switch as it is imported
# A shell's background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Hundreds of processes import Airwing. Where bytecode is turned off, each would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin in each process that imports numpy
gc.set_threshold(5_000)


def pytest_collection_finish():
    """The modules and the tests stay to the end, so no collection of garbage need look at them again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test sees the developer's settings, keys or `.env`."""
    for name in list(os.environ):
        if name.startswith(PREFIXES) and name not in NO_CLOUD:
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_worker_outlives_its_test():
    """One that is left in this process sweeps twice a second, under a lock that all in-memory stores share."""
    earlier = local._serving.copy()
    yield
    for task in local._serving - earlier:
        task.get_loop().call_soon_threadsafe(lambda task=task: task.cancelling() or task.cancel())


@pytest.fixture(scope="session")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def redis_server(shared_redis_server):
    """Shared by many tests, each in a namespace of its own. A test that harms Redis starts its own."""
    yield shared_redis_server
    shared_redis_server.redis.flushall(asynchronous=True)  # or each KEYS and SCAN reads all earlier tests' keys


@pytest.fixture
def namespace():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def connection(redis_server, namespace):
    return RedisConnection(redis_server.url, namespace)


@pytest.fixture
def fleet(redis_server, namespace, tmp_path):
    from support.fleet import AGENTS
    from support.forking import ForkingFleet

    defaults = {"AIRWING_AGENTS": AGENTS, "AIRWING_MODEL": "offline"}
    with ForkingFleet(redis_server.url, namespace, tmp_path, **defaults) as fleet:
        del fleet.env["PYTHONPATH"]  # a worker of `start` gets only what an operator's would
        yield fleet


@pytest.fixture(params=["memory", "redis"])
def serve(request):
    """`serve(*agents)` gives a client whose jobs a worker in this process runs, on each kind of store."""
    from support.serving import serving

    with ExitStack() as stack:
        connection = request.getfixturevalue("connection") if request.param == "redis" else None
        yield lambda *agents: stack.enter_context(serving(agents, connection))
