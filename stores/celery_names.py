"""The names of Celery's queues and Redis lists."""

from __future__ import annotations

KEY_KIND = "celery"


def queue_name(mode: str) -> str:
    return f"airwing.{mode}"


def mode_of(queue: str) -> str:
    return queue.removeprefix("airwing.")


def agent_list_name(mode: str, agent: str) -> str:
    return f"{queue_name(mode)}:agent:{agent}"
