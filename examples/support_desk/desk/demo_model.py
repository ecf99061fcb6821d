"""Stands in for a language model, so that the desk runs with no key. It refunds any order that is named."""

import asyncio
import json
import re

from airwing.models import ModelReply, ToolCall


class DemoModel:
    name = "scripted"
    context_window = 100_000

    async def reply(self, request, on_text):
        start = max(at for at, message in enumerate(request.messages) if message.role == "user")
        results = {message.name: message for message in request.messages[start:] if message.role == "tool"}
        step = next_step(request.messages[start].content, results)
        if isinstance(step, ToolCall):
            return ModelReply(calls=(step,))
        for word in re.findall(r"\S+\s*", step):
            on_text(word)
            await asyncio.sleep(0.03)
        return ModelReply(content=step)


def next_step(mail, results):
    named = re.search(r"order #?(\d+)", mail, re.IGNORECASE)
    if not (search := results.get("search_knowledge")):
        return ToolCall("search_knowledge", {"query": "refund" if named else mail[:200], "top_k": 1})
    passage = search.content.splitlines()[-1].strip()
    if not named:
        found = re.search(r"\[\d+\]", search.content)  # a hit has a number, by which it can be cited
        return passage if found else "Thank you for writing. Which order is this about?"
    if not (order := results.get("find_order")):
        return ToolCall("find_order", {"order_id": int(named[1])})
    if order.is_error:
        return f"Sorry. {order.content}"
    if not (refund := results.get("refund")):
        return ToolCall("refund", {"order_id": int(named[1]), "cents": json.loads(order.content)["refundable_cents"]})
    if refund.is_error:
        return f"Sorry, we cannot refund that. {refund.content}"
    return f"{refund.content} Your terms say: {passage}"
