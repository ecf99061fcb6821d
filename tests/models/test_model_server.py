"""The tests' own model server refuses what providers refuse: a valid request is spoilt, and sent over HTTP."""

import http.client
import json
import re

import pytest

from airwing.models import AssistantMessage, ModelRequest, ToolCall, ToolMessage
from support.model_server import Call, Reply, check_request
from support.model_server.asking import HELLO, ask, step
from support.model_server.server import PATHS


async def test_each_spoilt_request_is_refused(server, model):
    server.reply = [Reply(calls=[Call("lookup", {"n": 1}), Call("lookup", {"n": 2})], thinking="hmm")]
    history = [HELLO, *step(await ask(model))]
    server.reply = lambda _: "ok"
    await ask(model, *history)
    valid = server.requests[-1]
    text = json.dumps(valid.body)
    path = next(path for path, protocol in PATHS.items() if protocol == valid.protocol)

    def dropping(unwanted):
        def prune(item):
            lists = {key: value for key, value in item.items() if isinstance(value, list)}
            return item | {
                key: [v for v in value if not (isinstance(v, dict) and unwanted(v))] for key, value in lists.items()
            }

        return json.dumps(json.loads(text, object_hook=prune))

    def post(body, **headers):
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
        connection.request("POST", path, body, valid.headers | {"content-length": len(body)} | headers)
        status = connection.getresponse().status
        connection.close()
        return status

    def about_second(item):
        return "call_t2x" in item.values()

    def is_result(item):
        return item.get("role") == "tool" or item.get("type") in ("tool_result", "function_call_output")

    unthinking = dropping(lambda item: item.get("type") in ("thinking", "reasoning"))
    spoilt = {
        "unpaired calls": dropping(lambda item: about_second(item) and is_result(item)),
        "unpaired result": dropping(lambda item: about_second(item) and not is_result(item)),
        "blank or invalid call id": text.replace("call_t2x", ""),
        "repeated call id": text.replace("call_t2x", "call_t1x"),
        "broken arguments": re.sub(r'"\{\\"n\\":1\}"|\{"n": 1\}', '"{"', text),
        "changed thinking": text.replace("hmm", "hm"),
        "dropped thinking": unthinking.replace(', "reasoning_content": "hmm"', ""),
        "empty content": text.replace("Hello", ""),
    }
    if valid.protocol == "messages":
        spoilt["too many cache"] = text.replace('"type": "tool_use"', '"type": "tool_use", "cache_control": {}')
    assert post(text) == 200
    for reason, body in spoilt.items():
        assert post(body) == 400 and reason in server.refusals[-1]
    assert post(text, **{"authorization": "Bearer wrong", "x-api-key": "wrong"}) == 401
    server.window = 10
    assert post(text) == 400 and len(server.refusals) == len(spoilt) + 2


@pytest.mark.parametrize(
    "messages",
    [
        [HELLO, AssistantMessage(calls=(ToolCall("lookup", id="c1"),))],
        [HELLO, AssistantMessage(calls=(ToolCall("lookup", id="c1"),)), HELLO, ToolMessage("x", "c1", "lookup")],
        [HELLO, ToolMessage("x", "c1", "lookup")],
        [AssistantMessage("first"), HELLO],
    ],
)
def test_check_request_refuses_a_broken_view(messages):
    with pytest.raises(AssertionError, match="would refuse"):
        check_request(ModelRequest(instructions="", messages=messages))
