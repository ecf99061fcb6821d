"""Reads each protocol's request into the neutral form, raising HttpError at whatever a real provider refuses."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator
from referencing.jsonschema import DRAFT202012

from . import images
from .neutral import Call, HttpError, Message, Request, need, signature

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
IDS = {"chat": r"\S{1,40}", "responses": r"\S{1,64}", "messages": r"[a-zA-Z0-9_-]+"}
SERVER_BLOCKS = {
    "server_tool_use": ("id", "name", "input"),
    "mcp_tool_use": ("id", "name", "input", "server_name"),
    "mcp_tool_result": ("tool_use_id", "content", "is_error"),
    "web_search_tool_result": ("tool_use_id", "content"),
    "compaction": ("content", "encrypted_content"),
}


def check_request(request):
    """Raise AssertionError if any of the three protocols would refuse this ModelRequest. Uses no HTTP."""
    from airwing.models.http.codec import encode_request
    from airwing.models.http.endpoint import Endpoint
    from airwing.models.providers.anthropic_messages import MessagesModel
    from airwing.models.providers.chat_completions import ChatModel
    from airwing.models.providers.responses import ResponsesModel
    from airwing.models.settings import check_settings

    adapters = {
        "responses": ResponsesModel("openai", "test", Endpoint("http://127.0.0.1", {}), 1),
        "chat": ChatModel("openai-chat", "test", Endpoint("http://127.0.0.1", {}), 1),
        "messages": MessagesModel("anthropic", "test", Endpoint("http://127.0.0.1", {}), 1),
    }
    for protocol, adapter in adapters.items():
        try:
            read(protocol, encode_request(adapter.body(request, check_settings(request.settings))), signed=False)
        except HttpError as error:
            raise AssertionError(f"{protocol} would refuse the request: {error.message}") from None


def read(protocol, data, *, signed=True):
    """`signed` checks that thinking is as this server gave it."""
    try:
        body = strict_json(data.decode())
        need(body.get("model"), "model is required")
        instructions, messages, tools = READERS[protocol](body, protocol if signed else None)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HttpError(400, f"malformed request: {error!r}") from None
    need(all(map(NAME.fullmatch, tools)) and len(set(tools)) == len(tools), f"bad or repeated tool names: {tools}")
    need(body.get("tools") != [], "tools must not be empty")
    for tool in body.get("tools", []):
        check_schema(tool.get("input_schema") or tool.get("function", tool)["parameters"])
    need("tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, "tool_choice needs tools")
    need(messages and messages[0].role == "user", "the first message must be the user's")
    pair(protocol, messages, signed_ids(body))
    if body.get("tool_choice") in ("none", {"type": "none"}):
        tools = []
    request = Request(protocol, body["model"], instructions, messages, tools, body)
    images.check_limits(request, len(data))
    return request


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: need(False, f"{name} is not JSON"))


def check_schema(schema):
    def has_items(node):
        need(node.get("type") != "array" or "items" in node, "array schema missing items")
        return node

    need(schema.get("type") == "object", "a tool's schema must be an object's")
    need(not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}, "unsupported keyword at the top level")
    json.loads(json.dumps(schema), object_hook=has_items)


@cache
def check_input_schema(text):
    """Anthropic's further rules for a tool's schema. Cached, since every request repeats its tools."""
    schemas = [json.loads(text)]
    valid = Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schemas[0])
    need(valid, "input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12")
    for schema in schemas:
        if isinstance(schema, dict):
            named = all(map(PROPERTY.fullmatch, schema.get("properties", ())))
            need(named, f"input_schema.properties: Property keys should match pattern '^{PROPERTY.pattern}$'")
            schemas.extend(DRAFT202012.subresources_of(schema))


def signed_ids(body):
    """The calls that OpenRouter's signatures name. Their ids are its own, and of any length."""
    named = set()
    for item in body.get("messages", []):
        ids = {detail["id"] for detail in item.get("reasoning_details", []) if detail.get("id")}
        need(ids <= {call["id"] for call in item.get("tool_calls", [])}, "a signature names no call")
        named |= ids
    return named


def pair(protocol, messages, signed):
    seen, waiting = set(), {}
    for message in messages:
        if message.role == "tool":
            need(message.call_id in waiting, f"unpaired result {message.call_id!r}: no call just before it")
            message.name = waiting.pop(message.call_id)
        else:
            need(not waiting, f"unpaired calls {list(waiting)}: no result just after them")
        need(message.content.strip() or message.calls or message.own, f"empty content in a {message.role} message")
        for call in message.calls:
            need(call.id in signed or re.fullmatch(IDS[protocol], call.id), f"blank or invalid call id {call.id!r}")
            need(call.id not in seen, f"repeated call id {call.id!r}")
            need(NAME.fullmatch(call.name), f"invalid tool name {call.name!r}")
            need(isinstance(call.arguments, dict), "broken arguments: not an object")
            seen.add(call.id)
            waiting[call.id] = call.name
    need(not waiting, f"unpaired calls {list(waiting)}: no result just after them")


def arguments(text):
    try:
        return strict_json(text)
    except ValueError:
        raise HttpError(400, f"broken arguments: {text[:80]!r}") from None


def thought(signer, thinking, signed):
    need(signer is None or signed == signature(signer, thinking), "changed thinking: invalid signature")
    return thinking


def read_chat(body, signer):
    need("max_output_tokens" not in body, "unknown parameter max_output_tokens")
    instructions, messages = "", []
    for at, item in enumerate(body["messages"]):
        text, pictures = images.split("chat", item["content"] or "")
        need(not pictures or item["role"] == "user", "Image URLs are only allowed for messages with role 'user'")
        item = item | {"content": text}
        if item["role"] == "system":
            need(at == 0, "the system message must come first")
            instructions = item["content"]
            continue
        need(item["role"] in ("user", "assistant", "tool"), "unknown role")
        need(item.get("tool_calls") != [], "tool_calls must not be empty")
        listed = item.get("tool_calls", [])
        calls = [Call(c["function"]["name"], arguments(c["function"]["arguments"]), c["id"]) for c in listed]
        message = Message(item["role"], item["content"] or "", calls, item.get("tool_call_id", ""), images=pictures)
        # DeepSeek's reasoning and, on the first call, Gemini's signature.
        if item.get("reasoning_content", "").strip():
            signed = listed[0].get("extra_content", {}).get("google", {}).get("thought_signature") if listed else None
            message.thinking.append(thought(signer if listed else None, item["reasoning_content"], signed))
        messages.append(message)
    return instructions, messages, [tool["function"]["name"] for tool in body.get("tools", [])]


def read_responses(body, signer):
    need("max_tokens" not in body, "unknown parameter max_tokens")
    need(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    messages, items = [], body["input"]

    def assistant():
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        return messages[-1]

    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning":
            need(item.get("encrypted_content"), f"item {item['id']} not found: items are not stored")
            need(following.get("id"), f"reasoning {item['id']} lacks its required following item")
            summary = "".join(part["text"] for part in item["summary"])
            assistant().thinking.append(thought(signer, summary, item["encrypted_content"]))
        elif item["type"] == "function_call":
            assistant().calls.append(Call(item["name"], arguments(item["arguments"]), item["call_id"]))
        elif item["type"] == "function_call_output":
            text, pictures = images.split("responses", item["output"])
            messages.append(Message("tool", text, call_id=item["call_id"], images=pictures))
        elif item["role"] == "assistant":
            content = item["content"]
            assistant().content += content if isinstance(content, str) else "".join(part["text"] for part in content)
        else:
            need(item["type"] == "message" and item["role"] == "user", "unknown item")
            text, pictures = images.split("responses", item["content"])
            messages.append(Message("user", text, images=pictures))
    return body.get("instructions", ""), messages, [tool["name"] for tool in body.get("tools", [])]


def read_messages(body, signer):
    need(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens must exceed the budget")
    marks = sum("cache_control" in part for part in (body, *blocks_of(body)))
    need(marks <= 4, f"too many cache breakpoints: {marks}")
    last = body["messages"][-1]
    paused = any(block["type"] in SERVER_BLOCKS for block in last["content"])
    need(last["role"] == "user" or paused, "the conversation must end with a user message")
    need(not paused or last["content"][-1].get("text", ".")[-1].strip(), "final content cannot end with whitespace")
    answered = {block.get("tool_use_id") for block in blocks_of(body)}
    for block in blocks_of(body):
        need(block.get("type") != "text" or block["text"].strip(), "empty content in a text block")
    messages = []
    for turn in body["messages"]:
        need(turn["content"], "empty content in a message")
        if turn["role"] == "assistant":
            need(turn["content"][-1]["type"] != "thinking", "the final block cannot be thinking")
            messages.append(Message("assistant"))
        for block in turn["content"]:
            match turn["role"], block["type"]:
                case "user", "text":
                    messages.append(Message("user", block["text"]))
                case "user", "tool_result":
                    text, pictures = images.split("messages", block["content"])
                    only_text = "all content must be type `text` if `is_error` is true"
                    need(not (pictures and block.get("is_error")), only_text)
                    messages.append(Message("tool", text, call_id=block["tool_use_id"], images=pictures))
                case "user", "image":
                    if not messages or messages[-1].role != "user":
                        messages.append(Message("user", "(image)"))
                    messages[-1].images += images.split("messages", [block])[1]
                case "assistant", "text":
                    messages[-1].content += block["text"]
                case "assistant", "tool_use":
                    need("tools" in body, "requests with tool_use blocks must define tools")
                    messages[-1].calls.append(Call(block["name"], block["input"], block["id"]))
                case "assistant", "thinking":
                    need(block.keys() == {"type", "thinking", "signature"}, "changed thinking: other fields")
                    messages[-1].thinking.append(thought(signer, block["thinking"], block["signature"]))
                case "assistant", kind if kind in SERVER_BLOCKS:
                    need(block.keys() <= {"type", *SERVER_BLOCKS[kind]}, f"{kind}: Extra inputs are not permitted")
                    need(block.get("content") != "", f"{kind}: content cannot be empty")
                    waits = turn is last or any(other["type"] == "tool_use" for other in turn["content"])
                    need("id" not in block or block["id"] in answered or waits, f"{kind} has no result")
                    messages[-1].own.append(block)
                case other:
                    need(other == ("assistant", "redacted_thinking"), f"unknown block {other}")
    tools = body.get("tools", [])
    for tool in tools:
        check_input_schema(json.dumps(tool["input_schema"]))
    return "".join(block["text"] for block in body.get("system", [])), messages, [tool["name"] for tool in tools]


def blocks_of(body):
    """A Messages request's blocks, in the order that the prompt cache takes them."""
    return [*body.get("tools", []), *body.get("system", []), *(b for turn in body["messages"] for b in turn["content"])]


READERS = {"chat": read_chat, "responses": read_responses, "messages": read_messages}
