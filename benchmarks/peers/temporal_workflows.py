"""The agent as Temporal's workflows. Its sandbox imports this file again for each job, so it holds nothing else."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner
    from harness.workload import INSTRUCTIONS, lookup
    from temporalio.contrib.workflow_streams import WorkflowStream
    from temporalio.openai_agents.workflow import activity_as_tool

QUEUE, TOPIC = "bench", "events"


def _agent() -> Agent:
    tool = activity_as_tool(lookup, start_to_close_timeout=timedelta(seconds=60))
    return Agent(name="bench", instructions=INSTRUCTIONS, model="instant", tools=[tool])


@workflow.defn
class Plain:
    """A job that nobody follows."""

    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await Runner.run(_agent(), prompt, max_turns=10_000)).final_output


@workflow.defn
class Followed:
    """A job whose model calls publish their events to a stream, which clients can subscribe to."""

    def __init__(self) -> None:
        self.stream = WorkflowStream()

    @workflow.run
    async def run(self, prompt: str) -> str:
        result = Runner.run_streamed(_agent(), prompt, max_turns=10_000)
        async for _ in result.stream_events():
            pass
        return result.final_output
