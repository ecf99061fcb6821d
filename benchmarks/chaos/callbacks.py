"""The other system in a chaos run: it learns of each `build` call from the effects file, and resolves it."""

import asyncio
import random
from contextlib import suppress
from functools import partial
from pathlib import Path

from airwing.client import Conflict, Forbidden, NotFound
from support.hooked import HOOKED, sent_secret

from .waiting import insist

TIMEOUT = 0.5
PLANS = {
    "early": None,  # before the tool has returned
    "late": None,
    "twice": None,  # the same result twice and another one, all at once
    "racing": TIMEOUT,  # at about the time of its timeout
    "never": TIMEOUT,
}
"""When a callback is sent, and the call's timeout."""


class Builder:
    """Sends callbacks, and records for the audit each one that was accepted."""

    def __init__(self, client, fleet):
        self._client, self._fleet = client, fleet
        self._effects = Path(fleet.env["EFFECTS_FILE"])
        self._effects.touch()

    async def run(self, tasks):
        with self._effects.open() as file:
            unfinished = ""
            while True:
                *lines, unfinished = (unfinished + file.read()).split("\n")
                for line in lines:
                    if line.startswith("building "):
                        tasks.create_task(self._build(*line.split()[1:]))
                await asyncio.sleep(0.02)

    async def _build(self, label, plan, agent, job_id, call_id):
        rng, secret = random.Random(label), sent_secret(job_id) if agent.startswith(HOOKED) else ""

        async def resolve(version):
            result = f"built {label} as {version}"
            with suppress(Conflict, Forbidden, NotFound):
                await insist(partial(self._client.job(job_id).resolve, call_id, f"{result} {secret}"))
                with self._effects.open("a") as file:
                    file.write(f"accepted {label} {result}\n")

        match plan:
            case "early":
                await resolve("A")
                self._fleet.open_gate(label)
            case "late":
                await asyncio.sleep(rng.uniform(0, 3))
                await resolve("A")
            case "twice":
                await asyncio.sleep(rng.uniform(0, 0.3))
                await asyncio.gather(*map(resolve, rng.sample("AAB", 3)))
            case "racing":
                await asyncio.sleep(TIMEOUT + rng.uniform(-0.1, 0.5))
                await resolve("A")
