"""Spreading the audit's reads and the deletions over processes. In the driver alone, they take longer than the jobs."""

import os
from collections import deque
from concurrent.futures import ProcessPoolExecutor

from airwing.client import Client
from support.audit import batches
from support.forking import fork_context

PROCESSES = 2


def in_processes(fleet, function, items):
    """Yields `function(client, batch)` for each batch of `items`, of which only a few are in memory at once."""
    where, running = (fleet.env["AIRWING_REDIS_URL"], fleet.env["AIRWING_NAMESPACE"], dict(os.environ)), deque()
    with ProcessPoolExecutor(PROCESSES, fork_context()) as processes:
        for batch in batches(items, 250):
            running.append(processes.submit(_call, *where, function, batch))
            if len(running) > 2 * PROCESSES:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _call(url, namespace, variables, function, batch):
    os.environ.update(variables)
    return function(Client(url, namespace=namespace), batch)
