"""Writes a neutral reply in each protocol: as one object, and as the events of a stream."""

import json
import re
from dataclasses import dataclass

from .neutral import signature

STALE_THINKING = {
    "chat": "Corrupted thought signature.",
    "responses": "The encrypted content for item rs_1 could not be verified.",
    "messages": "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
}


@dataclass
class Counts:
    input: int
    output: int
    cached: int = 0
    written: int = 0


def pieces(text, size=7):
    size = max(size, len(text) // 2000)
    return [text[at : at + size] for at in range(0, len(text), size)]


def chat(request, reply, counts):
    head = {"id": "chatcmpl-1", "created": 1, "model": request.model}
    calls = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}} for c in reply.calls]
    if reply.thinking and calls:
        calls[0]["extra_content"] = {"google": {"thought_signature": signature("chat", reply.thinking)}}
    field = "refusal" if reply.stop == "refusal" else "content"
    message = {"role": "assistant", "content": None, field: reply.text or None, "tool_calls": calls or None}
    message |= {"reasoning_content": reply.thinking} if reply.thinking else {}
    finish = "tool_calls" if calls else "stop"
    finish = {"length": "length", "refusal": finish if reply.text else "content_filter"}.get(reply.stop, finish)
    usage = {"prompt_tokens": counts.input, "completion_tokens": counts.output}
    usage |= {"total_tokens": counts.input + counts.output, "prompt_tokens_details": {"cached_tokens": counts.cached}}
    whole = {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}]}

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": None}

    events = [{**head, "choices": []}, chunk({"role": "assistant", "content": ""})]  # Azure opens with no choices
    events += [chunk({"reasoning_content": piece}) for piece in pieces(reply.thinking)]
    events += [chunk({field: piece}) for piece in pieces(reply.text)]
    for at, call in enumerate(calls):
        index, function = 0 if reply.one_index else at, call["function"]
        events.append(chunk({"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}))
        for piece in pieces(function["arguments"]):
            events.append(chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
    events.append(chunk({}, finish))
    if reply.usage and request.body.get("stream_options", {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return whole | ({"usage": usage} if reply.usage else {}), [*events, "[DONE]"]


def responses(request, reply, counts):
    items = []
    if reply.thinking:
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.thinking}]})
        if "reasoning.encrypted_content" in request.body.get("include", ()):
            items[0]["encrypted_content"] = signature("responses", reply.thinking)
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        part = {"type": "refusal", "refusal": reply.text} if reply.stop == "refusal" else part
        items.append({"type": "message", "role": "assistant", "status": "completed", "content": [part]})
    for call in reply.calls:
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.text})
    items = [{**item, "id": f"{item['type']}_{counts.input}_{at}"} for at, item in enumerate(items)]
    reason = {"length": "max_output_tokens", "refusal": None if reply.text else "content_filter"}.get(reply.stop)
    usage = {"input_tokens": counts.input, "output_tokens": counts.output}
    whole = {"id": "resp_1", "object": "response", "error": None, "output": items}
    whole |= {"status": "incomplete" if reason else "completed", "incomplete_details": reason and {"reason": reason}}
    whole["usage"] = {**usage, "input_tokens_details": {"cached_tokens": counts.cached}} if reply.usage else None

    events = [{"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}]
    for at, item in enumerate(items):
        where = {"output_index": 0 if reply.one_index else at}
        kind, text = {
            "reasoning": ("reasoning_summary_text", reply.thinking),
            "message": ("refusal" if reply.stop == "refusal" else "output_text", reply.text),
            "function_call": ("function_call_arguments", item.get("arguments")),
        }[item["type"]]
        events.append({"type": "response.output_item.added", **where, "item": {"type": item["type"], "id": item["id"]}})
        events += [{"type": f"response.{kind}.delta", **where, "delta": piece} for piece in pieces(text)]
        events.append({"type": "response.output_item.done", **where, "item": item})
    return whole, [*events, {"type": f"response.{whole['status']}", "response": whole}]


def messages(request, reply, counts):
    def deltas(kind, field, text):
        return [{"type": f"{kind}_delta", field: piece} for piece in pieces(text)]

    blocks = []  # each as it ends, as it starts, and its deltas
    if reply.thinking:
        signed = signature("messages", reply.thinking)
        block = {"type": "thinking", "thinking": reply.thinking, "signature": signed}
        growth = [*deltas("thinking", "thinking", reply.thinking), {"type": "signature_delta", "signature": signed}]
        blocks.append((block, {**block, "thinking": "", "signature": ""}, growth))
    if reply.text:
        block = {"type": "text", "text": reply.text}
        blocks.append((block, {**block, "text": ""}, deltas("text", "text", reply.text)))
    for call in reply.calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        blocks.append((block, {**block, "input": {}}, deltas("input_json", "partial_json", call.text)))
    stop = {"length": "max_tokens", "refusal": "refusal"}.get(reply.stop, "tool_use" if reply.calls else "end_turn")
    usage = {"input_tokens": counts.input - counts.cached - counts.written, "output_tokens": counts.output}
    usage |= {"cache_read_input_tokens": counts.cached, "cache_creation_input_tokens": counts.written}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model}
    whole = {**head, "content": [block for block, _, _ in blocks], "stop_reason": stop}

    opening = {**head, "content": []} | ({"usage": {**usage, "output_tokens": 1}} if reply.usage else {})
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for at, (_, start, growth) in enumerate(blocks):
        index = 0 if reply.one_index else at
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in growth]
        events.append({"type": "content_block_stop", "index": index})
    closing = {"usage": {"output_tokens": counts.output, "input_tokens": None}} if reply.usage else {}
    events += [{"type": "message_delta", "delta": {"stop_reason": stop}, **closing}, {"type": "message_stop"}]
    return whole | ({"usage": usage} if reply.usage else {}), events


def error(protocol, status, message, code=None):
    kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
    detail = {"type": f"{kinds.get(status, 'api')}_error", "message": message}
    return {"type": "error", "error": detail} if protocol == "messages" else {"error": {**detail, "code": code}}


def stream_error(protocol):
    if protocol == "responses":
        failure = {"code": "server_error", "message": "Overloaded"}
        return {"type": "response.failed", "response": {"status": "failed", "error": failure}}
    return error(protocol, 529, "Overloaded")


def overflow(protocol, tokens, window):
    return {
        "chat": f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens}.",
        "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
        "messages": f"prompt is too long: {tokens} tokens > {window} maximum",
    }[protocol]


def frame(event, newline="\n"):
    if isinstance(event, str):
        return f"data: {event}{newline * 2}".encode()
    data = json.dumps(event, ensure_ascii=False, separators=(",", ":"))
    data = re.sub("[\ud800-\udfff]", lambda half: f"\\u{ord(half[0]):04x}", data)
    name = f"event: {event['type']}{newline}" if "type" in event else ""
    return f"{name}data: {data}{newline * 2}".encode()


WRITERS = {"chat": chat, "responses": responses, "messages": messages}
