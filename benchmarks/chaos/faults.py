"""The faults that the driver inflicts, each on processes that it started itself."""

import random
import signal
import time
from collections import defaultdict
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from airwing.client import StoreUnavailable
from support.agents import call
from support.checks import key, run
from support.hooked import agents
from support.proxy import Proxy

from .workload import MODE

UPGRADE_SECONDS = 10
"""Between two old workers' drains."""
MIX = {
    "kill": 11,
    "freeze": 5,
    "drain": 5,
    "cut_off": 3,
    "lose_replies": 3,
    "lose_messages": 3,
    "repeat_messages": 2,
    "drop_connections": 2,
    "flush_scripts": 2,
    "restart_redis": 2,
    "stall_redis": 1,
    "fill_redis": 1,
}
ARCHIVE_MIX = {"restart_postgres": 5}
WEBHOOK_MIX = {"fail_receivers": 2}


def pid_of(worker_id):
    return int(worker_id.split("-")[-2])


def schedule(options):
    """Every kind once, and then the kinds in their proportions."""
    mix = MIX | (ARCHIVE_MIX if options.archive else {}) | (WEBHOOK_MIX if options.webhooks else {})
    rest = [kind for kind, share in mix.items() for _ in range(share - 1)]
    faults = list(islice(cycle([*mix, *rest]), options.faults))
    random.Random(options.seed).shuffle(faults)
    if options.upgrade_from:
        faults.insert(len(faults) // 4, "upgrade")
    return faults


class Havoc:
    """Keeps so many healthy workers, as a supervisor would. One of them reaches Redis through a proxy."""

    def __init__(self, fleet, server, postgres, deliveries, options):
        """Until the fault `upgrade`, workers run on the Python of `--upgrade-from`, if that is given."""
        self.fleet, self.server, self.postgres, self._deliveries = fleet, server, postgres, deliveries
        self.rng, self.lease, old_python = random.Random(options.seed), options.lease, options.upgrade_from
        self.history = []
        """Each fault with its start."""
        self.struck = defaultdict(list)
        """When each process was killed, frozen or cut off."""
        self.outages, self.probes, self.died = [], [], []
        self.cancels = defaultdict(list)
        self._proxy = Proxy(server.port, lambda command: None)
        self._start = partial(fleet.start, python=old_python) if old_python else fleet.fork
        self._proxied = self._start(AIRWING_REDIS_URL=self._proxy.url)
        self._healthy = [self._start() for _ in range(options.workers - 1)]
        self._repairs = []
        self._severed = False

    def inflict(self, fault):
        self.history.append((time.time(), fault))
        getattr(self, fault)()

    def supervise(self):
        for repair in [repair for repair in self._repairs if repair[0] <= time.time()]:
            self._repairs.remove(repair)
            repair[1]()
        for worker in [worker for worker in self._healthy if worker.poll() is not None]:
            # One that starts while Redis is away says so and exits, as it should.
            if "is ready" in worker.output():
                self.died.append(worker.output()[-2000:])
            self._replace(worker)
        if self._proxied.poll() is not None:
            if "is ready" in self._proxied.output():
                self.died.append(self._proxied.output()[-2000:])
            self._proxied = self._start(AIRWING_REDIS_URL=self._proxy.url, wait=False)

    @property
    def calm(self):
        return not self._repairs

    def end(self):
        if self.postgres and self.postgres.process.poll() is not None:  # the run gave up
            self.postgres.start()
        self._proxy.__exit__()

    def _pause(self, seconds):
        deadline = time.time() + seconds
        while time.time() < deadline:
            self.supervise()
            time.sleep(0.01)

    def _insist(self, action):
        """An earlier fault may still be felt, and may need its repair."""
        while True:
            try:
                return action()
            except StoreUnavailable:
                self._pause(0.05)

    def _holder(self, job):
        """The healthy worker that has a job. In a long run, a dead one may have had the same pid."""
        return next((worker for worker in self._healthy if job.worker and worker.pid == pid_of(job.worker)), None)

    def _later(self, seconds, repair):
        self._repairs.append((time.time() + seconds, repair))

    def _replace(self, worker):
        if worker in self._healthy:
            self._healthy.remove(worker)
            self._healthy.append(self._start(wait=False))

    def _victim(self):
        """One that holds a job, if any does. A takeover needs a live worker, so this waits until all but one are up."""
        while True:
            started = [worker for worker in self._healthy if "is ready" in worker.output()[:2000]]
            if len(started) >= max(len(self._healthy) - 1, 1):
                break
            self._pause(0.05)
        holders = set(map(self._holder, self._insist(partial(self.fleet.client.jobs, status="running"))))
        return self.rng.choice([worker for worker in started if worker in holders] or started)

    def _strike(self, number):
        (worker := self._victim()).send_signal(number)
        self.struck[worker.pid].append(time.time())
        self._replace(worker)
        return worker

    # Workers

    def kill(self):
        self._strike(signal.SIGKILL)

    def freeze(self):
        """Past its lease. It wakes to find its jobs gone, works on for a while, and is then retired."""
        worker, seconds = self._strike(signal.SIGSTOP), self.lease + self.rng.uniform(0.5, 3)
        self._later(seconds, lambda: worker.send_signal(signal.SIGCONT))
        self._later(seconds + 1, lambda: worker.send_signal(signal.SIGTERM))

    def drain(self):
        """Also times a cancel in a tool, in a model call, and in the worker that drains."""
        self._probe("tool")
        self._probe("model")
        if not self._probe("drain"):
            (worker := self._victim()).send_signal(signal.SIGTERM)
            self._replace(worker)

    def upgrade(self):
        """New workers are today's. The old ones are drained one by one, unless another fault gets them first."""

        def retire(worker):
            if worker in self._healthy:
                worker.send_signal(signal.SIGTERM)
                self._replace(worker)

        def retire_proxied():
            if self._severed:
                self._later(1, retire_proxied)
                return
            self._proxied.send_signal(signal.SIGTERM)
            self._proxied = self._start(AIRWING_REDIS_URL=self._proxy.url, wait=False)

        self._start = self.fleet.fork
        for number, worker in enumerate(self._healthy):
            self._later(UPGRADE_SECONDS * number, partial(retire, worker))
        self._later(UPGRADE_SECONDS * len(self._healthy), retire_proxied)

    def cut_off(self):
        while self._severed:
            self._pause(0.05)
        self._severed = True
        self._proxy.cut()
        self.struck[self._proxied.pid].append(time.time())
        seconds = self.lease + self.rng.uniform(0.5, 2)
        self._later(seconds, self._proxy.heal)
        self._later(seconds + 0.5, lambda: setattr(self, "_severed", False))

    def lose_replies(self):
        """For a second, one in ten of the proxied worker's scripts runs and loses its reply."""
        count = cycle(range(10))
        self._proxy.breaks = lambda command: "after" if command[0] == b"EVALSHA" and not next(count) else None
        self._later(1, lambda: setattr(self._proxy, "breaks", lambda command: None))

    # Messages

    def _each_message(self, act):
        """Workers take a message as it comes, so for a moment this stands in their line and takes its share."""
        ends = ("", ":2", *(f":agent:{agent.name}" for agent in agents))
        queues = [key(self.fleet, f"celery:airwing.{MODE}{end}") for end in ends]
        deadline = time.time() + 0.3
        while time.time() < deadline:
            if taken := self.server.redis.brpop(queues, 0.05):
                act(*taken)

    def lose_messages(self):
        self._each_message(lambda queue, message: None)

    def repeat_messages(self):
        def repeat(queue, message):
            self._later(0, lambda: self.server.redis.lpush(queue, message, message))
            self._later(1, lambda: self.server.redis.lpush(queue, message))

        self._each_message(repeat)

    # Redis

    def drop_connections(self):
        for kind in ("normal", "pubsub"):
            self.server.redis.client_kill_filter(_type=kind, skipme=True)

    def flush_scripts(self):
        self.server.redis.script_flush()

    def restart_redis(self):
        self._outage(self.server.kill, self.server.start, self.rng.uniform(0, 0.5))

    def stall_redis(self):
        send = self.server.process.send_signal
        self._outage(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT), self.lease + 0.5)

    def fill_redis(self):
        limit = self.server.redis.config_set
        self._outage(lambda: limit("maxmemory", 1), lambda: limit("maxmemory", 0), 1)

    def _outage(self, begin, end, seconds):
        began = time.time()
        begin()
        try:
            time.sleep(seconds)
        finally:
            end()
        self.outages.append((began, time.time()))

    # Postgres

    def restart_postgres(self):
        """It stops without a checkpoint, and recovers as from a crash. Other faults go on while it is down."""
        while self.postgres.process.poll() is not None:
            self._pause(0.05)
        self.postgres.kill()
        self._later(self.rng.uniform(0, 2), self.postgres.start)

    # Webhooks

    def fail_receivers(self):
        """For long enough that the fleet may pause the endpoints. Other faults go on meanwhile."""
        self._deliveries.refuse_until = time.time() + self.rng.uniform(0.5, 3)

    # Cancels

    def _probe(self, kind):
        """The time from `cancel()` until the tool or the model call is stopped. False if it could not be taken."""
        label = f"probe{len(self.probes)}"
        with Path(self.fleet.env["EFFECTS_FILE"]).open() as record:
            record.seek(0, 2)
            step = f"ponder {label}" if kind == "model" else call("linger", label=label)
            job = self._insist(partial(run, self.fleet, step, mode=MODE, idempotency_key=label))
            self.probes.append(job.id)
            began = self._await_line(record, f"began {label}\n")
            worker = began and self._holder(self._insist(job.info))  # None if another fault has it
            if worker and kind == "drain":
                worker.send_signal(signal.SIGTERM)
                self._replace(worker)
                self._pause(0.1)
            asked = time.time()
            self._insist(job.cancel)
            if worker:
                stopped = self._await_line(record, f"stopped {label} ")
                self.cancels[kind].append((float(stopped.split()[2]) if stopped else time.time()) - asked)
        return bool(worker)

    def _await_line(self, record, start):
        deadline = time.time() + 10
        while time.time() < deadline:
            if line := next((line for line in record.readlines() if line.startswith(start)), None):
                return line
            self._pause(0.01)
        return None
