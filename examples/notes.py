"""Notes that outlive a job, in a notebook with room for two. Runs with no key and no Redis."""

from airwing.stores import InMemoryNoteStore
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import JITContextAwareTool
from airwing.workers import Agent

# On workers, leave note_store out and name a notebook: client.submit(..., notebook="outage").
researcher = Agent(
    "researcher",
    instructions="Use save_note to keep what you find.",
    tools=[JITContextAwareTool(max_notes=2, note_store=InMemoryNoteStore())],
)


def last_result(request):
    return request.messages[-1].content


if __name__ == "__main__":
    saving = [
        ToolCall("save_note", {"key": "cause", "content": "The certificate expired.", "importance": 5}),
        ToolCall("save_note", {"key": "hunch", "content": "Perhaps DNS.", "importance": 1}),
        ToolCall("save_note", {"key": "fix", "content": "Renew it every 60 days."}),
    ]
    print(researcher.run("Find out why the site was down.", model=ScriptedModel([saving, last_result])).output)
    print(researcher.run("What did we learn?", model=ScriptedModel([ToolCall("recall_notes"), last_result])).output)
