"""An agent that runs a few commands which do nothing."""

from airwing.records import AssistantMessage, ModelRequest, ToolCall
from airwing.testing import ScriptedModel
from airwing.workers import Agent

COMMANDS = 5


def reply(request: ModelRequest) -> ToolCall | str:
    done = sum(isinstance(message, AssistantMessage) for message in request.messages)
    return ToolCall("run_command", {"command": f"true {done}"}) if done < COMMANDS else "done"


bench = Agent("bench", model=ScriptedModel(reply))
