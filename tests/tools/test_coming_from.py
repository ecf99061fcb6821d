"""What is written for Orbiter, Chimera or the JIT tool works, or fails with the fix."""

import pytest

from airwing.context import Context
from airwing.records import ConfigError, ToolCall
from airwing.stores import KnowledgeStore
from airwing.testing import ScriptedModel
from airwing.tools import ContextAwareTool, get_knowledge_tools
from airwing.workers import Agent


class TakesADict(ContextAwareTool):
    name = "my_tool"
    parameters = {"type": "object", "properties": {}}  # noqa: RUF012

    def execute(self, args, env=None):
        return len(self._context.messages)


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: Agent(name="Research Assistant", system_prompt="Be brief."), "instructions="),
        (lambda: Agent(provider=object()), "model="),
        (lambda: Agent("a", tool=[]), "Did you mean 'tools'"),
        (lambda: Agent("a", tools=[TakesADict()]), r"write execute\(self\)"),
        (lambda: Context("task", "pilot"), "make_config"),
    ],
)
def test_another_librarys_spelling_is_answered_with_ours(make, fix):
    with pytest.raises(ConfigError, match=fix):
        make()


def test_tools_that_were_bound_beforehand_use_the_jobs_context_and_say_if_that_has_no_documents():
    (store := KnowledgeStore()).add("readme", "Set OAuth up.")
    agent = Agent("a", tools=[tool.bind(Context(knowledge=store)) for tool in get_knowledge_tools()])

    def result(name, arguments, **options):
        model = ScriptedModel([ToolCall(name, arguments), lambda request: request.messages[-1].content])
        return agent.run("Look.", model=model, **options).output

    for name, argument in [("search_knowledge", "query"), ("grep_knowledge", "query"), ("get_knowledge", "key")]:
        assert "nothing to search" in result(name, {argument: "zebra"})
        assert "nothing to search" not in result(name, {argument: "zebra"}, knowledge=store)
        assert "nothing to search" not in result(name, {argument: "zebra"}, files={"a": "text"})
