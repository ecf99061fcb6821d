"""An agent that swaps a long detour for one line, and can still search the detour. Runs with no key and no Redis."""

from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import tool
from airwing.workers import Agent


@tool(idempotent=True)
def read_log(service: str) -> str:
    """Read a service's log."""
    return f"{service}: request served\n" * 200 + f"{service}: disk full on volume 7\n"


investigator = Agent("investigator", instructions="Checkpoint before you read a log.", tools=[read_log])

model = ScriptedModel(
    [
        ToolCall("dmail", {"action": "checkpoint"}),
        ToolCall("read_log", {"service": "billing"}),
        ToolCall("dmail", {"action": "send", "checkpoint_id": 1, "message": "The log shows that a disk is full."}),
        ToolCall("search_history", {"query": "volume", "role": "tool"}),
        lambda request: request.messages[-1].content,
    ]
)

if __name__ == "__main__":
    result = investigator.run("Why does billing fail?", model=model, mode="navigator")
    sizes = [sum(len(message.content) for message in request.messages) for request in model.requests]
    print(f"Characters in view: {sizes[2]} before the rewind, {sizes[3]} after it.")
    print(result.output)
