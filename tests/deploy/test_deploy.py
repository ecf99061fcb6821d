"""The commands, settings and probes of deploy/, run as plain processes.

Only places are changed: ports become free ones, hosts become loopback, and /data becomes a folder of the test's.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from dotenv import dotenv_values

from airwing.client import Client
from support.agents import call, script
from support.fleet import AGENTS
from support.redis_server import free_port, redis_program, wait_until

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
PASSWORD, KEY = "0a1b2c3d4e5f", "6a7b8c9d0e1f6a7b8c9d0e1f"
FILLED_IN = {"REDIS_PASSWORD": PASSWORD, "AIRWING_API_KEYS": KEY, "AIRWING_AGENTS": AGENTS, "SCALER_TOKEN": KEY}
ENV_FILE = dotenv_values(ROOT / "deploy/example.env") | FILLED_IN
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
IMAGE_ENV = dict(re.findall(r" (AIRWING_\w+)=(\S+)", DOCKERFILE))
STOP_MARGIN_SECONDS = 15


class Containers:
    def __init__(self, folder):
        self.folder, self.redis_port, self.server_port = folder, free_port(), free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.redis_port}/0"
        self.running, self._env = {}, {}

    def _here(self, name, text):
        text = re.sub(r"(?<=@)redis(?=:)|^0\.0\.0\.0$|server\.airwing\.svc", "127.0.0.1", text)
        text = re.sub(r"\b(6379|8000)\b", lambda n: str(self.redis_port if n[0] == "6379" else self.server_port), text)
        return str(self.folder / name) if text == "/data" else text

    def _popen(self, name, command):
        program, *arguments = (self._here(name, word) for word in command)
        if program.startswith("redis-"):
            assert str(self.redis_port) in arguments, "it would use the default port"
            program = redis_program().removesuffix("server") + program.removeprefix("redis-")
            arguments += ["--bind", "127.0.0.1"] * program.endswith("server")
        with (self.folder / f"{name}.log").open("a") as log:
            return subprocess.Popen([program, *arguments], env=self._env[name], stdout=log, stderr=log)

    def start(self, name, command, env):
        (self.folder / name).mkdir(exist_ok=True)
        host = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "EFFECTS_FILE": "effects.log"}
        self._env[name] = host | {variable: self._here(name, value) for variable, value in env.items()}
        self.running[name] = self._popen(name, command)

    def passes(self, name, command):
        assert self.running[name].poll() is None, f"{name} has exited"
        return self._popen(name, command).wait() == 0

    def get(self, url, key=None):
        request = urllib.request.Request(self._here("", url), headers={"Authorization": f"Bearer {key}"} if key else {})
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    def stop(self, *names):
        for name in names:
            self.running[name].send_signal(signal.SIGTERM)
        assert [self.running[name].wait(60) for name in names] == [0] * len(names)


@pytest.fixture
def containers(tmp_path):
    yield (containers := Containers(tmp_path))
    for name, process in containers.running.items():
        process.kill()
        process.wait()
        print(f"--- {name}\n{(tmp_path / f'{name}.log').read_text()[-2000:]}")


def expect_a_sound_redis(invoke, containers):
    findings = invoke("doctor", "--json", AIRWING_REDIS_URL=containers.url, AIRWING_MODEL="offline").data["findings"]
    assert {f["check"] for f in findings if f["status"] == "ok"} >= {"persistence", "eviction", "memory", "workers"}


def test_compose_serves_every_mode_and_keeps_jobs_when_redis_is_killed(containers, invoke):
    text = (ROOT / "deploy/compose.yaml").read_text()
    services = yaml.safe_load(re.sub(r"\$\{(\w+)[^}]*\}", lambda found: ENV_FILE.get(found[1], "x"), text))["services"]
    redis, modes = services.pop("redis"), ("pilot", "copilot", "navigator")

    def healthy(name, service):
        wait_until(lambda: containers.passes(name, service["healthcheck"]["test"][1:]), 90, f"{name} to be healthy")

    containers.start("redis", redis["command"], redis["environment"])
    healthy("redis", redis)
    for name, service in services.items():
        assert int(service["stop_grace_period"][:-1]) >= int(ENV_FILE["AIRWING_DRAIN_SECONDS"]) + STOP_MARGIN_SECONDS
        containers.start(name, ENTRYPOINT + service["command"], IMAGE_ENV | ENV_FILE | service["environment"])
    client = Client(containers.url)
    jobs = [client.submit(script(mode), agent="actor", mode=mode) for mode in modes]
    assert tuple(job.result(90).output for job in jobs) == modes
    for name, service in services.items():
        healthy(name, service)
    expect_a_sound_redis(invoke, containers)

    containers.stop(*modes)
    containers.running["redis"].kill()
    containers.running["redis"].wait()
    containers.start("redis", redis["command"], redis["environment"])
    healthy("redis", redis)
    url = f"http://127.0.0.1:8000/v1/jobs/{jobs[0].id}"
    assert json.loads(wait_until(lambda: containers.get(url, KEY)))["status"] == "succeeded"
    assert containers.get(url) is None
    containers.stop("server")


def test_the_kubernetes_pods_pass_their_probes_and_give_the_scaler_its_numbers(containers, invoke):
    folder = ROOT / "deploy/kubernetes"
    files = yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
    objects = [each for file in files for each in yaml.safe_load_all((folder / file).read_text())]
    specs = {(each["kind"], each["metadata"]["name"]): each["spec"] for each in objects}
    pods = {name: spec["template"]["spec"] for (_, name), spec in specs.items() if "template" in spec}

    def start(name):
        (container,) = pods[name]["containers"]
        env = IMAGE_ENV | ENV_FILE if "envFrom" in container else {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)

        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            env[each["name"]] = ENV_FILE[secret["key"]] if secret else expand(each["value"])
        containers.start(name, map(expand, container.get("command", ENTRYPOINT) + container.get("args", [])), env)

    def probe(name, given):
        if http := given.get("httpGet"):
            return containers.get(f"http://127.0.0.1:{http['port']}{http['path']}")
        return containers.passes(name, given["exec"]["command"])

    def passes_probes(name):
        probes = [value for field, value in pods[name]["containers"][0].items() if field.endswith("Probe")]
        assert probes
        wait_until(lambda: all(probe(name, given) for given in probes), 90, f"the probes of {name}")

    def demand():
        scaler, (secret,) = specs["ScaledObject", "worker"], specs["TriggerAuthentication", "server"]["secretTargetRef"]
        values = {}
        for trigger in scaler["triggers"]:
            metrics = containers.get(trigger["metadata"]["url"], ENV_FILE[secret["key"]]).splitlines()
            series = dict(line.rsplit(" ", 1) for line in metrics if not line.startswith("#"))
            values[trigger["name"]] = float(series[trigger["metadata"]["valueLocation"]])
        return sum(values[name] for name in scaler["advanced"]["scalingModifiers"]["formula"].split(" + "))

    start("redis")
    passes_probes("redis")
    for step in (start, passes_probes):
        step("worker")
        step("server")
    client = Client(containers.url)
    wait_until(client.workers)
    expect_a_sound_redis(invoke, containers)
    assert demand() == 0 and specs["ScaledObject", "worker"]["minReplicaCount"] > 0
    slots = int(ENV_FILE["AIRWING_CONCURRENCY"])
    for count, modes in ((3, ["pilot", "copilot", "navigator"]), (3 + slots, ["copilot"] * slots)):
        for mode in modes:
            client.submit(script(call("effect", label="busy", gate="g")), agent="actor", mode=mode)
        wait_until(lambda count=count: client.workers()[0].running == min(count, slots) and demand() == count)

    Path("gate-g").touch()
    containers.stop("worker", "server")
    grace = pods["worker"]["terminationGracePeriodSeconds"]
    assert grace >= int(ENV_FILE["AIRWING_DRAIN_SECONDS"]) + STOP_MARGIN_SECONDS


def test_the_image_is_built_from_the_whole_package_and_not_run_as_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    admitted = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert admitted >= {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    assert re.search(r" -c (\S+)", DOCKERFILE)[1] in admitted
    extras = re.search(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.MULTILINE)[1].split(",")
    assert set(extras) <= set(project["project"]["optional-dependencies"])
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1]) > 0


def test_the_postgres_option_reaches_every_service_and_the_image_has_its_extras():
    base, option = (yaml.safe_load((ROOT / f"deploy/compose{name}.yaml").read_text()) for name in ("", ".postgres"))
    postgres = option["services"].pop("postgres")["environment"]
    assert option["services"].keys() == base["services"].keys() - {"redis"}
    user, password = postgres["POSTGRES_USER"], postgres["POSTGRES_PASSWORD"]
    for service in option["services"].values():
        assert service["environment"]["AIRWING_DATABASE_URL"] == f"postgresql://{user}:{password}@postgres:5432/{user}"
    assert {"sql", "objects"} <= set(re.search(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.MULTILINE)[1].split(","))
