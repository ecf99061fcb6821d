"""What the tests of hooks share."""

import pytest

from airwing.client import JobFailed
from airwing.records import ToolCall
from airwing.tools import File, ToolResult
from airwing.workers import Agent, Blocked, Hook, Redact
from support.serving import calling

CARD = "4111-1111-1111-1111"
CARDS = Redact({"card": r"\d{4}(?:-\d{4}){3}"})


def hook(**methods):
    return type("Guard", (Hook,), {name: staticmethod(method) for name, method in methods.items()})()


@pytest.fixture
def ran():
    return []


@pytest.fixture
def pay(ran):
    def pay(cents: int):
        """Pay."""
        ran.append(cents)
        return ToolResult(f"Paid {cents}.", files=[File("receipt.txt", "Thanks.")])

    return pay


def run(serve, *hooks, model=None, prompt="Go.", **definition):
    model = model or calling(ToolCall("pay", {"cents": 5}))
    client = serve(Agent("a", hooks=hooks, model=model, **definition))
    job = client.submit(prompt, agent="a", metadata={"user": 7})
    job.session = client.session(job.id)
    return job


def failure_of(job):
    with pytest.raises(JobFailed) as caught:
        job.result()
    return caught.value.reason, caught.value.info.error


def block(word):
    def on_input(ctx, text, source):
        if word in text:
            raise Blocked("Off topic.")
        return text

    return hook(on_input=on_input)
