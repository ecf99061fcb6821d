"""Temporal's worker, with the model call and the tool as activities. Its client is in `serve.py`.

python temporal_worker.py ADDRESS
"""

import asyncio
import sys

from agents import set_default_openai_api
from harness.workload import lookup
from temporal_workflows import QUEUE, TOPIC, Followed, Plain
from temporalio import activity
from temporalio.client import Client
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.worker import Worker


async def main(address: str) -> None:
    set_default_openai_api("chat_completions")
    plugin = OpenAIAgentsPlugin(ModelActivityParameters(streaming_topic=TOPIC), add_temporal_spans=False)
    client = await Client.connect(address, plugins=[plugin])
    await Worker(client, task_queue=QUEUE, workflows=[Plain, Followed], activities=[activity.defn(lookup)]).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
