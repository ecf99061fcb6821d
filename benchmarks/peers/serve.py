"""One peer's worker, or Temporal's client. It runs in the peers' environment, and `compare.py` gives it its orders.

    python serve.py PEER STORE_URL

Each line on stdin is a batch of jobs to run. The answer, a line on stdout, is how many ran.
"""

import asyncio
import json
import sys
import uuid
from datetime import timedelta
from functools import partial
from typing import Annotated

from harness.workload import INSTRUCTIONS, Run, Task, drive, lookup


async def langgraph(url: str, delta: bool = False) -> Run:
    from langchain.agents import AgentState, create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.channels.delta import DeltaChannel
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph.message import _messages_delta_reducer
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(url, max_size=20, open=False, kwargs=options)
    await pool.open()
    saver = AsyncPostgresSaver(pool)
    await saver.setup()

    class Delta(AgentState):
        messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]

    agent = create_agent(
        ChatOpenAI(model="instant", use_responses_api=False),
        [lookup],
        system_prompt=INSTRUCTIONS,
        checkpointer=saver,
        state_schema=Delta if delta else None,
    )

    async def run(task: Task) -> str:
        given = {"messages": [("user", task.prompt)]}
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}
        if not task.tokens:
            return (await agent.ainvoke(given, config, durability="sync"))["messages"][-1].content
        stream = agent.astream(given, config, durability="sync", stream_mode="messages")
        return "".join([message.content async for message, _ in stream if message.type != "tool"])

    return run


async def dbos(url: str) -> Run:
    from dbos import DBOS
    from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, UsageLimits
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    seen: dict[str, list[str]] = {}

    async def follow(context, events) -> None:
        async for event in events:
            match event:
                case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(text)):
                    seen[context.deps].append(text)

    make = partial(Agent, "openai-chat:instant", instructions=INSTRUCTIONS, tools=[DBOS.step()(lookup)], deps_type=str)
    plain = make(name="plain", capabilities=[DBOSDurability()])
    followed = make(name="followed", capabilities=[DBOSDurability(event_stream_handler=follow)])

    @DBOS.workflow()
    async def workflow(prompt: str, key: str, streamed: bool) -> str:
        agent = followed if streamed else plain
        return (await agent.run(prompt, deps=key, usage_limits=UsageLimits(request_limit=None))).output

    async def run(task: Task) -> str:
        seen[key := uuid.uuid4().hex] = []
        answer, text = await workflow(task.prompt, key, bool(task.tokens)), "".join(seen.pop(key))
        return text if task.tokens else answer

    DBOS.launch()
    return run


async def openai_agents(url: str) -> Run:
    import redis.asyncio
    from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
    from agents.extensions.memory import RedisSession

    set_tracing_disabled(True)
    set_default_openai_api("chat_completions")
    agent = Agent(name="bench", instructions=INSTRUCTIONS, model="instant", tools=[function_tool(lookup)])
    shared = redis.asyncio.from_url(url)

    async def run(task: Task) -> str:
        options = {"max_turns": 10_000, "session": RedisSession(uuid.uuid4().hex, redis_client=shared)}
        if not task.tokens:
            return (await Runner.run(agent, task.prompt, **options)).final_output
        events = Runner.run_streamed(agent, task.prompt, **options).stream_events()
        raw = (event.data async for event in events if event.type == "raw_response_event")
        return "".join([data.delta async for data in raw if data.type == "response.output_text.delta"])

    return run


async def temporal(address: str) -> Run:
    from temporal_workflows import QUEUE, TOPIC, Followed, Plain
    from temporalio.client import Client
    from temporalio.contrib.workflow_streams import WorkflowStreamClient
    from temporalio.openai_agents import OpenAIAgentsPlugin

    client = await Client.connect(address, plugins=[OpenAIAgentsPlugin(add_temporal_spans=False)])

    async def run(task: Task) -> str:
        # Temporal retries without end, so a broken job would otherwise hang the benchmark.
        options = {"id": uuid.uuid4().hex, "task_queue": QUEUE, "execution_timeout": timedelta(minutes=15)}
        if not task.tokens:
            return await client.execute_workflow(Plain.run, task.prompt, **options)
        job = await client.start_workflow(Followed.run, task.prompt, **options)
        events = (item.data async for item in WorkflowStreamClient.create(client, job.id).subscribe(TOPIC))
        text = "".join([event["delta"] async for event in events if event["type"] == "response.output_text.delta"])
        await job.result()
        return text

    return run


PEERS = {
    "langgraph": langgraph,
    "langgraph-delta": partial(langgraph, delta=True),
    "dbos": dbos,
    "openai-agents": openai_agents,
    "temporal": temporal,
}


async def main(peer: str, url: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr  # libraries print banners
    run = await PEERS[peer](url)
    while line := await asyncio.to_thread(sys.stdin.readline):
        task, lanes, seconds = json.loads(line)
        print(await drive(run, Task(**task), lanes, seconds), file=answers, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
