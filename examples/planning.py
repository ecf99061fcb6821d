"""An agent that keeps a todo list. Runs with no key and no Redis: the model is a script."""

from airwing.testing import ScriptedModel, ToolCall
from airwing.workers import Agent

planner = Agent("planner", instructions="Plan first, and tick off what you finish.", tool_groups=["planning"])

model = ScriptedModel(
    [
        [ToolCall("add_todo", {"item": "Draft the changelog"}), ToolCall("add_todo", {"item": "Tag the release"})],
        ToolCall("complete_todo", {"item": "changelog"}),
        ToolCall("get_todo"),
        lambda request: f"Where things stand:\n{request.messages[-1].content}",
    ]
)

if __name__ == "__main__":
    print(planner.run("Prepare the release.", model=model).output)
