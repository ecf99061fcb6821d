"""The servers and workers of a run, and the faults that it inflicts on them."""

import os
import subprocess
import sys

import redis

from support.redis_server import redis_program

from .network import Network

REDIS_HOSTS = ("redis1", "redis2", "redis3")
"""Each has a Redis and a sentinel."""
DOWN_AFTER_SECONDS = 2
FAILOVERS = ("split_primary", "split_primary_with_client", "kill_primary", "kill_primary_and_a_sentinel")
FAULTS = ("cut_off_worker", "lose_requests", "lose_replies", "kill_sentinel", *FAILOVERS)


class Cluster:
    """A primary, two replicas, three sentinels and the workers. This process is on the host `client`."""

    def __init__(self, folder, workers, rng):
        self.worker_hosts = [f"worker{number + 1}" for number in range(workers)]
        self._network = Network("client", [*REDIS_HOSTS, *self.worker_hosts])
        self._folder, self._rng = folder, rng
        self._processes, self._killed = {}, []
        addresses = self._network.addresses
        self.url = f"sentinel://{','.join(f'{addresses[host]}:26379' for host in REDIS_HOSTS)}/0?master=main"
        first = addresses[REDIS_HOSTS[0]]
        for host in REDIS_HOSTS:
            replica = [f"replicaof {first} 6379"] if addresses[host] != first else []
            self._start_new(host, "redis", "appendonly yes", 'save ""', "repl-diskless-sync-delay 0", *replica)

    def start_sentinels(self):
        """Once the replicas follow the primary. A sentinel that starts sooner takes 10 s to learn of them."""
        settings = [
            f"sentinel monitor main {self._network.addresses[REDIS_HOSTS[0]]} 6379 2",
            f"sentinel down-after-milliseconds main {DOWN_AFTER_SECONDS * 1000}",
            "sentinel failover-timeout main 5000",
        ]
        for host in REDIS_HOSTS:
            self._start_new(host, "sentinel", *settings)

    def start_workers(self, env):
        for host in self.worker_hosts:
            self._spawn(host, "worker", [sys.executable, "-m", "airwing.cli", "worker"], os.environ | env)

    def _start_new(self, host, role, *settings):
        (home := self._folder / host).mkdir(exist_ok=True)
        listen = [f"bind {self._network.addresses[host]}", "protected-mode no", f"unixsocket {role}.sock"]
        (home / f"{role}.conf").write_text("\n".join([*listen, *settings, ""]))
        self._start(host, role)

    def _start(self, host, role):
        """From its file, which it rewrites at each failover."""
        self._spawn(host, role, [redis_program(), f"{role}.conf", *(["--sentinel"] if role == "sentinel" else [])])

    def _spawn(self, host, role, command, env=None):
        (home := self._folder / host).mkdir(exist_ok=True)
        with (home / f"{role}.log").open("a") as log:
            self._processes[host, role] = subprocess.Popen(
                self._network.on(host, *command), cwd=home, env=env, stdout=log, stderr=log, start_new_session=True
            )

    def _kill(self, host, role):
        (process := self._processes.pop((host, role))).kill()
        process.wait()
        self._killed.append((host, role))

    def exited(self):
        """The end of the log of each process that ended by itself."""
        logs = (
            self._folder / host / f"{role}.log" for (host, role), p in self._processes.items() if p.poll() is not None
        )
        return [log.read_text()[-2000:] for log in logs]

    # The driver watches the servers through Unix sockets, which no partition touches.

    def _ask(self, role, question):
        """By host, the answers of the servers that give one."""
        answers = {}
        for host in REDIS_HOSTS:
            path = str(self._folder / host / f"{role}.sock")
            try:
                with redis.Redis(unix_socket_path=path, protocol=2, retry=None, socket_timeout=5) as server:
                    answers[host] = question(server)
            except redis.RedisError:
                continue
        return answers

    def primary(self):
        """The host that most sentinels name, or None."""
        named = [state["ip"] for state in self._ask("sentinel", lambda s: s.sentinel_master("main")).values()]
        return next((host for host in REDIS_HOSTS if named.count(self._network.addresses[host]) >= 2), None)

    def replicates(self):
        """Whether one server is the primary and both others follow it."""
        states = self._ask("redis", lambda server: server.info("replication")).values()
        online = [sum(state.get(f"slave{n}", {}).get("state") == "online" for n in range(2)) for state in states]
        return sorted(online) == [0, 0, 2] and [state["role"] for state in states].count("master") == 1

    def is_whole(self):
        """Whether the servers replicate, and each sentinel sees all the others as up."""

        def peers(sentinel):
            return [
                sentinel.sentinel_master("main"),
                *sentinel.sentinel_slaves("main"),
                *sentinel.sentinel_sentinels("main"),
            ]

        flags = [peer["flags"] for seen in self._ask("sentinel", peers).values() for peer in seen]
        return sorted(flags) == ["master"] * 3 + ["sentinel"] * 6 + ["slave"] * 6 and self.replicates()

    # Faults. Each lasts until `repair`.

    def repair(self):
        """Start what was killed and end the partition. Gives the number of packets that were dropped."""
        while self._killed:
            self._start(*self._killed.pop())
        return self._network.heal()

    def _a_worker(self):
        return self._rng.choice(self.worker_hosts)

    def cut_off_worker(self):
        self._network.split([self._a_worker()])

    def lose_requests(self):
        self._network.drop([self._a_worker()], REDIS_HOSTS)

    def lose_replies(self):
        """What the worker has sent still arrives, so a write can land without its knowing."""
        self._network.drop(REDIS_HOSTS, [self._a_worker()])

    def kill_sentinel(self):
        self._kill(self._rng.choice(REDIS_HOSTS), "sentinel")

    def split_primary(self):
        """The worker goes on writing to the old primary, while the other two sentinels promote a replica."""
        self._network.split([self.primary(), self._a_worker()])

    def split_primary_with_client(self):
        self._network.split([self.primary(), self._a_worker(), "client"])

    def kill_primary(self):
        self._kill(self.primary(), "redis")

    def kill_primary_and_a_sentinel(self):
        """Both of the sentinels that are left must agree."""
        self.kill_primary()
        self.kill_sentinel()
