"""A Chat Completions server that costs almost nothing, and plays the job that the prompt describes.

    python -m harness.model PORT

It refuses a request with a shortened history or with more than the one tool, so no system can save work that way.
"""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from .workload import RESULT_CHARS, Task

_TASK = re.compile(rb"steps=(\d+) tokens=(\d+) rate=(\S+) delay=(\S+) go")
_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")
_STREAM = re.compile(rb'"stream": ?true')
_STEP = re.compile(rb"call_step(\d+)x")
_HEAD = {"id": "chatcmpl-0123456789abcdefghijklmnopqrs", "created": 1, "model": "instant"}


def _chunk(data: str) -> bytes:
    return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data.encode())


def _event(delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return _chunk(json.dumps({**_HEAD, "object": "chat.completion.chunk", "choices": [choice]}))


@cache
def _text_events(task: Task, step: int) -> list[bytes]:
    return [_event({"content": piece}) for piece in task.pieces(step)]


def _whole(status: bytes, body: dict[str, Any]) -> bytes:
    data = json.dumps(body).encode()
    return b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (status, len(data), data)


async def _answer(body: bytes, writer: asyncio.StreamWriter) -> None:
    asked, latest = _TASK.search(body), _STEP.match(body, max(body.rfind(b"call_step"), 0))
    done = int(latest[1]) if latest else 0
    whole_history = body.count(b'"tool_call_id"') == done and len(body) > done * RESULT_CHARS
    if not asked or not whole_history or body.count(b'"parameters"') != 1:
        return writer.write(_whole(b"400 Bad Request", {"error": {"message": "Send the whole history and one tool."}}))

    task, step = Task(int(asked[1]), int(asked[2]), float(asked[3]), float(asked[4])), done + 1
    function = {"name": "lookup", "arguments": f'{{"n":{step}}}'}
    call = {"index": 0, "id": f"call_step{step}x{secrets.token_hex(8)}", "type": "function", "function": function}
    calls, finish = ({"tool_calls": [call]}, "tool_calls") if step < task.steps else ({}, "stop")
    read, written = len(body) // 4, task.tokens + 10
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {**_HEAD, "id": f"chatcmpl-{secrets.token_hex(14)}", "usage": usage}
    if task.delay:
        await asyncio.sleep(task.delay)

    if not _STREAM.search(body):
        message = {"role": "assistant", "content": "".join(task.pieces(step)) or None, **calls}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return writer.write(_whole(b"200 OK", {**head, "object": "chat.completion", "choices": [choice]}))

    events = [
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        _event({"role": "assistant", "content": ""}),
        *_text_events(task, step),
        _event(calls, finish),
        _chunk(json.dumps({**_HEAD, "object": "chat.completion.chunk", "choices": [], "usage": usage})),
        _chunk("[DONE]") + b"0\r\n\r\n",
    ]
    if not task.tokens_per_second:
        return writer.write(b"".join(events))
    for event in events:
        writer.write(event)
        await asyncio.sleep(1 / task.tokens_per_second)
    return None


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
            await _answer(await reader.readexactly(int(length[1])), writer)
    writer.close()


async def _main(port: int) -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", port, backlog=4096, limit=1 << 24)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main(int(sys.argv[1])))
