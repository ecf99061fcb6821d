"""A tool of your own that reads the conversation and keeps state. Runs with no key and no Redis."""

from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import ContextAwareTool, ToolError
from airwing.workers import Agent


class Cite(ContextAwareTool):
    name = "cite"
    idempotent = True  # all that it changes is the context, which is committed with its result

    def execute(self, quote: str) -> str:
        """Record a quotation of the user. It must be word for word."""
        if not any(message.role == "user" and quote in message.content for message in self.context.history):
            raise ToolError("The user did not say that. Quote their exact words.")
        quotes = self.context.state.setdefault("quotes", [])
        quotes.append(quote)
        return f"Recorded as [{len(quotes)}]."


reporter = Agent("reporter", instructions="Back each claim with a quotation.", tools=[Cite()])

model = ScriptedModel(
    [
        ToolCall("cite", {"quote": "the parcel was late"}),
        ToolCall("cite", {"quote": "came a week late"}),
        lambda request: "\n".join(message.content for message in request.messages if message.role == "tool"),
    ]
)

if __name__ == "__main__":
    print(reporter.run("Report this complaint: my parcel came a week late.", model=model).output)
