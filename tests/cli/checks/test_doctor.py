"""`airwing doctor`, against a real Redis that is set up wrongly in each way, and a model over HTTP."""

import pytest

from airwing.client import Client
from support.model_server import KEY, MODELS, HttpError, ModelServer, Reply
from support.redis_server import RedisServer, free_port, wait_until

SOUND = ("--appendonly", "yes", "--maxmemory", "100mb")


@pytest.fixture
def doctor(invoke, redis_server, namespace):
    """The worst finding of each check, as `status: message`; and the exit code."""

    def run(*arguments, **env):
        defaults = {"AIRWING_REDIS_URL": redis_server.url, "AIRWING_NAMESPACE": namespace, "AIRWING_MODEL": "offline"}
        result = invoke("doctor", "--json", *arguments, **defaults | env)
        findings = sorted(result.data["findings"], key=lambda f: ["ok", "unknown", "warn", "fail"].index(f["status"]))
        assert result.data["passed"] == (result.exit_code == 0)
        return {f["check"]: f"{f['status']}: {f['message']}" for f in findings} | {"exit": result.exit_code}

    return run


def test_a_sound_redis_passes_and_is_left_untouched(doctor, invoke, tmp_path):
    with RedisServer(tmp_path, *SOUND) as server:
        found = doctor(AIRWING_REDIS_URL=server.url)
        for check in ("settings", "redis", "persistence", "eviction", "memory", "replicas", "format", "queues"):
            assert found[check].startswith("ok")
        assert (found["exit"], found["workers"][:4], server.redis.keys()) == (0, "warn", [])
        assert doctor("--strict", AIRWING_REDIS_URL=server.url)["exit"] == 1
        assert "0 failures" in invoke("doctor", AIRWING_REDIS_URL=server.url, AIRWING_MODEL="offline").stdout
    assert not (tmp_path / ".airwing").exists()


@pytest.mark.parametrize(
    ("options", "check", "status", "fix"),
    [
        ("--appendonly no", "persistence", "warn", "every job. Set `appendonly yes`"),
        ("--appendonly no --save 60 1", "persistence", "warn", "last snapshot"),
        ("--appendfsync no", "persistence", "warn", "`appendfsync everysec`"),
        ("--maxmemory-policy allkeys-lru", "eviction", "fail", "noeviction"),
        ("--maxmemory-policy volatile-lru", "eviction", "warn", "noeviction"),
        ("--maxmemory 0", "memory", "warn", "Set `maxmemory`"),
        ("--maxmemory 1", "memory", "fail", "Raise `maxmemory`"),
        ("--cluster-enabled yes --cluster-port PORT", "redis", "fail", "Use a single primary"),
        ("--min-replicas-to-write 1", "redis", "fail", "takes no writes"),
        ("--requirepass secret", "redis", "fail", "AIRWING_REDIS_URL"),
        ("--user default on nopass ~* resetchannels +@all", "redis", "fail", "channel"),
        ("--rename-command EVALSHA x --rename-command EVAL y", "redis", "fail", "unknown command"),
        ("--rename-command CONFIG hidden", "persistence", "ok", "does not tell"),
        ("--appendonly no --user default on nopass ~* &* +@all -config", "persistence", "unknown", "your provider"),
        ("--user default on nopass ~* &* +@all -@dangerous", "redis", "unknown", "refuses INFO"),
    ],
)
def test_each_fault_of_a_redis_is_named_with_its_fix(doctor, tmp_path, options, check, status, fix):
    with RedisServer(tmp_path, *SOUND, *options.replace("PORT", str(free_port())).split()) as server:
        found = doctor(AIRWING_REDIS_URL=server.url)
    assert found[check].startswith(status) and fix in found[check]
    assert found["exit"] == (status == "fail")


def test_replicas_are_counted_against_the_setting(doctor, tmp_path):
    (folder := tmp_path / "replica").mkdir()
    with RedisServer(tmp_path, "--repl-diskless-sync-delay", "0") as primary:
        assert doctor(AIRWING_REDIS_URL=primary.url, AIRWING_WAIT_REPLICAS="1")["replicas"].startswith("fail")
        with RedisServer(folder, "--replicaof", "127.0.0.1", str(primary.port)) as replica:
            wait_until(lambda: replica.redis.info()["master_link_status"] == "up")
            assert doctor(AIRWING_REDIS_URL=primary.url, AIRWING_WAIT_REPLICAS="1")["replicas"].startswith("ok")
            assert "A failover can lose" in doctor(AIRWING_REDIS_URL=primary.url)["replicas"]
            assert "at the primary" in doctor(AIRWING_REDIS_URL=replica.url)["replicas"]


def test_one_failure_hides_no_other(doctor, tmp_path):
    (tmp_path / "file").touch()
    url = f"redis://:hunter22@127.0.0.1:{free_port()}"
    found = doctor(AIRWING_REDIS_URL=url, AIRWING_DATA_DIR="file/data", AIRWING_MODEL="anthropic:any")
    assert [found[check][:4] for check in ("redis", "data", "agents")] == ["fail"] * 3
    assert "ANTHROPIC_API_KEY" in found["agents"] and "hunter22" not in str(found)
    assert "Did you mean AIRWING_MODEL" in doctor(AIRWING_MODEEL="x")["settings"]
    assert "Did you mean 'pilot'" in doctor("--mode", "pilto")["agents"]
    assert "Set AIRWING_REDIS_URL" in doctor(AIRWING_REDIS_URL=None)["redis"]


def test_newer_data_fails(doctor, redis_server, namespace):
    redis_server.redis.set(f"{namespace}:format", 99)
    assert doctor()["format"].startswith("fail: This namespace holds format 99")


def test_jobs_that_no_worker_can_take_are_found(doctor, redis_server, namespace, forking_fleet):
    client = Client(redis_server.url, namespace=namespace)
    job = client.submit("Hello.", mode="pilot")
    assert "Start `airwing worker --mode pilot`" in doctor()["queues"]
    job.cancel()
    forking_fleet.fork()
    assert doctor()["workers"] == "ok: 1 live worker, for copilot."
    client.submit("Hello.", agent="absent")
    assert doctor()["queues"].startswith("fail: Jobs wait for agent 'absent'")


@pytest.mark.parametrize("model", MODELS)
def test_the_model_gets_one_tiny_request_unless_that_is_turned_off(doctor, model):
    with ModelServer() as server:
        env = server.env | {"AIRWING_MODEL": model}
        assert (doctor("--no-request", **env)["model"][:7], server.requests) == ("unknown", [])
        found = doctor(**env)
        assert (found["model"], len(server.requests), found["exit"]) == (f"ok: {model} answers.", 1, 0)
        assert "AIRWING_CONTEXT_WINDOW" in found["window"] and found["price"].startswith("warn")

        server.reply = [Reply("", stop="length"), HttpError(429, "Slow down.")]  # the first spent its tokens thinking
        assert [doctor(**env)["model"][:2] for _ in range(2)] == ["ok", "wa"]
        server.key = "another"
        found = doctor(**env)
        assert (found["model"][:4], found["exit"], KEY in str(found)) == ("fail", 1, False)


def test_a_cost_limit_needs_a_price(doctor):
    with ModelServer() as server:
        env = server.env | {"AIRWING_MODEL": "openai:test", "AIRWING_MODES__COPILOT__MAX_COST": "1"}
        assert doctor(**env)["price"].startswith("fail")
        found = doctor(**env, AIRWING_PRICES='{"openai:test": {"input": 3, "output": 15}}')
        assert found["price"] == "ok: openai:test: $3 in, $15 out, per million tokens."
        assert doctor(**env | {"AIRWING_MODEL": "openai:gpt-4o"})["window"] == "ok: openai:gpt-4o: 128,000 tokens."
