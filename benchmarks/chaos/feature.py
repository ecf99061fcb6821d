"""The interface between a run and each optional feature in it."""

from dataclasses import dataclass

from airwing.client.blocking import inner
from support.audit import Audit
from support.forking import ForkingFleet
from support.redis_server import RedisServer

from .ledger import Ledger


@dataclass
class Stage:
    """What all parts of a run share."""

    options: object
    fleet: ForkingFleet
    server: RedisServer
    ledger: Ledger
    found: Audit


class Feature:
    """Adds load to a run, and audits it. The methods stand in the order in which they are called."""

    def __init__(self, stage):
        self.options, self.fleet, self.ledger, self.found = stage.options, stage.fleet, stage.ledger, stage.found
        self.server, self.counts = stage.server, stage.found.counts
        self.client, self.async_client = stage.fleet.client, inner(stage.fleet.client)

    def prepare(self):
        """Before the first job and the first fault."""

    async def run(self, app):
        """Beside the jobs. The run waits for its end."""

    async def accompany(self, app, conversation, job):
        """From the acknowledgement of a conversation's first job. The run waits for its end."""

    def notice(self, update):
        """Once for each change in the feed."""

    def stop(self):
        """After the last conversation and the last fault."""

    def check_job(self, job):
        """The kinds of fault in one job's record."""
        return ()

    def audit(self):
        """After every job has been checked."""

    def clean_up(self):
        """After every session has been deleted."""
