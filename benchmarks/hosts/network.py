"""The hosts: network namespaces on one bridge, and partitions between them by nftables.

No namespace has a name, so each lasts only as long as its processes. They all lie in one PID namespace, so the kernel
removes them when the program ends, however it ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

_PROGRAMS = {"ip": "iproute2", "nft": "nftables"} | dict.fromkeys(["unshare", "nsenter", "setpriv"], "util-linux")
_UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
_TABLE = "bridge partition"


def obstacle():
    """Why this machine cannot make the hosts, or None."""
    if sys.platform != "linux" or os.geteuid():
        return "This needs root on Linux, to make network namespaces. Run it with sudo."
    if missing := sorted({package for program, package in _PROGRAMS.items() if not shutil.which(program)}):
        return f"This needs {' and '.join(missing)}. Install what is missing, and check that it is on PATH."
    trial = f"ip link add name switch type bridge && ip link add type veth && nft add table {_TABLE}"
    done = subprocess.run([*_UNSHARE, "sh", "-c", trial], capture_output=True, text=True, check=False)
    return f"The kernel refuses namespaces, bridges or nftables: {done.stderr.strip()}" if done.returncode else None


def run_isolated(command):
    """Run a program as the first process of new network and PID namespaces, and give its exit status."""
    process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *_UNSHARE, *command], start_new_session=True)
    try:
        return process.wait()
    except KeyboardInterrupt:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        process.wait()  # `unshare` exits once every process in the namespace has
        return 130


def is_isolated():
    """Whether this process was started by `run_isolated`, and has no network yet."""
    return os.getpid() == 1 and not _output("ip", "-oneline", "address")


def _output(*command, stdin=""):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def _new_namespace(name):
    """The id of an idle process, which holds a network namespace and a host name."""
    hold = f"echo {name} > /proc/sys/kernel/hostname && echo ready && exec sleep infinity"
    process = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-c", hold], stdout=subprocess.PIPE)
    if not process.stdout.readline():
        raise RuntimeError(f"Could not make a namespace for {name}.")
    return process.pid


class Network:
    """Hosts on one subnet, with no route out. This process is on the host `here`."""

    def __init__(self, here, others):
        if not is_isolated():
            raise RuntimeError("This would change the machine's own network. Start the program with `run_isolated`.")
        self._pids = {here: os.getpid()} | {name: _new_namespace(name) for name in ("switch", *others)}
        self.addresses = {host: f"10.0.0.{number}" for number, host in enumerate([here, *others], 1)}
        self._ip("switch", "link add name switch up type bridge")
        for host, address in self.addresses.items():
            cable = f"link add name {host} up master switch type veth peer name eth0 netns {self._pids[host]}"
            self._ip("switch", cable)
            self._ip(host, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")

    def on(self, host, *command):
        """The command line that runs `command` on that host."""
        return ["nsenter", "--target", str(self._pids[host]), "--net", "--uts", *map(str, command)]

    def _ip(self, host, *commands):
        _output(*self.on(host, "ip", "-batch", "-"), stdin="\n".join(commands))

    def _nft(self, *arguments):
        return _output(*self.on("switch", "nft", *arguments))

    def drop(self, senders, receivers):
        """Lose the packets in this one direction. The bridge drops them, so a sender sees no error."""
        sources, targets = (", ".join(self.addresses[host] for host in hosts) for hosts in (senders, receivers))
        rule = f"ip saddr {{ {sources} }} ip daddr {{ {targets} }} counter drop"
        self._nft(f"table {_TABLE} {{ chain forward {{ type filter hook forward priority 0; {rule}; }}; }}")

    def split(self, side):
        """Cut these hosts off from all the others."""
        rest = [host for host in self.addresses if host not in side]
        self.drop(side, rest)
        self.drop(rest, side)

    def heal(self):
        """End every partition, and give the number of packets that were dropped."""
        rules = [item["rule"] for item in json.loads(self._nft("--json", "list ruleset"))["nftables"] if "rule" in item]
        self._nft("flush ruleset")
        return sum(part["counter"]["packets"] for rule in rules for part in rule["expr"] if "counter" in part)
