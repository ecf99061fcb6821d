"""The waiting agent, with a tool and a hook that tell whose job they are in."""

from dataclasses import replace

from airwing.tools import ToolContext, tool
from airwing.workers import Hook
from support.waiting_agents import waiter


@tool
def whose(ctx: ToolContext) -> str:
    """Name the tenant and the session."""
    ctx.progress("Looking.")
    return f"{ctx.tenant} {ctx.session}"


class Signs(Hook):
    def on_output(self, ctx, output):
        return f"{output} for {ctx.tenant}"


signer = replace(waiter, name="signer", tools=[whose], hooks=[Signs()])
reporter = replace(waiter, name="reporter", tools=[*waiter.tools, whose])
AGENTS = [waiter, signer, reporter]
