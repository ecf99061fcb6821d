"""The parts of the run on several hosts: its network partitions, and its audit fails when it should."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.agents import call, script
from support.forking import ForkingFleet
from support.witness import tag_of

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
# The host `far` appends each datagram to a file. They arrive in order, so once the last is there, so are the others.
PARTITIONS = """
import json, pathlib, socket, subprocess, sys, time
from hosts.network import Network

network, heard = Network("near", ["far"]), pathlib.Path("heard")
listen = "import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('', 9))"
listen += "\\nwhile True: print(s.recv(9).decode())"
subprocess.Popen(network.on("far", sys.executable, "-uSc", listen, pathlib.Path.cwd()), stdout=heard.open("w"))

def send(word):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(word.encode(), (network.addresses["far"], 9))

def deliver(word):
    while word not in heard.read_text():
        send(word)
        time.sleep(0.02)

deliver("before")
network.drop(["far"], ["near"])
deliver("one-way")
network.heal()
network.split(["far"])
send("lost")
dropped = network.heal()
deliver("after")
routes = [subprocess.check_output(network.on(host, "ip", "-json", "route")) for host in network.addresses]
print(json.dumps([dropped, [route["dst"] for table in routes for route in json.loads(table)]]))
"""


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setenv("PYTHONPATH", str(BENCHMARKS))
    return importlib.import_module


def test_a_partition_drops_packets_one_way_and_nothing_outlives_the_run(module, tmp_path, capfd):
    network = module("hosts.network")
    if reason := network.obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    assert not network.is_isolated()
    assert network.run_isolated([sys.executable, "-c", PARTITIONS]) == 0
    assert json.loads(capfd.readouterr().out) == [1, ["10.0.0.0/24"] * 2]
    assert set((tmp_path / "heard").read_text().split()) == {"before", "one-way", "after"}
    assert not [each for each in psutil.process_iter(["cmdline"]) if str(tmp_path) in (each.info["cmdline"] or ())]


def test_it_says_that_it_needs_root(module, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "needs root" in module("hosts.network").obstacle()


def test_a_failover_excuses_a_repeated_model_call_and_no_loss_or_side_effect(module, redis_server, namespace, tmp_path):
    hosts, prompt = module("hosts.audit"), script(call("effect", label="a"), "done")
    with ForkingFleet(redis_server.url, namespace, tmp_path) as fleet:
        fleet.fork()
        began, job = time.time(), fleet.client.submit(prompt, agent="witness")
        job.result(60)
        submissions = [hosts.Submission(began, job.id, time.time())]
        failover = hosts.Fault("kill_primary", began, promoted=began + 1, whole=began + 2)
        earlier = hosts.Fault("kill_primary", began - 9, promoted=began - 8, whole=began - 7)
        cut_off = hosts.Fault("cut_off_worker", began, whole=began + 2)

        def violations(*faults, planted=""):
            with Path(fleet.env["EFFECTS_FILE"]).open("a") as effects:
                effects.write(planted)
            return set(hosts.verdict(fleet, submissions, faults)[0])

        assert violations() == set()
        assert violations(earlier, cut_off, planted=f"asked {tag_of(prompt)}\n") == {"repeated step"}
        assert violations(failover) == set()
        submissions[0].approved.add("a-call")
        submissions.append(hosts.Submission(began, job.id[::-1]))
        assert violations(failover, planted="a\n") == {"repeated side effect", "lost approval", "lost"}

        doubled = fleet.client.submit(script(call("effect", label="b"), "step 0"), agent="witness")
        doubled.result(60)
        submissions = [hosts.Submission(began, doubled.id)]
        assert violations(failover) == {"step twice in the log"}
